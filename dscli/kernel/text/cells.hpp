// The cells of CSV: splitting rows into them, and reading them as numbers.
#pragma once

#include "json/parse.hpp"
#include "text/dialect.hpp"
#include "value/conform.hpp"

namespace dscli {

// Arrow's large strings. An empty cell without quotes is null.
struct TextColumn {
  Buffer valid, offsets, data;
  size_t nulls = 0;
};

// Copies up to the `mark` or the row's end, and stops there. Up to `limit` the text may be read.
DSCLI_INLINE void copy_until(char mark, const char*& at, const char* end, const char* limit,
                             Buffer& out) {
  for (; limit - at >= BLOCK; at += BLOCK) {
    const Block bytes = load<Block>(at);
    u8* const to = out.room(BLOCK);
    store(to, bytes);
    const u32 stops = marks_of(bytes == static_cast<signed char>(mark)) |
                      1u << std::min<ptrdiff_t>(end - at, BLOCK);
    const int count = __builtin_ctz(stops);
    out.advance_to(to + count);
    if (count < BLOCK) return void(at += count);
  }
  while (at < end && *at != mark) out.push(*at++);
}

// False if a row is ragged.
inline bool split_csv(Text text, Text bounds, const CsvDialect dialect,
                      std::vector<TextColumn>& columns) {
  const size_t count = count_rows(bounds);
  const char* const limit = text.data() + text.size();
  if (count * columns.size() > text.size()) return false;  // a delimiter or line end for each cell
  for (TextColumn& column : columns) {
    std::memset(column.valid.extend(count / 8 + 1), 0xFF, count / 8 + 1);
    store<i64>(column.offsets.extend(8 * count + 8), 0);
  }
  for (size_t row = 0; row < count; ++row) {
    const Text cells = csv_row(text, bounds, row);
    const char *at = cells.data(), *const end = at + cells.size();
    if (row == 64)  // the first rows tell how much room the others need
      for (TextColumn& column : columns)
        column.data.room(column.data.size() * 1.1 * (limit - at) / (at - text.data()));
    bool has_cell = true;
    for (TextColumn& column : columns) {
      if (!has_cell) return false;
      Buffer& data = column.data;
      dialect.pass_padding(at, end);
      if (at == end || *at == dialect.delimiter) {
        column.valid.data()[row / 8] ^= 1 << row % 8, ++column.nulls;
      } else if (!dialect.is_quote(*at)) {
        copy_until(dialect.delimiter, at, end, limit, data);
        while (dialect.trims && data.text().back() == ' ') data.truncate(data.size() - 1);
      } else {
        for (;; data.push(dialect.quote)) {  // a doubled quote closes and opens
          copy_until(char(dialect.quote), ++at, end, limit, data);
          if (at == end) return false;
          if (++at == end || !dialect.is_quote(*at)) break;
        }
      }
      store<i64>(column.offsets.data() + 8 * row + 8, data.size());
      if ((has_cell = at < end) && *at++ != dialect.delimiter) return false;
    }
    if (has_cell) return false;
  }
  return true;
}

// An int64 or a float64 of up to 15 digits and no exponent, as parsing and conforming it would
// give.
DSCLI_INLINE bool parse_short_number(const u8* at, const u8* end, Tag dtype, u8* to) {
  if (end - at > 16 || at == end || (dtype != I64 && dtype != F64)) return false;
  const bool negative = *at == '-';
  const u8 *const first = at += negative, *point = end;
  i64 digits = 0;
  for (; at < end; ++at)
    if (is_digit(*at)) digits = 10 * digits + (*at - '0');
    else if (*at == '.' && point == end) point = at;
    else return false;
  if (point == first || point == end - 1 || (*first == '0' && point > first + 1)) return false;
  if (point == end) {
    const i64 whole = negative ? -digits : digits;
    if (dtype == I64) return store(to, whole), true;
    return store(to, double(whole)), end - first <= 15;
  }
  const double size = scale_exactly(double(digits), int(point + 1 - end));
  return store(to, negative ? -size : size), dtype == F64;
}

// The numbers that parsing each cell as JSON and conforming it exactly would give, with zeros for
// nulls. False wherever those would fail.
inline bool parse_numbers(Text valid, Text offsets, Text data, size_t count, Tag dtype,
                          Buffer& out) {
  require(is_fixed(dtype) && offsets.size() / 8 > count && (valid.empty() || valid.size() >= count),
          "the cells overrun their buffer");
  const size_t width = WIDTH[dtype];
  JsonParser<true> parser;
  Buffer value;
  u8* to = out.extend(count * width);
  for (size_t at = 0; at < count; ++at, to += width) {
    const u64 start = load<u64>(&offsets[8 * at]), stop = load<u64>(&offsets[8 * at + 8]);
    require(start <= stop && stop <= data.size(), "the offsets overrun the buffer");
    if (!valid.empty() && !valid[at]) {
      std::memset(to, 0, width);
      continue;
    }
    if (parse_short_number(bytes_of(data) + start, bytes_of(data) + stop, dtype, to)) continue;
    try {
      value.clear();
      const u8* const end = bytes_of(data) + stop;
      if (parser.parse(bytes_of(data) + start, end, &value) != end) return false;
      if (!convert_fixed(value_at(value.data()), dtype, EXACT, to)) return false;
    } catch (const JsonError&) {
      return false;
    } catch (const Fault&) {
      return false;
    }
  }
  return true;
}

}  // namespace dscli
