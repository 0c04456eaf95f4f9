"""What values were seen at each path."""

from libcpp.memory cimport unique_ptr

from dscli.kernel.rows cimport *

cdef extern from "cpp/profile.hpp" namespace "dscli" nogil:
    const char* sight_name(int)

    cdef cppclass Sighting:
        int sight
        Row row
        string example

    cdef cppclass Extent:
        u64 least, most, total
        Row least_at, most_at

    cdef cppclass Profile:
        string name
        u64 count
        u64 sights[1]
        vector[Sighting] sightings
        Extent lengths, text_bytes
        u64 most_characters, infinities
        i64 least_integer, most_integer
        u64 least_large, most_large
        double least_float, most_float, sum
        unique_ptr[Profile] item
        vector[unique_ptr[Profile]] fields

    cdef cppclass NativeObserver "dscli::Observer":
        Profile root
        void observe(const Batch&, Convert, Batch&) except +
        void merge(const NativeObserver&, Batch&) except +

cdef extern from "cpp/sampling.hpp" namespace "dscli" nogil:
    cdef cppclass Reservoir[Item]:
        vector[Item] kept

    cdef cppclass ValueSample:
        string name
        Reservoir[string] scalars
        Reservoir[u32] lengths
        unique_ptr[ValueSample] item
        vector[unique_ptr[ValueSample]] fields

    cdef cppclass NativeSampler "dscli::Sampler":
        ValueSample root
        size_t capacity
        void observe(const Batch&, Convert, Batch&) except +

    Convert abridge_values(u32, size_t) except +


cdef tuple origin_of(const Row& row):
    return row.source, row.origin.index, row.origin.position


cdef object extent_of(const Extent& extent):
    if extent.least > extent.most:
        return None
    return extent.least, extent.most, extent.total, origin_of(extent.least_at), origin_of(extent.most_at)


cdef dict report(Profile* profile):
    bounds = []
    if profile.least_integer <= profile.most_integer:
        bounds += [profile.least_integer, profile.most_integer]
    if profile.least_large <= profile.most_large:
        bounds += [profile.least_large, profile.most_large]
    if profile.least_float <= profile.most_float:
        bounds += [profile.least_float, profile.most_float]
    sights = {}
    for sighting in profile.sightings:
        example = sighting.example.decode("utf-8", "backslashreplace")
        sights[sight_name(sighting.sight).decode()] = (profile.sights[sighting.sight], origin_of(sighting.row), example)
    fields = {}
    for position in range(profile.fields.size()):
        name = profile.fields[position].get().name.decode("utf-8", "backslashreplace")
        fields[name] = report(profile.fields[position].get())
    return {
        "count": profile.count,
        "sights": sights,
        "lengths": extent_of(profile.lengths),
        "text_bytes": extent_of(profile.text_bytes),
        "most_characters": profile.most_characters,
        "least": min(bounds, default=None),
        "most": max(bounds, default=None),
        "total": profile.sum,
        "item": report(profile.item.get()) if profile.item.get() else None,
        "fields": fields,
        "infinities": profile.infinities,
    }


cdef class Observer:
    cdef NativeObserver observer

    def observe(self, Rows rows not None, Converter decode not None):
        cdef Rows status = Rows()
        with nogil:
            self.observer.observe(rows.batch, decode.convert, status.batch)
        status.finished()

    def merge(self, Observer later not None):
        cdef Rows status = Rows()
        with nogil:
            self.observer.merge(later.observer, status.batch)
        status.finished()

    def report(self):
        return report(&self.observer.root)


cdef dict sample_report(ValueSample* sample):
    fields = {}
    for position in range(sample.fields.size()):
        name = sample.fields[position].get().name.decode("utf-8", "backslashreplace")
        fields[name] = sample_report(sample.fields[position].get())
    return {
        "scalars": sample.scalars.kept,
        "lengths": sample.lengths.kept,
        "item": sample_report(sample.item.get()) if sample.item.get() else None,
        "fields": fields,
    }


def sample_values(Rows rows not None, Converter decode not None, size_t capacity):
    cdef NativeSampler sampler
    cdef Rows status = Rows()
    sampler.capacity = capacity or 1
    with nogil:
        sampler.observe(rows.batch, decode.convert, status.batch)
    status.finished()
    return sample_report(&sampler.root)


def abridge(u32 items, size_t values):
    return converter(abridge_values(items, values))
