"""TFRecord framing, and Examples to and from values."""

import zlib

from libcpp.memory cimport make_unique, unique_ptr
from libcpp.string_view cimport string_view

from dscli.kernel.rows cimport *

cdef extern from "cpp/framing.hpp" namespace "dscli" nogil:
    cdef cppclass NativeScanner "dscli::FrameScanner":
        NativeScanner(u32, u64, u64)
        Row next_record()
        void feed(const u8*, size_t, cbool, Batch&) except +
    cbool header_is_sound(const u8*)
    u32 c_masked_crc "dscli::masked_crc"(const u8*, size_t)
    u32 c_crc32c "dscli::crc32c"(const u8*, size_t)
    u32 crc32c_by_table(const u8*, size_t)
    Convert c_frame "dscli::frame_payload"() except +

cdef extern from "cpp/example_decode.hpp" namespace "dscli" nogil:
    ctypedef cbool (*Zlib)(const u8*, size_t, Buffer&) noexcept nogil
    const char* classify_payload(string_view) except +
    vector[string] c_example_keys "dscli::example_keys"(NodePtr) except +
    Convert c_decode_loose "dscli::decode_loose_example"(vector[string]) except +
    Convert c_decode_sequence "dscli::decode_sequence_example"() except +
    Convert c_decode_raw "dscli::decode_raw"() except +
    Convert c_encode_raw "dscli::encode_raw"() except +
    Convert c_decode_example "dscli::decode_example"(NodePtr, cbool, Zlib) except +

cdef extern from "cpp/example_encode.hpp" namespace "dscli" nogil:
    Convert c_encode_example "dscli::encode_example"(NodePtr, Zlib) except +
    Convert c_encode_sequence "dscli::encode_sequence_example"(NodePtr) except +


cdef class FrameScanner:
    cdef unique_ptr[NativeScanner] scanner

    def __init__(self, u32 source, u64 max_record, file_size):
        cdef u64 size = 2**64 - 1 if file_size is None else file_size
        self.scanner = make_unique[NativeScanner](source, max_record, size)

    @property
    def origin(self):
        cdef Row row = self.scanner.get().next_record()
        return row.source, row.origin.index, row.origin.position

    def feed(self, const u8[::1] chunk, bint last=False):
        cdef Rows out = borrowing(chunk)
        cdef const u8* start = address_of(chunk)
        with nogil:
            self.scanner.get().feed(start, chunk.shape[0], last, out.batch)
        return out.finished()


def starts_with_frame(bytes head):
    return len(head) >= 12 and header_is_sound(head)


def masked_crc(bytes data):
    return c_masked_crc(data, len(data))


def crc32c(bytes data, bint by_table=False):
    return crc32c_by_table(data, len(data)) if by_table else c_crc32c(data, len(data))


def classify(bytes payload):
    return classify_payload(string_view(payload, len(payload))).decode()


cdef cbool inflate(const u8* data, size_t size, Buffer& out) noexcept with gil:
    cdef bytes whole
    try:
        inflater = zlib.decompressobj()
        whole = inflater.decompress((<const char*>data)[:size], 2**31)
        out.append(<const char*>whole, len(whole))
        return inflater.eof and not inflater.unused_data
    except (zlib.error, MemoryError):
        return False


cdef cbool deflate(const u8* data, size_t size, Buffer& out) noexcept with gil:
    cdef bytes whole
    try:
        whole = zlib.compress((<const char*>data)[:size])
        out.append(<const char*>whole, len(whole))
        return True
    except MemoryError:
        return False


def frame():
    return converter(c_frame())


def example_keys(Node type not None):
    return [key.decode() for key in c_example_keys(type.node)]


def decode_loose(wanted=()):
    return converter(c_decode_loose(encoded_all(wanted)))


def decode_example(Node type not None, bint partial=False):
    return converter(c_decode_example(type.node, partial, inflate))


def encode_example(Node type not None):
    return converter(c_encode_example(type.node, deflate))


def decode_sequence():
    return converter(c_decode_sequence())


def encode_sequence(Node type not None):
    return converter(c_encode_sequence(type.node))


def decode_raw():
    return converter(c_decode_raw())


def encode_raw():
    return converter(c_encode_raw())
