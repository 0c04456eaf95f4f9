#include "bindings/python.hpp"
#include "json/scan.hpp"

namespace dscli {

DSCLI_COLD void bind_json(nb::module_& m) {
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
}

}  // namespace dscli
