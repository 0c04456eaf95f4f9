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

}  // namespace dscli
