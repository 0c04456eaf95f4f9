// JSON text, and the scanners that go on after damage.
#include "bindings/python.hpp"
#include "reports/salvage.hpp"

namespace dscli {
namespace {

using AnySalvager = std::unique_ptr<Salvager>;

auto salvage(AnySalvager& self, Borrowed chunk, Flag last, Flag cut) {
  Rows rows = make_rows(Form::BYTES,
                        [&](Batch& out) { self->feed(chunk.data, chunk.size, last, cut, out); });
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

}  // namespace

DSCLI_COLD void bind_scanners(nb::module_& m) {
  nb::class_<JsonScanner>(
      m, "JsonScanner",
      "Cuts the chunks of one file into validated JSON records, each on one line.")
      .def(nb::init<u32, u64, Flag>(), "source"_a, "max_record"_a, "in_array"_a)
      .def_ro("line", &JsonScanner::line)
      .def_ro("array_end_line", &JsonScanner::array_end_line,
              "The line of the whole array's closing bracket, or 0 until it is seen.")
      .def(
          "feed",
          [](JsonScanner& self, Borrowed chunk, Flag last) {
            return make_rows(Form::BYTES,
                             [&](Batch& out) { self.feed(chunk.data, chunk.size, last, out); });
          },
          "chunk"_a, "last"_a = false);
  m.def("parse_json", converter(parse_json, Form::BYTES));
  m.def("print_json", converter(print_json, Form::VALUES, Form::BYTES));
  m.def("print_json_line", converter(print_json_line, Form::VALUES, Form::BYTES));
  m.def("end_line", converter(end_line, Form::BYTES, Form::BYTES));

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
  m.def("index_line", converter(index_line, Form::BYTES, Form::BYTES));
}

}  // namespace dscli
