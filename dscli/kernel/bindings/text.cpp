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

// The fields of a `CsvDialect`, with an empty quote for none.
using Marks = std::tuple<std::string, std::string, bool, bool, bool, bool>;

CsvDialect dialect_of(const Marks& marks) {
  const auto& [delimiter, quote, trims, strict, cr_ends, bare_na] = marks;
  return {delimiter.at(0), quote.empty() ? -1 : u8(quote[0]), trims, strict, cr_ends, bare_na};
}

Text text_in(const Borrowed& bytes) { return text_of(bytes.data, bytes.size); }

auto csv_rows(Borrowed data, i64 line, const Marks& marks, bool last) {
  CsvRows found;
  const CsvDialect dialect = dialect_of(marks);
  without_gil([&] { find_csv_rows(text_in(data), line, dialect, last, found); });
  return nb::typed<nb::tuple, nb::bytes, nb::bytes, int>(
      nb::make_tuple(found.bounds.text(), found.lines.text(), found.stray_line));
}

std::tuple<size_t, size_t> csv_ragged(Borrowed data, Borrowed bounds, const Marks& marks,
                                      size_t width) {
  const CsvDialect dialect = dialect_of(marks);
  return without_gil([&] { return find_ragged(text_in(data), text_in(bounds), dialect, width); });
}

std::optional<nb::bytes> csv_sorts(Borrowed data, Borrowed bounds, const Marks& marks,
                                   Text is_text) {
  std::vector<ColumnSorts> columns;
  const CsvDialect dialect = dialect_of(marks);
  if (!without_gil(
          [&] { return glance_at_csv(text_in(data), text_in(bounds), dialect, is_text, columns); }))
    return std::nullopt;
  return nb::bytes(columns.data(), columns.size() * sizeof(ColumnSorts));
}

auto csv_cells(Borrowed data, Borrowed bounds, const Marks& marks, size_t width) {
  std::vector<TextColumn> columns(width);
  const CsvDialect dialect = dialect_of(marks);
  List<std::tuple<int, nb::memoryview, nb::memoryview, nb::memoryview>> found;
  if (without_gil([&] { return split_csv(text_in(data), text_in(bounds), dialect, columns); }))
    for (auto& [valid, offsets, text, nulls] : columns)
      found.append(nb::make_tuple(nulls, as_view(std::move(valid)), as_view(std::move(offsets)),
                                  as_view(std::move(text))));
  return found;
}

std::optional<nb::memoryview> numbers_in(Borrowed valid, Borrowed offsets, Borrowed data,
                                         size_t count, std::string dtype) {
  const Tag tag = Tag(index_of(dtype, TAG_NAME, NUL));
  Buffer numbers;
  if (!without_gil([&] {
        return parse_numbers(text_in(valid), text_in(offsets), text_in(data), count, tag, numbers);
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
  m.def("csv_rows", csv_rows, "text"_a, "line"_a, "marks"_a, "last"_a,
        "The int64 bounds of the whole rows, their lines, and the line of a stray quote or 0.");
  m.def("csv_ragged", csv_ragged, "text"_a, "bounds"_a, "marks"_a, "width"_a,
        "The first row with another number of cells, and that number.");
  m.def("csv_sorts", csv_sorts, "text"_a, "bounds"_a, "marks"_a, "is_text"_a,
        "For each column as int64: its sorts, cells with digits, and words. None if ragged.");
  m.def("csv_cells", csv_cells, "text"_a, "bounds"_a, "marks"_a, "width"_a,
        "Each column's count of nulls, and its buffers as Arrow's large strings. Empty if ragged.");
  m.def("parse_numbers", numbers_in, "valid"_a, "offsets"_a, "data"_a, "count"_a, "dtype"_a,
        "A column of JSON text as numbers, or None unless they all fit the dtype exactly.");
  m.def("print_csv",
        converter(construct<CsvPrinter, NodePtr, std::string, bool>, Form::VALUES, Form::BYTES),
        "type"_a, "delimiter"_a, "guard"_a,
        "With `guard`, text that a spreadsheet would run is quoted behind an apostrophe.");
  m.def("print_text_line", converter(stateless<print_text_line>, Form::VALUES, Form::BYTES));
}

}  // namespace dscli
