"""NumPy rows and Arrow columns, to and from values."""

from libcpp.memory cimport make_unique, unique_ptr
from libcpp.string_view cimport string_view

from dscli.kernel.rows cimport *

cdef extern from "cpp/numpy_rows.hpp" namespace "dscli" nogil:
    Convert decode_numpy_rows(NodePtr) except +
    Convert encode_numpy_rows(NodePtr) except +

cdef extern from "cpp/columns.hpp" namespace "dscli" nogil:
    cdef cppclass Column:
        size_t length
        size_t nulls
        Buffer valid
        Buffer offsets
        Buffer data

    cdef cppclass ColumnBuilder:
        vector[Column] columns
        ColumnBuilder(NodePtr)
        void add_rows(const Batch&) except +

    cdef cppclass ColumnView:
        string_view valid
        string_view offsets
        string_view data

    cdef cppclass ColumnReader:
        ColumnReader(NodePtr, vector[ColumnView])
        void read(u64, u32, u64, Batch&) except +


def decode_numpy(Node type not None):
    return converter(decode_numpy_rows(type.node))


def encode_numpy(Node type not None):
    return converter(encode_numpy_rows(type.node))


cdef bytes copied(Buffer& buffer):
    return (<const char*>buffer.data())[:buffer.size()] if buffer.size() else b""


cdef string_view viewed(const u8[::1] view):
    return string_view(<const char*>address_of(view), view.shape[0])


def to_columns(Rows values not None, Node type not None):
    cdef unique_ptr[ColumnBuilder] builder = make_unique[ColumnBuilder](type.node)
    cdef Column* column
    with nogil:
        builder.get().add_rows(values.batch)
    columns = []
    for position in range(builder.get().columns.size()):
        column = &builder.get().columns[position]
        valid = copied(column.valid) if column.nulls else b""
        columns.append((column.length, valid, copied(column.offsets), copied(column.data)))
    return columns


def from_columns(list columns, Node type not None, u64 count, u32 source, u64 first_index):
    cdef vector[ColumnView] views
    cdef ColumnView view
    for valid, offsets, data in columns:
        view.valid = viewed(valid)
        view.offsets = viewed(offsets)
        view.data = viewed(data)
        views.push_back(view)
    cdef unique_ptr[ColumnReader] reader = make_unique[ColumnReader](type.node, views)
    cdef Rows out = Rows()
    with nogil:
        reader.get().read(count, source, first_index, out.batch)
    return out.finished()
