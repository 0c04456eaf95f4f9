"""Changes to the shape of records: setting and renaming fields, padding, and unbatching."""

from libcpp.map cimport map as ordered_map

from dscli.kernel.rows cimport *

cdef extern from "cpp/selecting.hpp" namespace "dscli" nogil:
    Convert c_set "dscli::set_field"(string, Convert) except +
    Convert c_rename "dscli::rename_fields"(vector[string], vector[string]) except +

cdef extern from "cpp/unbatching.hpp" namespace "dscli" nogil:
    cdef cppclass PadRule:
        string path
        cbool skip
        cbool named
        i64 length
        vector[i64] shape
        string filler
        string sample

    cdef cppclass Unbatching:
        vector[string] whole
        cbool unpad
        ordered_map[string, string] length_paths
        cbool restores_bare

    Convert c_pad "dscli::pad_lists"(vector[PadRule], string, cbool) except +
    Convert c_bucket "dscli::bucket_number"(string, vector[i64]) except +
    void unbatch_rows(const Batch&, const Unbatching&, Batch&) except +


def set_field(str path, Converter compute not None):
    return converter(c_set(encoded(path), compute.convert))


def rename_fields(dict renames):
    return converter(c_rename(encoded_all(renames.keys()), encoded_all(renames.values())))


def pad_lists(rules, bytes filler, bint truncate):
    cdef vector[PadRule] native
    cdef PadRule one
    for rule in rules:
        one.path = encoded(rule.path)
        one.skip = rule.skip
        one.named = rule.named
        one.length = rule.length
        one.shape = rule.shape
        one.filler = rule.filler
        one.sample = rule.sample
        native.push_back(one)
    return converter(c_pad(native, filler, truncate))


def bucket_number(str path, boundaries):
    return converter(c_bucket(encoded(path), boundaries))


cdef class Unbatcher:
    cdef Unbatching options

    def __init__(self, whole, length_paths, bint restores_bare):
        self.options.whole = encoded_all(whole)
        self.options.unpad = length_paths is not None
        self.options.restores_bare = restores_bare
        for path, length_path in (length_paths or {}).items():
            self.options.length_paths[encoded(path)] = encoded(length_path)

    def __call__(self, Rows values not None):
        cdef Rows out = Rows()
        with nogil:
            unbatch_rows(values.batch, self.options, out.batch)
        return out.finished()
