"""Edits to values: conforming them to a type, choosing fields, and bundling records."""

from libcpp.unordered_map cimport unordered_map

from dscli.kernel.rows cimport *

cdef extern from "cpp/conform.hpp" namespace "dscli" nogil:
    Convert c_validate "dscli::validate_values"() except +
    Convert c_conform "dscli::conform"(NodePtr, string) except +
    Convert c_either "dscli::either"(Convert, Convert) except +
    Convert c_round "dscli::round_to_float32"() except +

cdef extern from "cpp/fields.hpp" namespace "dscli" nogil:
    Convert choose_fields(vector[string], cbool) except +
    Convert c_nest "dscli::nest_under"(string) except +
    Convert c_add_id "dscli::add_tfds_id"(unordered_map[u32, string]) except +
    Convert c_fill "dscli::fill_field"(string, string, string, cbool) except +
    Convert c_decode "dscli::decode_field"(string, NodePtr) except +
    vector[cbool] c_find_paths "dscli::find_paths"(const Batch&, Convert, vector[string], Batch&) except +

cdef extern from "cpp/bundles.hpp" namespace "dscli" nogil:
    void c_bundle_runs "dscli::bundle_runs"(const Batch&, size_t, Batch&) except +
    void c_bundle_across "dscli::bundle_across"(const vector[Batch*]&, Batch&) except +
    void c_unbundle "dscli::unbundle"(const Batch&, Batch&) except +
    Convert transpose_bundle(vector[string]) except +
    Convert merge_bundle(vector[string]) except +
    Convert stack_bundle(cbool) except +


def validate():
    return converter(c_validate())


def conform(Node type not None, str advice=""):
    return converter(c_conform(type.node, encoded(advice)))


def either(Converter first not None, Converter second not None):
    return converter(c_either(first.convert, second.convert))


def round_to_float32():
    return converter(c_round())


def keep_fields(paths):
    return converter(choose_fields(encoded_all(paths), True))


def drop_fields(paths):
    return converter(choose_fields(encoded_all(paths), False))


def nest_under(str name):
    return converter(c_nest(encoded(name)))


def add_tfds_id(dict prefixes):
    return converter(c_add_id({source: prefix.encode("utf-8", "replace") for source, prefix in prefixes.items()}))


def fill_field(str path, bytes whole, bytes inside, bint as_feature=False):
    return converter(c_fill(encoded(path), whole, inside, as_feature))


def decode_field(str path, Node type not None):
    return converter(c_decode(encoded(path), type.node))


def find_paths(Rows rows not None, Converter decode not None, list paths):
    cdef vector[string] wanted = encoded_all(paths)
    cdef vector[cbool] found
    cdef Rows status = Rows()
    with nogil:
        found = c_find_paths(rows.batch, decode.convert, wanted, status.batch)
    status.finished()
    return {path for position, path in enumerate(paths) if found[position]}


def bundle_runs(Rows values not None, size_t size):
    if not size:
        raise ValueError("the size must be positive")
    cdef Rows out = Rows()
    with nogil:
        c_bundle_runs(values.batch, size, out.batch)
    return out.finished()


def bundle_across(list inputs):
    cdef vector[Batch*] batches = equally_long(inputs)
    cdef Rows out = Rows()
    with nogil:
        c_bundle_across(batches, out.batch)
    return out.finished()


def unbundle(Rows bundles not None):
    cdef Rows out = Rows()
    with nogil:
        c_unbundle(bundles.batch, out.batch)
    return out.finished()


def transpose(single=()):
    return converter(transpose_bundle(encoded_all(single)))


def merge(names):
    return converter(merge_bundle(encoded_all(names)))


def stack(bint last_axis):
    return converter(stack_bundle(last_axis))
