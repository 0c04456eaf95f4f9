// Protobuf's packed varints, to int64s.
#pragma once

#include <array>

#include "rows/base.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace dscli {

// Turns a word into the number whose bytes start it, of which it has at most four.
template <class Word> DSCLI_INLINE void unpack_varint(Word& word) {
  const Word last_bytes = ~word & 0x80808080;
  word &= (last_bytes ^ (last_bytes - 1)) & 0x7F7F7F7F;
  word -= (word & 0x7F007F00) >> 1;
  word = (word & 0xFFFF) | (word >> 16) << 14;
}

#ifdef __x86_64__
inline const bool HAS_AVX2 = (__builtin_cpu_init(), __builtin_cpu_supports("avx2"));

// Takes the numbers that start in each eight bytes side by side. It stops near the `end`, or before
// a number of more than four bytes.
__attribute__((target("avx2"))) DSCLI_SHARED void decode_short_varints(const u8*& from,
                                                                       const u8* end, u8*& out) {
  // For the bits of the bytes that start a number, the positions of each one's four bytes.
  alignas(32) static constexpr auto WORDS = [] {
    std::array<std::array<u32, 8>, 256> words{};
    for (u32 starts = 0; starts < 256; ++starts)
      for (u32 at = 0, count = 0; at < 8; ++at)
        if (starts >> at & 1) words[starts][count++] = at * 0x01010101 + 0x03020100;
    return words;
  }();
  const u8* at = from;
  u8* to = out;
  u32 is_start = 1;
  for (; end - at >= 16; at += 8) {
    const __m128i bytes = load<__m128i>(at);
    const u32 continuing = _mm_movemask_epi8(bytes), pairs = continuing & continuing >> 1;
    if (u8(pairs & pairs >> 2)) break;
    const u32 starts = u8(~continuing << 1 | is_start);
    const __m256i positions = _mm256_load_si256(reinterpret_cast<const __m256i*>(&WORDS[starts]));
    using Words = u32 __attribute__((vector_size(32)));
    auto words = Words(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes), positions));
    unpack_varint(words);
    __m256i* const numbers = reinterpret_cast<__m256i*>(to);
    _mm256_storeu_si256(numbers, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(__m256i(words))));
    _mm256_storeu_si256(numbers + 1,
                        _mm256_cvtepu32_epi64(_mm256_extracti128_si256(__m256i(words), 1)));
    to += 8 * __builtin_popcount(starts);
    is_start = ~continuing >> 7 & 1;
  }
  while (!is_start) is_start = *at++ < 0x80;
  from = at, out = to;
}
#endif

// For at least one byte. Gives the end of what it wrote, or null if a number is cut short or too
// long. It needs room for a number for each byte, and may look at the bytes from `readable` on.
DSCLI_INLINE u8* decode_varints(const u8* readable, const u8* at, const u8* end, u8* to) {
  if (end[-1] >= 0x80) return nullptr;
#ifdef __x86_64__
  if (end - at >= 32 && HAS_AVX2) decode_short_varints(at, end, to);
#endif
  for (const bool has_word = end - readable >= 4; at < end; to += 8) {
    const u8* from = has_word ? std::min(at, end - 4) : nullptr;
    u32 word = has_word ? load<u32>(from) >> 8 * (at - from) : ~0u;
    if (const u32 last_bytes = ~word & 0x80808080) {
      unpack_varint(word);
      store<u64>(to, word);
      at += (__builtin_ctz(last_bytes) + 1) / 8;
      continue;
    }
    u64 number = 0;
    for (int shift = 0; shift == 0 || at[-1] >= 0x80; shift += 7) {
      if (shift == 70) return nullptr;
      number |= u64(*at++ & 0x7F) << shift;
    }
    store(to, number);
  }
  return to;
}

}  // namespace dscli
