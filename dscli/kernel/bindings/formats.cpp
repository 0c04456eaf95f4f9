// JSON, TFRecord, NumPy and Arrow, and the scanners that go on after damage.
#include "arrays/arrow.hpp"
#include "arrays/numpy.hpp"
#include "bindings/arrays.hpp"
#include "example/decode.hpp"
#include "example/encode.hpp"
#include "example/flat.hpp"
#include "json/pick.hpp"
#include "reports/salvage.hpp"
#include "tfrecord/framing.hpp"

namespace dscli {
namespace {

using AnySalvager = std::unique_ptr<Salvager>;

auto salvage(AnySalvager& self, Borrowed chunk, Flag last, Flag cut) {
  Rows rows = make_rows(Form::BYTES, [&](Batch& out) { self->feed(chunk, last, cut, out); });
  List<std::tuple<Row, int, int, nb::str>> gaps;
  for (const Gap& gap : std::exchange(self->gaps, {}))
    gaps.append(nb::make_tuple(gap.at, gap.start, gap.stop, gap.cause));
  return std::pair(std::move(rows), gaps);
}

auto sift_rows(const Rows& rows, const Converter& convert, Flag keep_rows) {
  const Form converted = convert.applied_to(rows);
  std::vector<Reject> rejects;
  Rows sound = make_rows(keep_rows ? rows.form : converted, nb::find(rows),
                         [&](Batch& out) { sift(convert.convert, keep_rows, rows, out, rejects); });
  List<std::tuple<int, nb::str, nb::str, Row, int>> listed;
  for (const auto& [row, fault] : rejects)
    listed.append(nb::make_tuple(fault.code, fault.message, fault.field, row, row.size));
  return std::pair(std::move(sound), listed);
}

// Python's zlib serves the rare TFDS features that need it, so the kernel links no library.
template <bool INFLATE> bool use_zlib(const u8* data, size_t size, Buffer& out) {
  const GilScope held(true);
  static PyObject* zlib = nullptr;
  try {
    if (!zlib) zlib = python(PyImport_ImportModule, "zlib").release().ptr();
    if (!INFLATE)
      return out.append(nb::cast<Text>(call(attribute(zlib, "compress"), text_of(data, size)))),
             true;
    const nb::object inflater = call(attribute(zlib, "decompressobj"));
    out.append(
        nb::cast<Text>(call(attribute(inflater, "decompress"), text_of(data, size), 1LL << 31)));
    return attribute(inflater, "eof").is(Py_True) && !nb::len(attribute(inflater, "unused_data"));
  } catch (const std::exception&) {
    return false;
  }
}

List<nb::str> example_keys(NodePtr type) {
  List<nb::str> keys;
  const ExampleLayout layout(type);
  for (const Slot& slot : layout.slots) keys.append(strict_str(slot.key));
  return keys;
}

Convert decode_example(NodePtr type, bool partial) {
  return ExampleDecoder(type, partial, use_zlib<true>);
}
Convert encode_example(NodePtr type) { return ExampleEncoder(type, use_zlib<false>); }

Converter encode_flat_example(NodePtr type, const Converter& general) {
  general.takes.require(Form::VALUES);
  if (!FlatEncoder::takes(*type)) return general;
  return {Form::VALUES, Form::BYTES, FlatEncoder(type, general.giving(Form::BYTES))};
}

List<std::tuple<int, nb::memoryview, nb::memoryview, nb::memoryview>> to_columns(const Rows& values,
                                                                                 NodePtr type) {
  ColumnBuilder builder(type);
  without_gil([&] { builder.add_rows(values.as(Form::VALUES)); });
  nb::list columns;
  for (Column& column : builder.columns)
    columns.append(nb::make_tuple(column.length, as_view(std::move(column.valid)),
                                  as_view(std::move(column.offsets)),
                                  as_view(std::move(column.data))));
  return columns;
}

Rows from_columns(List<std::tuple<Borrowed, Borrowed, Borrowed>> columns, NodePtr type, u64 count,
                  u32 source, u64 first_index, bool as_json) {
  std::vector<Borrowed> held;
  auto view = [&](nb::object buffer) {
    const Borrowed& bytes = held.emplace_back(nb::cast<Borrowed>(buffer));
    return text_of(bytes.data, bytes.size);
  };
  std::vector<ColumnView> views;
  for (nb::handle column : columns)
    views.push_back({view(column[0]), view(column[1]), view(column[2])});
  return make_rows(as_json ? Form::BYTES : Form::VALUES, [&](Batch& out) {
    ColumnReader(type, views).read(count, source, first_index, as_json, out);
  });
}

}  // namespace

DSCLI_COLD void bind_formats(nb::module_& m) {
  nb::class_<JsonScanner>(
      m, "JsonScanner",
      "Cuts the chunks of one file into validated JSON records, each on one line.")
      .def(nb::init<u32, u64, Flag>(), "source"_a, "max_record"_a, "in_array"_a)
      .def_ro("line", &JsonScanner::line)
      .def_ro("array_end_line", &JsonScanner::array_end_line,
              "The line of the whole array's closing bracket, or 0 until it is seen.")
      .def_ro("is_misencoded", &JsonScanner::is_misencoded,
              "Whether its fault is about bytes that are no UTF-8.")
      .def("feed", filling(&JsonScanner::feed), "chunk"_a, "last"_a = false);
  m.def("parse_json", converter(parse_json, Form::BYTES));
  m.def("pick_json", converter(construct<JsonPicker, Paths>, Form::BYTES), "wanted"_a,
        "As `parse_json`, for text that was validated. It may leave out what is not wanted.");
  m.def("print_json", converter(stateless<print_json>, Form::VALUES, Form::BYTES));
  m.def("print_json_line", converter(stateless<print_json_line>, Form::VALUES, Form::BYTES));
  m.def("end_line", converter(stateless<end_line>, Form::BYTES, Form::BYTES));

  nb::class_<AnySalvager>(
      m, "Salvager",
      "Cuts the chunks of one file into frames or JSON `lines`, going on after damage.")
      .def(
          "__init__",
          [](AnySalvager* self, u32 source, u64 max_record, Flag lines) {
            if (lines) new (self) AnySalvager(new LineSalvager(source, max_record));
            else new (self) AnySalvager(new FrameSalvager(source, max_record));
          },
          "source"_a, "max_record"_a, nb::kw_only(), "lines"_a)
      .def_prop_ro(
          "origin", [](const AnySalvager& self) { return self->next_record(); },
          "Of the next record.")
      .def("feed", salvage, "chunk"_a, "last"_a = false, "cut"_a = false,
           "Sound rows, and the origin, start, stop and cause of each gap that has ended.");
  m.def("sift", sift_rows, "rows"_a, "convert"_a, "keep_rows"_a = false,
        "The rows that convert, and the code, message, field, origin and size of the others.");
  m.def("index_line", converter(stateless<index_line>, Form::BYTES, Form::BYTES));

  nb::class_<FrameScanner>(
      m, "FrameScanner",
      "Cuts the chunks of one file into payloads, verifying both checksums of each.")
      .def(nb::init<u32, u64, std::optional<u64>>(), "source"_a, "max_record"_a,
           "file_size"_a.none())
      .def_prop_ro("origin", &FrameScanner::next_record, "Of the next record.")
      .def("feed", filling<BORROWED_ROWS>(&FrameScanner::feed), "chunk"_a, "last"_a = false);
  m.def(
      "starts_with_frame",
      [](Text head) { return head.size() >= FRAME_HEADER && header_is_sound(bytes_of(head)); },
      "head"_a);
  m.def("masked_crc", [](Text data) { return masked_crc(bytes_of(data), data.size()); }, "data"_a);
  m.def("frame_record", converter(stateless<frame_record>, Form::BYTES, Form::BYTES));

  m.def("classify_payload", classify_payload,
        nb::sig("def classify_payload(payload: bytes, /) -> "
                "typing.Literal['empty', 'example', 'sequence', 'unprintable', 'other']"));
  m.def("example_keys", example_keys, "type"_a);
  m.def("decode_loose_example", converter(decode_loose_example, Form::BYTES),
        "wanted"_a = nb::tuple());
  m.def("decode_example", converter(decode_example, Form::BYTES), "type"_a, "partial"_a = false);
  m.def("encode_example", converter(encode_example, Form::VALUES, Form::BYTES), "type"_a,
        "Like every typed encoder, this needs `conform` to come first.");
  m.def("encode_flat_example", encode_flat_example, "type"_a, "general"_a,
        "A faster `general`, which must conform exactly to the type and then encode.");
  m.def("decode_sequence", converter(decode_sequence_example, Form::BYTES));
  m.def("encode_sequence",
        converter(construct<SequenceEncoder, NodePtr>, Form::VALUES, Form::BYTES), "type"_a);
  m.def("decode_raw", converter(stateless<decode_raw>, Form::BYTES));
  m.def("encode_raw", converter(stateless<encode_raw>, Form::VALUES, Form::BYTES));

  m.def("decode_numpy", converter(decode_numpy_rows, Form::BYTES), "type"_a);
  m.def("encode_numpy", converter(encode_numpy_rows, Form::VALUES, Form::BYTES), "type"_a);
  m.def("to_columns", to_columns, "values"_a, "type"_a,
        "Length, validity (a byte each; empty without nulls), offsets and data, parents first.");
  m.def("from_columns", from_columns, "columns"_a, "type"_a, "count"_a, "source"_a, "first_index"_a,
        "as_json"_a = false, "Values, or what `print_json_line` makes of them.");
  m.def(
      "longest_entry",
      [](Borrowed page) {
        return without_gil([&] { return longest_entry(text_of(page.data, page.size)); });
      },
      "page"_a, "The size of the longest value in a Parquet dictionary of byte arrays.");
}

}  // namespace dscli
