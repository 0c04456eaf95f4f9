"""Reading past damage, comparing streams, and counting by key."""

from libcpp.memory cimport make_unique, unique_ptr

from dscli.kernel.rows cimport *

cdef extern from "cpp/salvage.hpp" namespace "dscli" nogil:
    cdef cppclass Gap:
        Row at
        u64 start, stop
        string cause

    cdef cppclass NativeSalvager "dscli::Salvager":
        vector[Gap] gaps
        Row next_record()
        void feed(const u8*, size_t, cbool, cbool, Batch&) except +

    cdef cppclass FrameSalvager(NativeSalvager):
        FrameSalvager(u32, u64) except +

    cdef cppclass LineSalvager(NativeSalvager):
        LineSalvager(u32, u64) except +

    cdef cppclass Reject:
        Row row
        NativeFault fault

    void c_sift "dscli::sift"(Convert, cbool, const Batch&, Batch&, vector[Reject]&) except +
    Convert c_index_line "dscli::index_line"() except +

cdef extern from "cpp/comparing.hpp" namespace "dscli" nogil:
    Convert c_narrow "dscli::narrow_to_float32"(vector[string], cbool) except +
    Convert c_sided "dscli::sided"(Convert, u8) except +
    void c_find_unequal "dscli::find_unequal"(
        const Batch&, const Batch&, Convert, Convert, cbool, vector[size_t]&, Batch&
    ) except +

    cdef cppclass Change:
        string path, left, right

    cdef cppclass ChangeFinder:
        vector[Change] changes
        ChangeFinder(cbool)
        void compare(const Row&, const Row&) except +

    cdef cppclass Match:
        u64 times[2]
        Row first[2]
        string row

    cdef cppclass NativeMatcher "dscli::Matcher":
        u64 records[2]
        u64 surplus[2]
        u64 in_shared[2]
        u64 shared
        vector[Match] surplus_examples[2]
        vector[Match] shared_examples
        NativeMatcher(size_t)
        void add(const Batch&) except +
        void finish() except +

cdef extern from "cpp/tally.hpp" namespace "dscli" nogil:
    void tally_rows(const Batch&, Convert, const vector[string]&, Batch&) except +
    Convert c_print_tally "dscli::print_tally"(u64, cbool, cbool) except +

    cdef cppclass NativeMerger "dscli::TallyMerger":
        void add(const Batch&, Batch&) except +
        void finish(Batch&) except +


cdef tuple origin_of(const Row& row):
    return row.source, row.origin.index, row.origin.position


cdef str shown(const string& text):
    return text.decode("utf-8", "backslashreplace")


cdef class Salvager:
    cdef unique_ptr[NativeSalvager] salvager

    def __init__(self, u32 source, u64 max_record, *, bint lines):
        if lines:
            self.salvager.reset(new LineSalvager(source, max_record))
        else:
            self.salvager.reset(new FrameSalvager(source, max_record))

    @property
    def origin(self):
        return origin_of(self.salvager.get().next_record())

    def feed(self, const u8[::1] chunk, bint last=False, bint cut=False):
        cdef Rows out = Rows()
        cdef const u8* start = address_of(chunk)
        cdef NativeSalvager* salvager = self.salvager.get()
        with nogil:
            salvager.feed(start, chunk.shape[0], last, cut, out.batch)
        gaps = [(origin_of(gap.at), gap.start, gap.stop, shown(gap.cause)) for gap in salvager.gaps]
        salvager.gaps.clear()
        return out.finished(), gaps


def sift(Rows rows not None, Converter convert not None, bint keep_rows=False):
    cdef Rows out = borrowing(rows)
    cdef vector[Reject] rejects
    with nogil:
        c_sift(convert.convert, keep_rows, rows.batch, out.batch, rejects)
    return out.finished(), [
        (each.fault.code, shown(each.fault.message), shown(each.fault.field), origin_of(each.row), each.row.size)
        for each in rejects
    ]


def index_line():
    return converter(c_index_line())


def narrow_to_float32(paths, bint for_key):
    return converter(c_narrow(encoded_all(paths), for_key))


def find_unequal(
    Rows left not None, Rows right not None, Converter left_key not None, Converter right_key not None,
    bint same_codec,
):
    cdef Rows status = Rows()
    cdef vector[size_t] positions
    equally_long([left, right])
    with nogil:
        c_find_unequal(left.batch, right.batch, left_key.convert, right_key.convert, same_codec, positions, status.batch)
    status.finished()
    return positions


def find_changes(Rows left not None, Rows right not None, cbool unwrap_lists):
    cdef unique_ptr[ChangeFinder] finder = make_unique[ChangeFinder](unwrap_lists)
    finder.get().compare(left.batch.rows.at(0), right.batch.rows.at(0))
    return [(shown(each.path), shown(each.left) or None, shown(each.right) or None) for each in finder.get().changes]


def sided(Converter key not None, u8 side):
    if side > 1:
        raise ValueError("a side is 0 or 1")
    return converter(c_sided(key.convert, side))


cdef list examples_of(vector[Match]& matches):
    return [
        (
            (match.times[0], match.times[1]),
            (origin_of(match.first[0]) if match.times[0] else None, origin_of(match.first[1]) if match.times[1] else None),
            <bytes>match.row,
        )
        for match in matches
    ]


cdef class Matcher:
    cdef unique_ptr[NativeMatcher] matcher

    def __init__(self, size_t examples):
        self.matcher = make_unique[NativeMatcher](examples)

    def add(self, Rows keyed not None):
        with nogil:
            self.matcher.get().add(keyed.batch)

    def finish(self):
        cdef NativeMatcher* matcher = self.matcher.get()
        matcher.finish()
        return {
            "records": (matcher.records[0], matcher.records[1]),
            "surplus": (matcher.surplus[0], matcher.surplus[1]),
            "in_shared": (matcher.in_shared[0], matcher.in_shared[1]),
            "shared": matcher.shared,
            "surplus_examples": examples_of(matcher.surplus_examples[0]) + examples_of(matcher.surplus_examples[1]),
            "shared_examples": examples_of(matcher.shared_examples),
        }


def tally(Rows rows not None, Converter decode not None, paths):
    cdef Rows out = Rows()
    cdef vector[string] names = encoded_all(paths)
    with nogil:
        tally_rows(rows.batch, decode.convert, names, out.batch)
    return out.finished()


cdef class TallyMerger:
    cdef NativeMerger merger

    def add(self, Rows keyed not None):
        cdef Rows out = Rows()
        with nogil:
            self.merger.add(keyed.batch, out.batch)
        return out.finished()

    def finish(self):
        cdef Rows out = Rows()
        self.merger.finish(out.batch)
        return out.finished()


def print_tally(u64 batch, bint drop_remainder, bint as_json):
    return converter(c_print_tally(batch, drop_remainder, as_json))
