// Floats where machines and their C++ libraries differ.
#pragma once

#include <limits>

#include "rows/base.hpp"

namespace dscli {

struct ParsedDouble {
  double number;
  bool is_number;        // all of the text was read
  bool is_out_of_range;  // so the number is zero or infinite, though the text is not
};

// The nearest float64, in any locale. It takes what `std::from_chars` does.
ParsedDouble parse_double(Text text);

// NumPy's float128 is C's long double: 80 bits on x86-64, another layout on Linux aarch64, and a
// float64 on Apple's processors. No file says which it holds, and libc++ prints none in full.
#ifdef __GLIBCXX__
constexpr bool HAS_FLOAT128 = std::numeric_limits<long double>::digits == 64;
#else
constexpr bool HAS_FLOAT128 = false;
#endif

DSCLI_INLINE void require_float128() {
  if (!HAS_FLOAT128)
    fail(CONFLICT,
         "the bytes of a float128 mean another number on each kind of machine, and dscli knows "
         "those of Linux x86-64; use float64, cast on the machine that made the data");
}

DSCLI_INLINE long double load_float128(const u8* at) {
  require_float128();
  return load<long double>(at);
}

DSCLI_INLINE void store_float128(u8* to, long double number) {
  require_float128();
  std::memset(to, 0, 16);
  std::memcpy(to, &number, std::min<size_t>(10, sizeof number));  // the rest is padding
}

}  // namespace dscli
