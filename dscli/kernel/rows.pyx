"""Batches of rows, converters between rows, and type trees: what the other modules exchange."""

from cpython.buffer cimport PyBuffer_FillInfo
from libcpp.memory cimport make_shared
from libcpp.unordered_map cimport unordered_map

cdef extern from "cpp/batches.hpp" namespace "dscli" nogil:
    Convert chain(Convert, Convert) except +
    void convert_rows(Convert, const Batch&, Batch&) except +
    void borrow_rows(const Batch&, size_t, size_t, size_t, Batch&) except +
    void borrow_part(const Batch&, unsigned, Batch&) except +
    void append_bytes(const Batch&, Buffer&) except +
    void copy_rows(const Batch&, Batch&) except +
    cbool is_contiguous(const Batch&)
    size_t count_within(const Batch&, u64, u64)
    void pack_rows(const Batch&, Buffer&) except +
    cbool unpack_rows(const u8*, size_t, Batch&) except +
    void c_join_across "dscli::join_across"(const vector[Batch*]&, Batch&) except +

cdef extern from *:
    """
    #include <cstdlib>
    #if defined(__GLIBC__)
    #include <malloc.h>
    static void keep_freed_memory_(void) {
        mallopt(M_MMAP_THRESHOLD, 8 << 20);
        mallopt(M_TRIM_THRESHOLD, 32 << 20);
        mallopt(M_TOP_PAD, 2 << 20);
    }
    static void release_freed_memory_(void) { malloc_trim(0); }
    #else
    static void keep_freed_memory_(void) {}
    static void release_freed_memory_(void) {}
    #endif
    """
    void keep_freed_memory_()
    void release_freed_memory_() nogil

cdef dict TAGS = {TAG_NAME[tag].decode(): tag for tag in range(26)}
FITS = ("exact", "adopt", "cast")
ENCODINGS = ("none", "bytes", "zlib")


class Fault(Exception):
    def __init__(self, code, message, field, origin, sound):
        super().__init__(message)
        self.code = code
        self.message = message
        self.field = field
        self.origin = origin
        self.sound = sound


def keep_freed_memory():
    keep_freed_memory_()


def release_freed_memory():
    with nogil:
        release_freed_memory_()


cdef class Bytes:
    """Lends bytes to a memoryview without copying them."""

    cdef Buffer own
    cdef object lender
    cdef const u8* start
    cdef size_t size

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, <void*>self.start, self.size, 1, flags)

    cdef object view_of_own(self):
        self.start = <const u8*>self.own.data() if self.own.size() else <const u8*>""
        self.size = self.own.size()
        return memoryview(self)


cdef class Rows:
    cdef Rows finished(self):
        with nogil:
            self.batch.finish()
        if not self.batch.fault.has_value():
            return self
        cdef NativeFault fault = self.batch.fault.value()
        cdef Row at = self.batch.fault_at
        self.batch.fault.reset()
        raise Fault(
            fault.code,
            fault.message.decode("utf-8", "backslashreplace"),
            fault.field.decode("utf-8", "backslashreplace"),
            (at.source, at.origin.index, at.origin.position),
            self,
        )

    def __len__(self):
        return self.batch.rows.size()

    @property
    def nbytes(self):
        return self.batch.bytes

    @property
    def footprint(self):
        return self.batch.bytes + self.batch.rows.size() * sizeof(Row)

    def __getitem__(self, slice where):
        cdef Py_ssize_t start, stop, step
        start, stop, step = where.indices(len(self))
        if step < 1:
            raise ValueError("the step must be positive")
        if start == 0 and stop == len(self) and step == 1:
            return self
        # A slice of a slice borrows from the first owner, so that no chain of slices builds up.
        cdef Rows out = borrowing(self if self.batch.data.capacity() else self.lenders)
        borrow_rows(self.batch, start, stop, step, out.batch)
        return out.finished()

    def of_part(self, unsigned part):
        cdef Rows out = borrowing(self)
        with nogil:
            borrow_part(self.batch, part, out.batch)
        return out.finished()

    def copy(self):
        cdef Rows out = Rows()
        with nogil:
            copy_rows(self.batch, out.batch)
        return out.finished()

    def count_within(self, u64 limit, u64 overhead=0):
        return count_within(self.batch, limit, overhead)

    def origin(self, size_t position):
        cdef Row row = self.batch.rows.at(position)
        return row.source, row.origin.index, row.origin.position

    def count_by_source(self):
        cdef unordered_map[u32, u64] counts
        with nogil:
            for row in self.batch.rows:
                counts[row.source] += 1
        return counts

    def to_list(self):
        return [(<const char*>row.data)[:row.size] for row in self.batch.rows]

    def joined(self):
        cdef Bytes out = Bytes()
        with nogil:
            if self.batch.bytes and is_contiguous(self.batch):
                out.start = self.batch.rows[0].data
                out.size = self.batch.bytes
            else:
                append_bytes(self.batch, out.own)
        if not out.size:
            return out.view_of_own()
        out.lender = self
        return memoryview(out)

    def packed(self):
        cdef Bytes out = Bytes()
        with nogil:
            pack_rows(self.batch, out.own)
        return out.view_of_own()


def unpack(const u8[::1] packed):
    cdef Rows out = borrowing(packed)
    if not unpack_rows(address_of(packed), packed.shape[0], out.batch):
        raise ValueError("not packed rows")
    return out.finished()


def join(list batches):
    if len(batches) == 1:
        return batches[0]
    cdef Rows rows, out = borrowing(tuple(batches))
    out.batch.rows.reserve(sum(map(len, batches)))
    for rows in batches:
        borrow_rows(rows.batch, 0, rows.batch.rows.size(), 1, out.batch)
    return out.finished()


def join_across(list inputs):
    cdef vector[Batch*] batches = equally_long(inputs)
    cdef Rows out = Rows()
    with nogil:
        c_join_across(batches, out.batch)
    return out.finished()


def from_list(items, u32 source=0, u64 first_index=0):
    cdef tuple kept = tuple(items)
    cdef Rows out = borrowing(kept)
    cdef bytes item
    for item in kept:
        out.batch.borrow(make_row(item, <u32>len(item), source, first_index, 0))
        first_index += 1
    return out.finished()


def from_fixed(const u8[::1] data, u32 width, u64 count, u32 source, u64 first_index, u64 position):
    if <object>width * <object>count > data.shape[0]:
        raise ValueError("the rows overrun the buffer")
    cdef Rows out = borrowing(data)
    cdef const u8* start = address_of(data)
    cdef u64 i
    with nogil:
        out.batch.rows.reserve(count)
        for i in range(count):
            out.batch.borrow(make_row(start + i * width, width, source, first_index + i, position + i * width))
    return out.finished()


def from_offsets(const u8[::1] data, const i64[::1] offsets, u32 source, u64 first_index):
    cdef Rows out = borrowing(data)
    cdef const u8* start = address_of(data)
    cdef Py_ssize_t i
    for i in range(offsets.shape[0] - 1):
        if not 0 <= offsets[i] <= offsets[i + 1] <= data.shape[0] or (offsets[i + 1] - offsets[i]) >> 32:
            raise ValueError("the offsets overrun the buffer")
        out.batch.borrow(make_row(start + offsets[i], offsets[i + 1] - offsets[i], source, first_index + i, 0))
    return out.finished()


def offsets_of(Rows rows not None):
    cdef Bytes out = Bytes()
    cdef i64 offset = 0
    out.own.append(&offset, 8)
    for row in rows.batch.rows:
        offset += row.size
        out.own.append(&offset, 8)
    return out.view_of_own()


cdef class Converter:
    def __call__(self, Rows rows not None):
        cdef Rows out = Rows()
        if self is IDENTITY:
            return rows
        with nogil:
            convert_rows(self.convert, rows.batch, out.batch)
        return out.finished()

    def then(self, Converter following not None):
        if self is IDENTITY or following is IDENTITY:
            return following if self is IDENTITY else self
        return converter(chain(self.convert, following.convert))

    def __init__(self):
        raise TypeError("converters are made by the kernel's functions")


IDENTITY = Converter.__new__(Converter)


cdef class Node:
    def __init__(
        self, str kind, *, str name="", str path="", children=(), i64 length=-1, bint optional=False,
        bint open=False, str fit="exact", bint json_as_text=False, bint any_shape=False,
        bint any_bytes=False, str encoding="none", int ragged_rank=0, int cell_rank=0, bint with_shape=False,
        u64 offset=0, u64 width=0, bint swapped=False, bint zero_padded=False,
    ):
        cdef Node child
        self.node = make_shared[NativeNode]()
        cdef NativeNode* node = self.node.get()
        node.tag = <Tag><int>TAGS[kind]
        node.name = encoded(name)
        node.path = encoded(path)
        for child in children:
            node.children.push_back(child.node)
        if kind == "list" and node.children.size() != 1:
            raise ValueError("a list has one item type")
        node.length = length
        node.optional = optional
        node.open = open
        node.fit = <Fit><int>FITS.index(fit)
        node.json_as_text = json_as_text
        node.any_shape = any_shape
        node.any_bytes = any_bytes
        node.encoding = <Encoding><int>ENCODINGS.index(encoding)
        node.ragged_rank = ragged_rank
        node.cell_rank = cell_rank
        node.with_shape = with_shape
        node.offset = offset
        node.width = width
        node.swapped = swapped
        node.zero_padded = zero_padded
        node.seal()
