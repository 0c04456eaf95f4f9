"""Keys, sorting, grouping, interleaving and seeded orders."""

from libcpp.memory cimport make_unique, unique_ptr
from libcpp.unordered_map cimport unordered_map

from dscli.kernel.rows cimport *

cdef extern from "cpp/sorting.hpp" namespace "dscli" nogil:
    Convert c_record_key "dscli::record_key"(vector[string], cbool, cbool) except +
    Convert c_with_key "dscli::with_key"(Convert) except +
    void c_strip_keys "dscli::strip_keys"(const Batch&, Batch&) except +

    cdef cppclass NativeSorter "dscli::RunSorter":
        void add(const Batch*) except +
        void sort() except +
        void take(size_t, Batch&) except +

    cdef cppclass NativeMerger "dscli::RunMerger":
        void supply(size_t, const Batch*) except +
        cbool empty()
        i64 merge(size_t, Batch&) except +

cdef extern from "cpp/grouping.hpp" namespace "dscli" nogil:
    cdef cppclass Windows:
        u64 size
        unordered_map[string, u64] by_key

    cdef cppclass NativeGrouper "dscli::Grouper":
        cbool keys_are_integers
        size_t held
        NativeGrouper(Windows, string, cbool)
        void add(const Batch&, Batch&) except +
        void take_leftovers(size_t, Batch&) except +
        void take_parts(size_t, Batch&) except +
        void make_parts(const Batch&, Batch&) except +

    cdef cppclass NativeJoiner "dscli::PartJoiner":
        NativeJoiner(Windows, cbool, cbool)
        void add(const Batch&, Batch&) except +
        void finish_group(Batch&) except +

    size_t c_count_whole "dscli::count_whole"(const Batch&)
    int C_LARGE_RECORD "dscli::LARGE_RECORD"

    cdef cppclass NativeLargeGroup "dscli::LargeGroup":
        NativeLargeGroup(vector[string])
        void add(const Batch&, Batch&) except +

cdef extern from "cpp/gather.hpp" namespace "dscli" nogil:
    void c_add_shuffle_keys "dscli::add_shuffle_keys"(const Batch&, u64, u64, u64, Batch&) except +

    cdef cppclass PhiloxStream:
        PhiloxStream(u32, u32, u64)
        u32 next()

    cdef cppclass NativeShuffleBuffer "dscli::ShuffleBuffer":
        NativeShuffleBuffer(u64, u32, u32)
        void add(const Batch&, Batch&) except +
        void drain(size_t, Batch&) except +

    cdef cppclass NativeGatherer "dscli::Gatherer":
        NativeGatherer(size_t, u64)
        void draw_by(const vector[double]&, u32, u32) except +
        void supply(const Batch*)
        void end_visit()
        void retire()
        i64 gather(size_t, Batch&) except +


def record_key(paths=(), bint reverse=False, bint unwrap_lists=False):
    return converter(c_record_key(encoded_all(paths), reverse, unwrap_lists))


def with_key(Converter key not None):
    return converter(c_with_key(key.convert))


def strip_keys(Rows keyed not None):
    cdef Rows out = borrowing(keyed)
    with nogil:
        c_strip_keys(keyed.batch, out.batch)
    return out.finished()


def add_shuffle_keys(Rows rows not None, u64 seed, u64 epoch, u64 position):
    cdef Rows out = Rows()
    with nogil:
        c_add_shuffle_keys(rows.batch, seed, epoch, position, out.batch)
    return out.finished()


def philox_words(u32 first, u32 second, size_t count, u64 skip=0):
    cdef unique_ptr[PhiloxStream] words = make_unique[PhiloxStream](first, second, skip)
    return [words.get().next() for _ in range(count)]


cdef class SortedRun:
    cdef NativeSorter sorter
    cdef tuple batches

    def __init__(self, batches):
        cdef Rows rows
        self.batches = tuple(batches)
        for rows in self.batches:
            self.sorter.add(&rows.batch)
        with nogil:
            self.sorter.sort()

    def take(self, size_t limit):
        cdef Rows out = Rows()
        with nogil:
            self.sorter.take(limit, out.batch)
        # Only a row larger than the limit is borrowed; other results must not pin the run.
        if out.batch.rows.size() and out.batch.rows.back().size > limit:
            out.lenders = self
        return out.finished()


cdef class RunMerger:
    cdef NativeMerger merger
    cdef dict batches

    def __init__(self):
        self.batches = {}

    def __bool__(self):
        return not self.merger.empty()

    def supply(self, size_t run, Rows keyed not None):
        if not len(keyed) or run in self.batches:
            raise ValueError("a run needs rows, and only when it asks for them")
        self.batches[run] = keyed
        self.merger.supply(run, &keyed.batch)

    def merge(self, size_t limit):
        cdef Rows out = Rows()
        cdef i64 spent
        with nogil:
            spent = self.merger.merge(limit, out.batch)
        self.batches.pop(spent, None)
        return out.finished(), None if spent < 0 else spent


cdef Windows windows_of(u64 size, dict by_key) except *:
    cdef Windows windows
    windows.size = size
    windows.by_key = by_key
    return windows


cdef class Grouper:
    cdef unique_ptr[NativeGrouper] grouper

    def __init__(self, u64 window, dict window_by_key, str path, cbool ascending):
        self.grouper = make_unique[NativeGrouper](windows_of(window, window_by_key), encoded(path), ascending)

    @property
    def held(self):
        return self.grouper.get().held

    @property
    def ascending(self):
        return self.grouper.get().keys_are_integers

    def add(self, Rows keyed not None):
        cdef Rows out = Rows()
        with nogil:
            self.grouper.get().add(keyed.batch, out.batch)
        return out.finished()

    def take_leftovers(self, size_t limit):
        cdef Rows out = Rows()
        with nogil:
            self.grouper.get().take_leftovers(limit, out.batch)
        return out.finished()

    def take_parts(self, size_t limit):
        cdef Rows out = Rows()
        with nogil:
            self.grouper.get().take_parts(limit, out.batch)
        return out.finished()

    def make_parts(self, Rows keyed not None):
        cdef Rows out = Rows()
        with nogil:
            self.grouper.get().make_parts(keyed.batch, out.batch)
        return out.finished()


cdef class PartJoiner:
    cdef unique_ptr[NativeJoiner] joiner

    def __init__(self, u64 window, dict window_by_key, cbool ascending, cbool drop_remainder):
        self.joiner = make_unique[NativeJoiner](windows_of(window, window_by_key), ascending, drop_remainder)

    def add(self, Rows parts not None):
        cdef Rows out = Rows()
        with nogil:
            self.joiner.get().add(parts.batch, out.batch)
        return out.finished()

    def finish(self):
        cdef Rows out = Rows()
        with nogil:
            self.joiner.get().finish_group(out.batch)
        return out.finished()


def count_whole(Rows bundles not None):
    return c_count_whole(bundles.batch)


def is_large_record(Rows rows not None):
    return rows.batch.rows.size() == 1 and rows.batch.rows[0].origin.part == <u64>C_LARGE_RECORD


cdef class LargeGroup:
    cdef unique_ptr[NativeLargeGroup] group

    def __init__(self, single):
        self.group = make_unique[NativeLargeGroup](encoded_all(single))

    def add(self, Rows segment not None):
        cdef Rows out = Rows()
        with nogil:
            self.group.get().add(segment.batch, out.batch)
        return out.finished()


cdef class ShuffleBuffer:
    cdef unique_ptr[NativeShuffleBuffer] buffer

    def __init__(self, u64 capacity, u32 first, u32 second):
        self.buffer = make_unique[NativeShuffleBuffer](capacity, first, second)

    def add(self, Rows rows not None):
        cdef Rows out = Rows()
        with nogil:
            self.buffer.get().add(rows.batch, out.batch)
        return out.finished()

    def drain(self, size_t limit):
        cdef Rows out = Rows()
        with nogil:
            self.buffer.get().drain(limit, out.batch)
        return out.finished()


cdef class Gatherer:
    cdef unique_ptr[NativeGatherer] gatherer
    cdef list batches
    cdef i64 asking

    def __init__(self, size_t slots, u64 block):
        if not slots or not block:
            raise ValueError("slots and block must be positive")
        self.gatherer = make_unique[NativeGatherer](slots, block)
        self.batches = [None] * <Py_ssize_t>slots
        self.asking = -1

    def draw_by(self, list weights, u32 first, u32 second):
        if len(weights) != len(self.batches):
            raise ValueError("each slot needs a weight")
        self.gatherer.get().draw_by(weights, first, second)

    def gather(self, size_t limit):
        cdef Rows out = Rows()
        with nogil:
            self.asking = self.gatherer.get().gather(limit, out.batch)
        return out.finished(), None if self.asking < 0 else self.asking

    def supply(self, Rows rows not None):
        if self.asking < 0:
            raise ValueError("no slot asked for rows")
        self.batches[self.asking] = rows
        self.gatherer.get().supply(&rows.batch)

    def end_visit(self):
        self.asking = -1
        self.gatherer.get().end_visit()

    def retire(self):
        self.asking = -1
        self.gatherer.get().retire()
