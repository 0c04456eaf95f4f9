// Records read on their own, from where an index says that they lie. Numbers are int64 buffers.
#include <fcntl.h>
#include <nanobind/stl/variant.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "bindings/arrays.hpp"
#include "records/arrays.hpp"
#include "records/spans.hpp"

namespace dscli {
namespace {

constexpr size_t ORIGIN_BYTES = 24, STORED_HEADER = 24;

u64 number_at(Chunk numbers, size_t at) { return load<u64>(numbers.data + 8 * at); }

// A file's end leaves zeros: the caller learns of it from the file's size.
bool read_fully(int descriptor, u8* to, size_t size, u64 offset) {
  while (size) {
    const ssize_t count = pread(descriptor, to, size, offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return std::memset(to, 0, size), count == 0;
    to += count, size -= count, offset += count;
  }
  return true;
}

// The spans of these rows, which start at their origins' positions, end to end.
bool read_each(int descriptor, const std::vector<Row>& rows, u8* to) {
  for (size_t at = 0; at < rows.size();) {
    const u64 start = rows[at].origin.position;
    u64 stop = start;
    while (at < rows.size() && rows[at].origin.position == stop) stop += rows[at++].size;
    if (!read_fully(descriptor, to, stop - start, start)) return false;
    to += stop - start;
  }
  return true;
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

// One call opens, reads and looks at the file, so that it gives up the GIL only once.
auto read_spans(std::variant<int, Text> file, Borrowed starts, Borrowed stops, u32 source,
                Borrowed indexes) {
  require(starts.size == stops.size && starts.size == indexes.size, "each span needs all three");
  const size_t count = starts.size / 8;
  struct stat status{};
  int error = 0;
  Rows rows = make_rows(Form::BYTES, [&](Batch& out) {
    size_t total = 0;
    out.rows.reserve(count);
    for (size_t at = 0; at < count; ++at) {
      const u64 start = number_at(starts, at), size = number_at(stops, at) - start;
      require(!(size >> 32), "a span is negative or too long");
      out.rows.push_back(make_row(nullptr, size, source, number_at(indexes, at), start));
      total += size;
    }
    u8* const to = out.data.room(total + 1);
    out.data.extend(total);
    const Text* path = std::get_if<Text>(&file);
    const Descriptor own{path ? open(std::string(*path).c_str(), O_RDONLY | O_CLOEXEC) : -1};
    const int descriptor = path ? own.number : std::get<int>(file);
    if (descriptor < 0) return void(error = errno);
    if (!read_each(descriptor, out.rows, to) || fstat(descriptor, &status)) error = errno;
  });
  if (error) errno = error, PyErr_SetFromErrno(PyExc_OSError), nb::raise_python_error();
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  const i64 nanoseconds = i64(time.tv_sec) * 1000000000 + time.tv_nsec;
  return std::pair(std::move(rows),
                   std::tuple(u64(status.st_ino), i64(status.st_size), nanoseconds));
}

// A Feistel network over the least square that holds `count` numbers. What lands outside the range
// goes through it again (Black and Rogaway's cycle walking). Released orders rest on this.
nb::bytes permute(Borrowed positions, u64 count, u64 side, std::vector<u64> keys) {
  require(side && side < 1ULL << 32 && count <= side * side, "the square is too small");
  std::vector<u64> found(positions.size / 8);
  {
    const GilScope scope(found.size() <= 256);  // for a few, getting it back would take longer
    for (size_t at = 0; at < found.size(); ++at) {
      u64& number = found[at] = number_at(positions, at);
      require(number < count, "a position is out of range");
      do {
        u64 left = number / side, right = number % side;
        for (const u64 key : keys) {
          left += (mix64(right + key) >> 32) * side >> 32;
          left = std::exchange(right, left < side ? left : left - side);
        }
        number = left * side + right;
      } while (number >= count);
    }
  }
  return as_bytes(found);
}

nb::bytes origins_of(const Rows& in) {
  Buffer out;
  out.room(ORIGIN_BYTES * in.rows.size() + 1);
  for (const Row& row : in.rows)
    out.put<u64>(row.source), out.put<u64>(row.origin.index), out.put<u64>(row.origin.position);
  return nb::bytes(out.data(), out.size());
}

Rows with_origins(const Rows& in, Borrowed origins) {
  require(origins.size == ORIGIN_BYTES * in.rows.size(), "each row needs an origin");
  return make_rows(in.form, nb::find(in), [&](Batch& out) {
    out.rows.reserve(in.rows.size());
    for (const Row& row : in.rows) {
      const size_t at = 3 * out.rows.size();
      out.borrow(make_row(row.data, row.size, number_at(origins, at), number_at(origins, at + 1),
                          number_at(origins, at + 2)));
    }
  });
}

// A scanner's rows lie in one buffer, which ends with the last byte that it was fed.
nb::bytes scanned_starts(const Rows& in, u64 fed) {
  const u8 *begin = in.data.data(), *end = begin + in.data.size();
  Buffer out;
  out.room(8 * in.rows.size() + 1);
  for (const Row& row : in.rows) {
    require(begin <= row.data && row.data < end, "these are not a scanner's rows");
    out.put<u64>(fed - (end - row.data));
  }
  return nb::bytes(out.data(), out.size());
}

// u32 CRC of the rest | u32 source | u64 index | u64 position | the row
void store_rows(const Batch& in, Batch& out) {
  out.form = Form::BYTES;
  for_each_row(in, out, [&](const Row& row) {
    u8* to = out.data.extend(STORED_HEADER + row.size);
    store<u32>(to + 4, row.source);
    store<u64>(to + 8, row.origin.index);
    store<u64>(to + 16, row.origin.position);
    copy_bytes(to + STORED_HEADER, row.data, row.size);
    store(to, masked_crc(to + 4, STORED_HEADER - 4 + row.size));
    out.commit(row);
  });
}

Rows restore_rows(const Rows& in, Borrowed sources) {
  return make_rows(Form::BYTES, nb::find(in), [&](Batch& out) {
    out.rows.reserve(in.rows.size());
    for_each_row(in.as(Form::BYTES), out, [&](const Row& row) {
      if (row.size < STORED_HEADER ||
          load<u32>(row.data) != masked_crc(row.data + 4, row.size - 4) ||
          load<u32>(row.data + 4) >= sources.size / 8)
        fail(DAMAGED, "checksum mismatch");
      out.borrow(make_row(row.data + STORED_HEADER, row.size - STORED_HEADER,
                          number_at(sources, load<u32>(row.data + 4)), load<u64>(row.data + 8),
                          load<u64>(row.data + 16)));
    });
  });
}

auto arrays_in(const Rows& in) {
  const auto places = without_gil([&] { return like_arrays(in); });
  List<nb::typed<nb::tuple, std::optional<nb::str>, nb::str, std::vector<u32>, int>> found;
  for (const auto& [key, value] : places) {
    std::vector<u32> shape;
    for (int axis = 0; axis < value.rank; ++axis) shape.push_back(value.dim(axis));
    found.append(nb::make_tuple(key.data() ? strict_str(key) : nb::none(),
                                TAG_NAME[value.element_tag()], shape,
                                value.data - in.rows[0].data));
  }
  return found;
}

}  // namespace

DSCLI_COLD void bind_seeking(nb::module_& m) {
  m.def("read_spans", read_spans, "file"_a, "starts"_a, "stops"_a, "source"_a, "indexes"_a,
        "Bytes of a path or a descriptor, and then the file's inode, size and time of change.");
  m.def("permute", permute, "positions"_a, "count"_a, "side"_a, "keys"_a);
  m.def("origins_of", origins_of, "rows"_a, "Each row's source, index and position.");
  m.def("with_origins", with_origins, "rows"_a, "origins"_a);
  m.def("unframe_records", filling<BORROWED_ROWS>(unframe_records), "frames"_a,
        "The payloads of whole TFRecord frames, with both checksums verified.");
  m.def("first_json_values", filling<BORROWED_ROWS>(first_json_values), "texts"_a,
        "The value that each text starts with, validated.");
  m.def("scanned_starts", scanned_starts, "rows"_a, "fed"_a,
        "The byte at which each row starts that a `JsonScanner` gave after `fed` bytes.");
  m.def("tar_records", filling(tar_records), "spans"_a, "max_record"_a,
        "The one record in each span of a tar.");
  m.def("as_arrays", converter(stateless<as_arrays>),
        "JSON floats become float64, and lists of like numbers or tensors become tensors.");
  m.def("like_arrays", arrays_in, "values"_a,
        "Each field's name, dtype, shape and offset, if `records/arrays.hpp` finds them alike.");
  m.def("store_rows", filling(store_rows), "rows"_a, "Each row behind a checksum and its origin.");
  m.def("restore_rows", restore_rows, "stored"_a, "sources"_a,
        "Their bytes again. A stored source number is a position among `sources`.");
}

}  // namespace dscli
