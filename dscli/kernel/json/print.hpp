// Packed values to compact JSON.
#pragma once

#include "value/numbers.hpp"

namespace dscli {

// Marks the bytes of `word` that are a quote, a backslash, a control character or not ASCII.
// Only the lowest mark is certain.
DSCLI_INLINE u64 special_bytes(u64 word) {
  constexpr u64 ONES = 0x0101010101010101ULL;
  return (((word ^ ONES * '"') - ONES) | ((word ^ ONES * '\\') - ONES) | (word - ONES * 0x20) |
          word) &
         ONES * 0x80;
}

DSCLI_INLINE const u8* skip_plain_text(const u8* at, const u8* end) {
  for (; end - at >= 8; at += 8)
    if (const u64 marks = special_bytes(load<u64>(at))) return at + (__builtin_ctzll(marks) >> 3);
  while (at < end && *at >= 0x20 && *at < 0x80 && *at != '"' && *at != '\\') ++at;
  return at;
}

// Items are each followed by a comma, and the last comma becomes the bracket.
DSCLI_INLINE void end_items(Buffer& out, bool any, char bracket) {
  out.truncate(out.size() - any);
  out.push(bracket);
}

void print_value(Buffer& out, const Value& value);
// A number's bytes, or text.
void print_scalar(Buffer& out, Tag tag, Text bytes);

// A short form of a value, for messages.
std::string describe(const Value& value);

inline void print_json(const Row& row, Buffer& out) { print_value(out, value_at(row.data)); }

inline void print_json_line(const Row& row, Buffer& out) {
  print_json(row, out);
  out.push('\n');
}

inline void end_line(const Row& row, Buffer& out) {
  out.append(row.text());
  out.push('\n');
}

}  // namespace dscli
