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

    cdef cppclass NativeUnbatcher "dscli::Unbatcher":
        Unbatching options
        void supply(const Batch&)
        void take(size_t, Batch&) except +

    Convert c_pad "dscli::pad_lists"(vector[PadRule], string, cbool) except +
    Convert c_bucket "dscli::bucket_number"(string, vector[i64]) except +
    void c_portion "dscli::convert_portion"(Convert, const Batch&, size_t, size_t, Batch&) except +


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


def convert_portion(Converter step not None, Rows rows not None, size_t first, size_t limit):
    cdef Rows out = Rows()
    with nogil:
        c_portion(step.convert, rows.batch, first, limit, out.batch)
    return out.finished()


def bucket_number(str path, boundaries):
    return converter(c_bucket(encoded(path), boundaries))


cdef class Unbatcher:
    cdef NativeUnbatcher native
    cdef Rows supplied

    def __init__(self, whole, length_paths, bint restores_bare):
        self.native.options.whole = encoded_all(whole)
        self.native.options.unpad = length_paths is not None
        self.native.options.restores_bare = restores_bare
        for path, length_path in (length_paths or {}).items():
            self.native.options.length_paths[encoded(path)] = encoded(length_path)

    def supply(self, Rows values not None):
        self.supplied = values
        self.native.supply(values.batch)

    def take(self, size_t limit):
        cdef Rows out = Rows()
        with nogil:
            self.native.take(limit, out.batch)
        return out.finished()
