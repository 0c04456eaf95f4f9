// Sixteen bytes, tested at once.
#pragma once

#include "rows/base.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace dscli {

// Signed, so that bytes past ASCII compare below zero.
using Block = signed char __attribute__((vector_size(16)));
constexpr ptrdiff_t BLOCK = sizeof(Block);

// A bit for each byte of which a comparison holds, the first byte's being the lowest.
template <class Comparison> DSCLI_INLINE u32 marks_of(Comparison holds) {
#ifdef __SSE2__
  return _mm_movemask_epi8(load<__m128i>(&holds));
#else
  auto gather = [](u64 word) { return u32((word & 0x8080808080808080) * 0x2040810204081 >> 56); };
  const u8* bytes = reinterpret_cast<const u8*>(&holds);
  return gather(load<u64>(bytes)) | gather(load<u64>(bytes + 8)) << 8;
#endif
}

// For at least 4 bytes, which are usually few.
DSCLI_INLINE bool same_bytes(const u8* a, const u8* b, size_t size) {
  auto same = [&](auto word) {
    using Word = decltype(word);
    const size_t last = size - sizeof word;
    return !((load<Word>(a) ^ load<Word>(b)) | (load<Word>(a + last) ^ load<Word>(b + last)));
  };
  return size < 8 ? same(u32()) : size <= 16 ? same(u64()) : !std::memcmp(a, b, size);
}

// As `Text::find`. It tests the part's first and last bytes together, so it seldom stops in vain.
inline size_t find_text(Text text, Text part, size_t at = 0) {
  if (part.size() < 2) return text.find(part, at);
  const size_t last = part.size() - 1;
  const signed char start = part[0], end = part[last];
  auto marks = [&](const char* from) {
    return marks_of((load<Block>(from) == start) & (load<Block>(from + last) == end));
  };
  for (; at + last + 2 * BLOCK <= text.size(); at += 2 * BLOCK)
    for (u32 left = marks(&text[at]) | marks(&text[at + BLOCK]) << BLOCK; left; left &= left - 1)
      if (const size_t found = at + __builtin_ctz(left);
          !std::memcmp(&text[found], part.data(), last))
        return found;
  return text.find(part, at);
}

}  // namespace dscli
