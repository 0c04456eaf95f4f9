"""Expression trees, evaluated on packed values."""

from dscli.kernel.rows cimport *

cdef extern from "cpp/expression.hpp" namespace "dscli" nogil:
    ctypedef int Operation "dscli::Operation"
    const int OPERATIONS
    const char* OPERATION_NAME[]

    cdef cppclass NativeTerm "dscli::Term":
        Operation operation
        string detail
        string source
        vector[NativeTerm] operands

    Convert evaluate_expression(NativeTerm) except +
    void c_rows_where "dscli::rows_where"(const Batch&, Convert, NativeTerm, cbool, Batch&) except +

cdef dict NUMBERS = {OPERATION_NAME[number].decode(): number for number in range(<int>OPERATIONS)}


cdef class Term:
    cdef NativeTerm term

    def __init__(self, str operation, str source, operands=(), bytes detail=b""):
        cdef Term operand
        self.term.operation = <Operation><int>NUMBERS[operation]
        self.term.source = encoded(source)
        self.term.detail = detail
        for operand in operands:
            self.term.operands.push_back(operand.term)


def evaluator(Term term not None):
    return converter(evaluate_expression(term.term))


def rows_where(Rows rows not None, Converter decode not None, Term term not None, bint wanted):
    cdef Rows out = borrowing(rows)
    with nogil:
        c_rows_where(rows.batch, decode.convert, term.term, wanted, out.batch)
    return out.finished()
