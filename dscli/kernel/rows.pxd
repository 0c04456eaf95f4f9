from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libcpp cimport bool as cbool
from libcpp.memory cimport shared_ptr
from libcpp.optional cimport optional
from libcpp.string cimport string
from libcpp.vector cimport vector

ctypedef uint8_t u8
ctypedef uint32_t u32
ctypedef uint64_t u64
ctypedef int64_t i64

cdef extern from "cpp/base.hpp" namespace "dscli" nogil:
    cdef cppclass Origin:
        u64 position
        u64 index
        u64 part

    cdef cppclass Row:
        const u8* data
        u32 size
        u32 source
        Origin origin

    cdef cppclass NativeFault "dscli::Fault":
        int code
        string message
        string field

    cdef cppclass Buffer:
        u8* data()
        size_t size()
        size_t capacity()
        void clear()
        void append(const void*, size_t) except +
        void push(u8) except +

    cdef cppclass Batch:
        vector[Row] rows
        Buffer data
        size_t bytes
        optional[NativeFault] fault
        Row fault_at
        void borrow(const Row&) except +
        void commit(const Row&) except +
        void finish() except +

    cdef cppclass Convert:
        pass

cdef extern from "cpp/batches.hpp" namespace "dscli" nogil:
    Row make_row(const u8*, size_t, u32, u64, u64)

cdef extern from "cpp/node.hpp" namespace "dscli" nogil:
    ctypedef int Tag "dscli::Tag"
    ctypedef int Fit "dscli::Fit"
    ctypedef int Encoding "dscli::Encoding"
    const char* TAG_NAME[]

    cdef cppclass NativeNode "dscli::Node":
        Tag tag
        string name
        string path
        i64 length
        vector[shared_ptr[NativeNode]] children
        cbool optional
        cbool open
        Fit fit
        cbool json_as_text
        cbool any_shape
        cbool any_bytes
        Encoding encoding
        int ragged_rank
        int cell_rank
        cbool with_shape
        u64 offset
        u64 width
        cbool swapped
        cbool zero_padded
        void seal() except +

ctypedef shared_ptr[NativeNode] NodePtr


cdef class Rows:
    cdef Batch batch
    cdef object lenders
    cdef Rows finished(self)


cdef class Converter:
    cdef Convert convert


cdef class Node:
    cdef NodePtr node


cdef inline Converter converter(Convert convert):
    cdef Converter made = Converter.__new__(Converter)
    made.convert = convert
    return made


cdef inline Rows borrowing(object lenders):
    cdef Rows made = Rows.__new__(Rows)
    made.lenders = lenders
    return made


cdef inline string encoded(str text) except *:
    return text.encode("utf-8", "surrogateescape")


cdef inline vector[string] encoded_all(object texts) except *:
    return [text.encode("utf-8", "surrogateescape") for text in texts]


cdef inline const u8* address_of(const u8[::1] view) noexcept:
    return &view[0] if view.shape[0] else <const u8*>""


cdef inline vector[Batch*] equally_long(list inputs) except *:
    cdef vector[Batch*] batches
    cdef Rows rows
    if len({len(each) for each in inputs}) != 1:
        raise ValueError("the batches must be equally long")
    for rows in inputs:
        batches.push_back(&rows.batch)
    return batches
