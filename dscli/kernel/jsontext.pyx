"""JSON text to and from values."""

from libcpp.memory cimport make_unique, unique_ptr

from dscli.kernel.rows cimport *

cdef extern from "cpp/json_scan.hpp" namespace "dscli" nogil:
    cdef cppclass NativeScanner "dscli::JsonScanner":
        u64 line
        u64 array_end_line
        NativeScanner(u32, u64, cbool)
        void feed(const u8*, size_t, cbool, Batch&) except +
    Convert c_parse "dscli::parse_json"() except +
    Convert c_print "dscli::print_json"() except +
    Convert c_print_line "dscli::print_json_line"() except +
    Convert c_end_line "dscli::end_line"() except +


cdef class JsonScanner:
    cdef unique_ptr[NativeScanner] scanner

    def __init__(self, u32 source, u64 max_record, cbool in_array):
        self.scanner = make_unique[NativeScanner](source, max_record, in_array)

    @property
    def line(self):
        return self.scanner.get().line

    @property
    def array_end_line(self):
        return self.scanner.get().array_end_line

    def feed(self, const u8[::1] chunk, bint last=False):
        cdef Rows out = Rows()
        cdef const u8* start = address_of(chunk)
        with nogil:
            self.scanner.get().feed(start, chunk.shape[0], last, out.batch)
        return out.finished()


def parse():
    return converter(c_parse())


def print_value():
    return converter(c_print())


def print_line():
    return converter(c_print_line())


def end_line():
    return converter(c_end_line())
