// How CSV text is laid out, and where a row and a cell of it end.
#pragma once

#include "rows/base.hpp"

namespace dscli {

struct CsvDialect {
  char delimiter;
  int quote;             // -1 for none
  bool trims = false;    // spaces around a cell that is not quoted are padding
  bool strict = false;   // a quote may not stand within a cell that is not quoted
  bool cr_ends = true;   // a CR ends a line by itself
  bool bare_na = false;  // NA without quotes is an empty cell

  bool is_quote(char letter) const { return u8(letter) == quote; }
  // At a cell's start, moves past what is no part of it.
  DSCLI_INLINE void pass_padding(const char*& at, const char* end) const {
    while (trims && at < end && *at == ' ') ++at;
    if (bare_na && end - at >= 2 && at[0] == 'N' && at[1] == 'A')
      at += 2 * (end - at == 2 || at[2] == delimiter);
  }
};

// `bounds` are of `find_csv_rows`, which has checked the quotes.
inline size_t count_rows(Text bounds) { return std::max<size_t>(1, bounds.size() / 8) - 1; }

// Without its line end.
DSCLI_INLINE Text csv_row(Text text, Text bounds, size_t row) {
  const u64 start = load<u64>(&bounds[8 * row]);
  u64 stop = load<u64>(&bounds[8 * row + 8]);
  require(start < stop && stop <= text.size(), "the bounds overrun the text");
  stop -= text[stop - 1] == '\n';
  while (stop > start && text[stop - 1] == '\r') --stop;
  return Text(text.data() + start, stop - start);
}

DSCLI_INLINE void pass_cell(const char*& at, const char* end, const CsvDialect& dialect) {
  auto pass_to = [&](char mark) {
    const void* found = std::memchr(at, mark, end - at);
    at = found ? static_cast<const char*>(found) : end;
  };
  while (at < end && dialect.is_quote(*at)) {  // a doubled quote closes and opens
    ++at, pass_to(char(dialect.quote));
    at += at < end;
  }
  if (at < end && *at != dialect.delimiter) pass_to(dialect.delimiter);
}

// The first row that has not `width` cells, and how many it has.
inline std::pair<size_t, size_t> find_ragged(Text text, Text bounds, const CsvDialect& dialect,
                                             size_t width) {
  for (size_t row = 0; row < count_rows(bounds); ++row) {
    const Text cells = csv_row(text, bounds, row);
    const char *at = cells.data(), *const end = at + cells.size();
    size_t count = 1;
    for (;; ++at, ++count) {
      dialect.pass_padding(at, end), pass_cell(at, end, dialect);
      if (at == end) break;
    }
    if (count != width) return {row, count};
  }
  return {count_rows(bounds), width};
}

}  // namespace dscli
