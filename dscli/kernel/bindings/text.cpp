// CSV and plain text.
#include "bindings/python.hpp"
#include "text/print.hpp"

namespace dscli {
namespace {

Rows at_lines(const Rows& rows, Borrowed lines) {
  require(lines.size / 8 >= rows.rows.size(), "every row needs a line");
  return make_rows(rows.form, nb::find(rows), [&](Batch& out) {
    out.rows = rows.rows;
    for (size_t at = 0; at < out.rows.size(); ++at)
      out.rows[at].origin.position = load<u64>(lines.data + 8 * at);
  });
}

}  // namespace

DSCLI_COLD void bind_text(nb::module_& m) {
  m.def("at_lines", at_lines, "rows"_a, "lines"_a,
        "The same rows, with these int64 line numbers in their origins.");
  m.def("print_csv",
        converter(construct<CsvPrinter, NodePtr, std::string, bool>, Form::VALUES, Form::BYTES),
        "type"_a, "delimiter"_a, "guard"_a,
        "With `guard`, text that a spreadsheet would run is quoted behind an apostrophe.");
  m.def("print_text_line", converter(stateless<print_text_line>, Form::VALUES, Form::BYTES));
}

}  // namespace dscli
