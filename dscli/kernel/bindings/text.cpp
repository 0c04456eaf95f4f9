// CSV and plain text.
#include "bindings/arrays.hpp"
#include "text/cells.hpp"
#include "text/glance.hpp"
#include "text/print.hpp"
#include "text/rows.hpp"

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

Rows shift_origins(const Rows& rows, i64 records, i64 positions) {
  return make_rows(rows.form, nb::find(rows), [&](Batch& out) {
    out.rows = rows.rows;
    for (Row& row : out.rows) row.origin.index += records, row.origin.position += positions;
  });
}

auto csv_rows(Borrowed data, i64 line, std::string delimiter, std::string quote, bool strict,
              bool last) {
  CsvRows found;
  const char between = delimiter.at(0);
  without_gil([&] {
    find_csv_rows(text_of(data.data, data.size), line, between, quote, strict, last, found);
  });
  return nb::typed<nb::tuple, nb::bytes, nb::bytes, int>(
      nb::make_tuple(found.bounds.text(), found.lines.text(), found.stray_line));
}

std::optional<nb::bytes> csv_sorts(Borrowed data, Borrowed bounds, std::string delimiter,
                                   std::string quote, Text is_text) {
  std::string sorts;
  bool is_usual = false;
  const char between = delimiter.at(0);
  without_gil([&] {
    is_usual = glance_at_csv(text_of(data.data, data.size), text_of(bounds.data, bounds.size),
                             between, quote, is_text, sorts);
  });
  return is_usual ? std::optional(nb::bytes(sorts.data(), sorts.size())) : std::nullopt;
}

auto csv_cells(Borrowed data, Borrowed bounds, std::string delimiter, std::string quote,
               size_t width) {
  std::vector<TextColumn> columns(width);
  const char between = delimiter.at(0);
  List<std::tuple<int, nb::memoryview, nb::memoryview, nb::memoryview>> found;
  if (without_gil([&] {
        return split_csv(text_of(data.data, data.size), text_of(bounds.data, bounds.size), between,
                         quote, columns);
      }))
    for (auto& [valid, offsets, text, nulls] : columns)
      found.append(nb::make_tuple(nulls, as_view(std::move(valid)), as_view(std::move(offsets)),
                                  as_view(std::move(text))));
  return found;
}

std::optional<nb::memoryview> numbers_in(Borrowed valid, Borrowed offsets, Borrowed data,
                                         size_t count, std::string dtype) {
  const Tag tag = Tag(index_of(dtype, TAG_NAME, C128 + 1));
  Buffer numbers;
  if (!without_gil([&] {
        return parse_numbers(text_of(valid.data, valid.size), text_of(offsets.data, offsets.size),
                             text_of(data.data, data.size), count, tag, numbers);
      }))
    return std::nullopt;
  return as_view(std::move(numbers));
}

}  // namespace

DSCLI_COLD void bind_text(nb::module_& m) {
  m.def("at_lines", at_lines, "rows"_a, "lines"_a,
        "The same rows, with these int64 line numbers in their origins.");
  m.def("shift_origins", shift_origins, "rows"_a, "records"_a, "positions"_a,
        "The same rows, so many records and lines or bytes later in their file.");
  m.def("csv_rows", csv_rows, "text"_a, "line"_a, "delimiter"_a, "quote"_a, "strict"_a, "last"_a,
        "The int64 bounds of the whole rows, their lines, and the line of a stray quote or 0.");
  m.def("csv_sorts", csv_sorts, "text"_a, "bounds"_a, "delimiter"_a, "quote"_a, "is_text"_a,
        "For each column, 1 if it has an empty cell, 2 an integer, 4 a decimal. None if unusual.");
  m.def(
      "csv_cells", csv_cells, "text"_a, "bounds"_a, "delimiter"_a, "quote"_a, "width"_a,
      "Each column's count of nulls, and its buffers as Arrow's large strings. Empty if unusual.");
  m.def("parse_numbers", numbers_in, "valid"_a, "offsets"_a, "data"_a, "count"_a, "dtype"_a,
        "A column of JSON text as numbers, or None unless they all fit the dtype exactly.");
  m.def("print_csv",
        converter(construct<CsvPrinter, NodePtr, std::string, bool>, Form::VALUES, Form::BYTES),
        "type"_a, "delimiter"_a, "guard"_a,
        "With `guard`, text that a spreadsheet would run is quoted behind an apostrophe.");
  m.def("print_text_line", converter(stateless<print_text_line>, Form::VALUES, Form::BYTES));
}

}  // namespace dscli
