// Tells what sorts of cell a block of CSV holds, without splitting it.
#pragma once

#include "text/dialect.hpp"

namespace dscli {

// `Glance` in formats/csv/findings.py has the same bits.
enum CellSort : i64 {
  EMPTY_CELL = 1 << 0,
  WHOLE_CELL = 1 << 1,
  POINT_CELL = 1 << 2,
  THREE_CELL = 1 << 3,  // 1.500, whose point may group thousands
  NULL_WORD_CELL = 1 << 4,
  WORD_CELL = 1 << 5,  // it has no digit
  OTHER_CELL = 1 << 6,
  BARE_NUMBER = 1 << 7,
  QUOTED_NUMBER = 1 << 8,
  PADDED_NUMBER = 1 << 9,  // 1.50
  DECIMALS = 1 << 10,      // shifted by how many a number has
};

struct ColumnSorts {
  i64 sorts = 0, with_digits = 0, words = 0;
};

// Moves past a number as JSON spells it, and as programs print it. Returns its sorts, or 0.
DSCLI_INLINE i64 pass_number(const char*& at, const char* end) {
  auto digits = [&] {
    const char* first = at;
    while (at < end && u8(*at - '0') < 10) ++at;
    return at - first;
  };
  const char* first = at += *at == '-';
  const auto count = digits();
  if (!count || count > 18 || (count > 1 && *first == '0')) return 0;
  i64 sorts = WHOLE_CELL | DECIMALS;
  if (at < end && *at == '.') {
    const auto decimals = (++at, digits());
    if (!decimals) return 0;
    sorts = decimals == 3 && count <= 3 && *first != '0' ? THREE_CELL : POINT_CELL;
    sorts |= DECIMALS << std::min<ptrdiff_t>(decimals, 20);
    sorts |= decimals > 1 && at[-1] == '0' ? PADDED_NUMBER : 0;
  }
  if (end - at < 3 || (*at | 32) != 'e' || (at[1] != '-' && at[1] != '+')) return sorts;
  const auto power = (at += 2, digits());
  return power < 1 || power > 2 ? 0 : sorts & WHOLE_CELL ? WHOLE_CELL : POINT_CELL;
}

inline bool is_null_word(Text cell) {
  if (cell.size() > 4) return false;
  char lower[4];
  for (size_t at = 0; at < cell.size(); ++at) lower[at] = cell[at] + 32 * (u8(cell[at] - 'A') < 26);
  const Text word(lower, cell.size());
  return word == "na" || word == "n/a" || word == "#n/a" || word == "null" || word == "none";
}

inline void add_cell(Text cell, const CsvDialect& dialect, ColumnSorts& column) {
  const bool is_quoted = dialect.is_quote(cell[0]) && cell.size() > 1;
  if (is_quoted) cell = cell.substr(1, cell.size() - 2);
  else if (dialect.trims) cell = cell.substr(0, cell.find_last_not_of(' ') + 1);
  const char *at = cell.data(), *const end = at + cell.size();
  if (std::any_of(at, end, [](char letter) { return u8(letter - '0') < 10; })) {
    const i64 sorts = pass_number(at, end);
    ++column.with_digits;
    column.sorts |=
        sorts && at == end ? sorts | (is_quoted ? QUOTED_NUMBER : BARE_NUMBER) : OTHER_CELL;
  } else if (is_null_word(cell)) {
    column.sorts |= NULL_WORD_CELL;
  } else {
    column.sorts |= WORD_CELL, column.words += !cell.empty();
  }
}

// Of a column that `is_text`, only empty cells are noted. False if a row is ragged.
inline bool glance_at_csv(Text text, Text bounds, const CsvDialect dialect, Text is_text,
                          std::vector<ColumnSorts>& columns) {
  columns.assign(is_text.size(), {});
  const Text of_numbers = "+-.0123456789eE";
  const bool is_usual = of_numbers.find(dialect.delimiter) == Text::npos &&
                        of_numbers.find(char(dialect.quote)) == Text::npos;
  for (size_t row = 0; row < count_rows(bounds); ++row) {
    const Text cells = csv_row(text, bounds, row);
    const char *at = cells.data(), *const end = at + cells.size();
    for (size_t position = 0; position < is_text.size(); ++position) {
      if (position && at++ == end) return false;
      ColumnSorts& column = columns[position];
      dialect.pass_padding(at, end);
      const char* const start = at;
      if (at == end || *at == dialect.delimiter) {
        column.sorts |= EMPTY_CELL;
      } else if (is_text[position]) {
        pass_cell(at, end, dialect);
      } else if (const i64 sorts = pass_number(at, end);
                 sorts && is_usual && (at == end || *at == dialect.delimiter)) {
        column.sorts |= sorts | BARE_NUMBER, ++column.with_digits;
      } else {
        pass_cell(at = start, end, dialect);
        add_cell(Text(start, at - start), dialect, column);
      }
    }
    if (at != end) return false;
  }
  return true;
}

}  // namespace dscli
