// UTF-8 and base64.
#pragma once

#include <array>

#include "rows/base.hpp"

namespace dscli {

constexpr int UTF8_INVALID = 0, UTF8_CUT = -1;

// The length of the multi-byte character at `at`.
inline int utf8_length(const u8* at, const u8* end) {
  const u8 lead = at[0];
  if (lead < 0xC2 || lead > 0xF4) return UTF8_INVALID;
  const int length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  u8 low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  u8 high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (int i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    if (at + i == end) return UTF8_CUT;
    if (at[i] < low || at[i] > high) return UTF8_INVALID;
  }
  return length;
}

// Up to 16 bytes folded into one word by OR, without a loop.
DSCLI_INLINE u64 any_bits(const u8* at, size_t size) {
  if (size >= 8) return load<u64>(at) | load<u64>(at + size - 8);
  if (size >= 4) return load<u32>(at) | load<u32>(at + size - 4);
  return size ? at[0] | at[size / 2] | at[size - 1] : 0;
}

DSCLI_SHARED bool is_utf8(const u8* at, const u8* end) {
  while (at < end) {
    if (end - at >= 8 && !(load<u64>(at) & 0x8080808080808080ULL)) {
      at += 8;
    } else if (*at < 0x80) {
      ++at;
    } else {
      const int length = utf8_length(at, end);
      if (length <= 0) return false;
      at += length;
    }
  }
  return true;
}

DSCLI_INLINE bool is_utf8(Text text) {
  const u8* at = bytes_of(text);
  return (text.size() <= 16 && !(any_bits(at, text.size()) & 0x8080808080808080ULL)) ||
         is_utf8(at, at + text.size());
}

inline void append_utf8(Buffer& out, u32 point) {
  if (point < 0x80) return out.push(point);
  const int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  out.push(u8(0xFF80 >> more) | (point >> 6 * more));
  for (int i = more - 1; i >= 0; --i) out.push(0x80 | ((point >> 6 * i) & 0x3F));
}

// Reads one character of valid UTF-8.
inline u32 next_code_point(const u8*& at) {
  const u8 lead = *at++;
  if (lead < 0x80) return lead;
  const int more = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  u32 point = lead & (0x3F >> more);
  for (int i = 0; i < more; ++i) point = point << 6 | (*at++ & 0x3F);
  return point;
}

inline size_t count_code_points(Text text) {
  size_t count = 0;
  for (char byte : text) count += (byte & 0xC0) != 0x80;
  return count;
}

constexpr Text BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline void append_base64(Buffer& out, Text bytes) {
  const u8* from = bytes_of(bytes);
  u8* to = out.extend((bytes.size() + 2) / 3 * 4);
  for (size_t left = bytes.size(); left; left -= std::min<size_t>(left, 3), from += 3) {
    const u32 group = from[0] << 16 | (left > 1 ? from[1] << 8 : 0) | (left > 2 ? from[2] : 0);
    *to++ = BASE64[group >> 18];
    *to++ = BASE64[group >> 12 & 63];
    *to++ = left > 1 ? BASE64[group >> 6 & 63] : '=';
    *to++ = left > 2 ? BASE64[group & 63] : '=';
  }
}

// Accepts only what `append_base64` would write, so that decoding loses nothing.
inline bool decode_base64(Text text, Buffer& out) {
  static constexpr auto digits = [] {
    std::array<int8_t, 256> table{};
    for (int8_t& digit : table) digit = -1;
    for (int i = 0; i < 64; ++i) table[u8(BASE64[i])] = i;
    return table;
  }();
  if (text.size() % 4) return false;
  for (int i = 0; i < 2 && !text.empty() && text.back() == '='; ++i) text.remove_suffix(1);
  u8* to = out.room(text.size() + 1);
  u32 bits = 0;
  int held = 0;
  for (char letter : text) {
    const int digit = digits[u8(letter)];
    if (digit < 0) return false;
    bits = bits << 6 | digit;
    if ((held += 6) >= 8) *to++ = u8(bits >> (held -= 8));
  }
  out.advance_to(to);
  return !(bits & ((1u << held) - 1));
}

}  // namespace dscli
