"""Decides about rows by their keys: which come first, and to which part of a split each goes."""

from libcpp.map cimport map as cmap
from libcpp.memory cimport make_unique, unique_ptr

from dscli.kernel.rows cimport *

cdef extern from "cpp/dealing.hpp" namespace "dscli" nogil:
    void c_number_rows "dscli::number_rows"(const Batch&, u64, u64, Batch&) except +
    void c_deal_by_hash "dscli::deal_by_hash"(const Batch&, u64, const vector[u64]&, Batch&) except +
    cmap[u64, u64] c_count_parts "dscli::count_parts"(const Batch&) except +

    cdef cppclass NativeFirstRows "dscli::FirstRows":
        size_t held()
        void keep_new(const Batch&, Batch&) except +
        void take_seen(size_t, Batch&) except +
        void keep_sorted(const Batch&, Batch&) except +

    cdef cppclass NativeClasses "dscli::Classes":
        size_t held(size_t)
        void add(const Batch&) except +
        cmap[u64, u64] histogram() except +

    cdef cppclass NativeSortedClasses "dscli::SortedClasses":
        cmap[u64, u64] histogram
        void add(const Batch&, Batch&) except +
        void finish(Batch&) except +

    cdef cppclass NativeDealer "dscli::Dealer":
        NativeDealer(size_t, u64, cbool)
        void allot(u64, u64, const vector[u64]&) except +
        void start_one_class(u64) except +
        void start_classes(const NativeClasses*) except +
        void deal(const Batch&, Batch&) except +
        size_t sizes_ahead()
        void expect_sizes(const Batch&) except +
        void deal_sorted(const Batch&, Batch&) except +


def number_rows(Rows keyed not None, u64 seed, u64 position):
    cdef Rows out = Rows()
    with nogil:
        c_number_rows(keyed.batch, seed, position, out.batch)
    return out.finished()


def deal_by_hash(Rows keyed not None, u64 seed, vector[u64] bounds):
    if bounds.empty():
        raise ValueError("there must be a part")
    cdef Rows out = borrowing(keyed)
    with nogil:
        c_deal_by_hash(keyed.batch, seed, bounds, out.batch)
    return out.finished()


def count_parts(Rows rows not None):
    return c_count_parts(rows.batch)


cdef class FirstRows:
    cdef NativeFirstRows first

    @property
    def held(self):
        return self.first.held()

    def keep_new(self, Rows keyed not None):
        cdef Rows out = borrowing(keyed)
        with nogil:
            self.first.keep_new(keyed.batch, out.batch)
        return out.finished()

    def take_seen(self, size_t limit):
        cdef Rows out = Rows()
        with nogil:
            self.first.take_seen(limit, out.batch)
        return out.finished()

    def keep_sorted(self, Rows numbered not None):
        cdef Rows out = Rows()
        with nogil:
            self.first.keep_sorted(numbered.batch, out.batch)
        return out.finished()


cdef class Classes:
    cdef NativeClasses classes

    def held(self, size_t parts):
        return self.classes.held(parts)

    def add(self, Rows keyed not None):
        with nogil:
            self.classes.add(keyed.batch)

    def histogram(self):
        return self.classes.histogram()


cdef class SortedClasses:
    cdef NativeSortedClasses classes

    def add(self, Rows numbered not None):
        cdef Rows out = Rows()
        with nogil:
            self.classes.add(numbered.batch, out.batch)
        return out.finished()

    def finish(self):
        cdef Rows out = Rows()
        self.classes.finish(out.batch)
        return out.finished()

    def histogram(self):
        return self.classes.histogram


cdef class Dealer:
    cdef unique_ptr[NativeDealer] dealer
    cdef Classes classes

    def __init__(self, size_t parts, u64 seed, cbool consecutive):
        self.dealer = make_unique[NativeDealer](parts, seed, consecutive)

    def allot(self, u64 size, u64 classes, list totals):
        if not classes or sum(totals) != size * classes:
            raise ValueError("the totals must add up to the classes' rows")
        self.dealer.get().allot(size, classes, totals)

    def start_one_class(self, u64 size):
        self.dealer.get().start_one_class(size)

    def start_classes(self, Classes classes not None):
        self.classes = classes
        with nogil:
            self.dealer.get().start_classes(&classes.classes)

    def deal(self, Rows rows not None):
        cdef Rows out = borrowing(rows)
        with nogil:
            self.dealer.get().deal(rows.batch, out.batch)
        return out.finished()

    @property
    def sizes_ahead(self):
        return self.dealer.get().sizes_ahead()

    def expect_sizes(self, Rows sizes not None):
        self.dealer.get().expect_sizes(sizes.batch)

    def deal_sorted(self, Rows numbered not None):
        cdef Rows out = Rows()
        with nogil:
            self.dealer.get().deal_sorted(numbered.batch, out.batch)
        return out.finished()
