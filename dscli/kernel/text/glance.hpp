// Tells what a block of CSV holds without splitting it, if its cells are all of the usual sorts.
#pragma once

#include "rows/base.hpp"

namespace dscli {

enum CellSort : u8 { EMPTY_CELL = 1, WHOLE_CELL = 2, POINT_CELL = 4 };

// Moves past a number as JSON spells it, with no exponent. Returns its sort, or 0 for anything
// else.
DSCLI_INLINE u8 pass_number(const char*& at, const char* end) {
  auto digits = [&] {
    const char* first = at;
    while (at < end && u8(*at - '0') < 10) ++at;
    return at - first;
  };
  const char* first = at += *at == '-';
  const auto count = digits();
  if (!count || count > 18 || (count > 1 && *first == '0')) return 0;
  if (at == end || *at != '.') return WHOLE_CELL;
  ++at;
  return digits() ? POINT_CELL : 0;
}

DSCLI_INLINE bool pass_text(const char*& at, const char* end, char delimiter, Text quote) {
  auto find = [&](char mark) { return static_cast<const char*>(std::memchr(at, mark, end - at)); };
  if (quote.empty() || *at != quote[0]) {
    const char* next = find(delimiter);
    return at = next ? next : end, true;
  }
  while (at < end && *at == quote[0]) {  // a doubled quote closes and opens
    ++at;
    if (!(at = find(quote[0]))) return false;
    ++at;
  }
  return true;
}

// `sorts` gains those of each column's cells. Columns that are not `is_text` must hold numbers.
// False if a row is ragged, may be blank, or has another sort of cell. `bounds` are of
// `find_csv_rows`.
inline bool glance_at_csv(Text text, Text bounds, char delimiter, Text quote, Text is_text,
                          std::string& sorts) {
  sorts.assign(is_text.size(), 0);
  for (; bounds.size() >= 16; bounds.remove_prefix(8)) {
    const u64 start = load<u64>(bounds.data()), stop = load<u64>(bounds.data() + 8);
    require(start < stop && stop <= text.size(), "the bounds overrun the text");
    const char *at = text.data() + start, *end = text.data() + stop;
    if (*at == delimiter || u8(*at) <= ' ') return false;
    end -= end[-1] == '\n';
    end -= end[-1] == '\r';
    for (size_t column = 0; column < is_text.size(); ++column) {
      if (column && (at == end || *at++ != delimiter)) return false;
      if (at == end || *at == delimiter) sorts[column] |= EMPTY_CELL;
      else if (is_text[column]) {
        if (!pass_text(at, end, delimiter, quote)) return false;
      } else if (const u8 sort = pass_number(at, end)) sorts[column] |= sort;
      else return false;
    }
    if (at != end) return false;
  }
  return true;
}

}  // namespace dscli
