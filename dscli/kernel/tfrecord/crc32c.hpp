// CRC-32C, in hardware where the processor has it.
#pragma once

#include <array>

#include "rows/base.hpp"

#if defined(__x86_64__)
#include <nmmintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace dscli {

inline u32 crc32c_by_table(const u8* at, size_t size) {
  static constexpr auto TABLE = [] {
    std::array<u32, 256> table{};
    for (u32 byte = 0; byte < 256; ++byte) {
      u32 crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78 : 0);
      table[byte] = crc;
    }
    return table;
  }();
  u32 crc = ~0u;
  for (; size; --size) crc = TABLE[(crc ^ *at++) & 255] ^ (crc >> 8);
  return ~crc;
}

#if defined(__x86_64__)
__attribute__((target("sse4.2"))) inline u32 crc32c_in_hardware(const u8* at, size_t size) {
  u64 crc = ~0u;
  for (; size >= 8; size -= 8, at += 8) crc = _mm_crc32_u64(crc, load<u64>(at));
  if (size & 4) crc = _mm_crc32_u32(u32(crc), load<u32>(at));
  if (size & 2) crc = _mm_crc32_u16(u32(crc), load<u16>(at + (size & 4)));
  if (size & 1) crc = _mm_crc32_u8(u32(crc), at[size - 1]);
  return ~u32(crc);
}
inline const bool HAS_CRC_HARDWARE = (__builtin_cpu_init(), __builtin_cpu_supports("sse4.2"));
#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
// In assembly, since each compiler has its own way to enable the intrinsics for one function.
inline u32 crc32c_in_hardware(const u8* at, size_t size) {
  u32 crc = ~0u;
  for (; size >= 8; size -= 8, at += 8)
    asm volatile(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(load<u64>(at)));
  for (; size; --size)
    asm volatile(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(u32(*at++)));
  return ~crc;
}
#ifdef __APPLE__
constexpr bool HAS_CRC_HARDWARE = true;
#else
inline const bool HAS_CRC_HARDWARE = getauxval(AT_HWCAP) & HWCAP_CRC32;
#endif
#else
constexpr auto crc32c_in_hardware = crc32c_by_table;
constexpr bool HAS_CRC_HARDWARE = false;
#endif

DSCLI_INLINE u32 crc32c(const u8* at, size_t size) {
  return HAS_CRC_HARDWARE ? crc32c_in_hardware(at, size) : crc32c_by_table(at, size);
}

DSCLI_INLINE u32 masked_crc(const u8* at, size_t size) {
  const u32 crc = crc32c(at, size);
  return (crc >> 15 | crc << 17) + 0xA282EAD8u;
}

}  // namespace dscli
