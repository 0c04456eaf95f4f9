// Reading, comparing and printing numbers exactly.
#pragma once

#include <array>
#include <charconv>
#include <cmath>

#include "value/floats.hpp"
#include "value/value.hpp"

namespace dscli {

using Wide = __int128;  // holds every int64 and every uint64

inline double half_to_double(u16 bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  if (exponent == 31) {
    const u64 wide = u64(bits >> 15) << 63 | 0x7FFULL << 52 | u64(fraction) << 42;
    return load<double>(&wide);
  }
  const double size =
      exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
  return bits >> 15 ? -size : size;
}

// NaNs keep their payload in both directions, so that float16 survives a float list bit for bit.
inline float half_to_float(u16 bits) {
  if ((bits & 0x7C00) != 0x7C00) return float(half_to_double(bits));
  const u32 wide = u32(bits >> 15) << 31 | 0xFFu << 23 | u32(bits & 1023) << 13;
  return load<float>(&wide);
}

inline u16 double_to_half(double number) {
  const u16 sign = std::signbit(number) ? 0x8000 : 0;
  const double size = std::fabs(number);
  if (std::isnan(number)) return sign | 0x7E00;
  if (size >= 65520) return sign | 0x7C00;
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  return sign | u16(((exponent + 14) << 10) + int(std::nearbyint(std::ldexp(size, 10 - exponent))));
}

inline u16 float_bits_to_half(u32 bits) {
  const u16 payload = bits >> 13 & 1023;
  if ((bits & 0x7F800000) == 0x7F800000 && payload) return (bits >> 16 & 0x8000) | 0x7C00 | payload;
  return double_to_half(load<float>(&bits));
}

// A bfloat16 is the upper half of a float32.
inline float bfloat_to_float(u16 bits) {
  const u32 wide = u32(bits) << 16;
  return load<float>(&wide);
}

inline u16 float_bits_to_bfloat(u32 bits) {
  if (std::isnan(load<float>(&bits))) return bits >> 16 | (bits >> 16 & 127 ? 0 : 64);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline u16 double_to_bfloat(double number) {
  const float narrow = float(number);
  u32 bits = load<u32>(&narrow);
  // The first rounding must not make a tie for the second.
  if ((bits & 0xFFFF) == 0x8000 && narrow != number)
    bits += std::fabs(number) > std::fabs(narrow) ? 1 : -1;
  return float_bits_to_bfloat(bits);
}

DSCLI_INLINE Wide integer_at(Tag tag, const u8* at) {
  switch (tag) {
    case I64: return load<i64>(at);
    case I32: return load<int32_t>(at);
    case I16: return load<int16_t>(at);
    case I8: return load<int8_t>(at);
    case U64: return load<u64>(at);
    case U32: return load<u32>(at);
    case U16: return load<u16>(at);
    case BOOL: return *at != 0;
    default: return *at;
  }
}

DSCLI_INLINE Wide as_integer(const Value& value) { return integer_at(value.tag, value.data); }

// Of a real number or a bool.
DSCLI_INLINE double as_double(const Value& value) {
  switch (value.tag) {
    case F32: return load<float>(value.data);
    case F64:
    case NUMBER: return load<double>(value.data);
    case F16: return half_to_double(load<u16>(value.data));
    case BF16: return bfloat_to_float(load<u16>(value.data));
    case F128: return double(load_float128(value.data));
    case U64: return double(load<u64>(value.data));
    default: return double(i64(as_integer(value)));
  }
}

DSCLI_INLINE bool fits_integer(Wide number, Tag tag) {
  const int bits = 8 * WIDTH[tag];
  if (tag >= U8) return number >= 0 && number < Wide(1) << bits;
  return number >= -(Wide(1) << (bits - 1)) && number < Wide(1) << (bits - 1);
}

DSCLI_INLINE bool fits_double(Wide number) {
  if (number < Wide(1) << 53 && number > -(Wide(1) << 53)) return true;
  return double(number) < 0x1p127 && Wide(double(number)) == number;  // it may round up past Wide
}

constexpr double POWERS_OF_TEN[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

// digits * 10^exponent, correctly rounded when digits < 2^53 and |exponent| <= 22.
DSCLI_INLINE double scale_exactly(double digits, int exponent) {
  return exponent < 0 ? digits / POWERS_OF_TEN[-exponent] : digits * POWERS_OF_TEN[exponent];
}

// The shortest decimal that restores a float at its own width: digits * 10^exponent.
struct Decimal {
  u64 digits;
  int exponent;
};

inline Decimal decimal_from_scientific(const char* at, const char* end) {
  Decimal decimal{0, 1};
  for (; *at != 'e'; ++at) {
    if (*at == '.') continue;
    decimal.digits = decimal.digits * 10 + (*at - '0');
    --decimal.exponent;
  }
  int exponent = 0;
  std::from_chars(at + (at[1] == '+' ? 2 : 1), end, exponent);
  decimal.exponent += exponent;
  return decimal;
}

template <class Float> Decimal shortest_by_library(Float size) {
  char text[32];
  return decimal_from_scientific(
      text, std::to_chars(text, text + 32, size, std::chars_format::scientific).ptr);
}

// Each takes a finite number above zero.
// No two decimals of up to 15 digits give the same float64, so one that restores it is the
// shortest.
inline Decimal shortest(double size) {
  const int scale = 14 - ((int(load<u64>(&size) >> 52) - 1022) * 1233 >> 12);
  if (scale < 0 || scale > 22) return shortest_by_library(size);
  Decimal decimal{u64(i64(size * POWERS_OF_TEN[scale] + 0.5)), -scale};
  if (decimal.digits >= u64(1e15) || scale_exactly(double(i64(decimal.digits)), -scale) != size)
    return shortest_by_library(size);
  auto strip = [&](u64 power, int zeros) __attribute__((always_inline)) {
    if (decimal.digits % power == 0) decimal = {decimal.digits / power, decimal.exponent + zeros};
  };
  strip(100000000, 8), strip(10000, 4), strip(100, 2), strip(10, 1);
  return decimal;
}

// Rounded at most twice, within the range of float32.
constexpr double ten_to(int power) {
  return power < 0    ? 1 / ten_to(-power)
         : power > 22 ? 1e22 * ten_to(power - 22)
                      : POWERS_OF_TEN[power];
}

// For each float32 exponent, the power of ten that brings the gap between floats into [1, 10).
struct GapScale {
  double factor, half_gap;
  int exponent;
};

constexpr auto GAP_SCALES = [] {
  std::array<GapScale, 256> scales{};
  double gap = 0x1p-149;
  int exponent = -45;
  for (int biased = 1; biased < 255; ++biased, gap *= 2) {
    exponent += gap * ten_to(-exponent) >= 10;
    scales[biased] = {ten_to(-exponent), gap * ten_to(-exponent) / 2, exponent};
  }
  return scales;
}();

// Once scaled, the nearest integer always restores the float, and at most one multiple of ten does.
// float64 arithmetic tells which, but for near ties and the uneven gaps at powers of two.
DSCLI_INLINE Decimal shortest(float size) {
  constexpr double ERROR = 1e-6;
  const u32 bits = load<u32>(&size);
  const GapScale& scale = GAP_SCALES[bits >> 23];
  const double scaled = size * scale.factor;
  const u32 nearest = u32(scaled + 0.5), tens = u32(scaled * 0.1 + 0.5);
  const double margin = scale.half_gap - std::fabs(scaled - 10.0 * tens);
  if (bits < 1 << 23 || !(bits << 9) || std::fabs(margin) < ERROR ||
      std::fabs(scaled - nearest) > 0.5 - ERROR)
    return shortest_by_library(size);
  const u32 shorter = margin > 0;  // unpredictable, so it must not be a branch
  u32 digits = nearest + ((tens - nearest) & -shorter);
  int exponent = scale.exponent + int(shorter);
  for (; digits % 10 == 0; digits /= 10) ++exponent;
  return {digits, exponent};
}

DSCLI_COLD inline double parse_decimal(Decimal decimal) {
  return parse_double(concat({decimal.digits, "e", decimal.exponent})).number;
}

DSCLI_INLINE double decimal_to_double(Decimal decimal) {
  const bool is_exact = decimal.digits < 1ULL << 53 && std::abs(decimal.exponent) <= 22;
  return is_exact ? scale_exactly(double(i64(decimal.digits)), decimal.exponent)
                  : parse_decimal(decimal);
}

template <u16 NARROW(double)> Decimal shortest_of_16_bits(double size) {
  const u16 bits = NARROW(size);
  for (int precision = 0;; ++precision) {
    char text[32];
    char* end = std::to_chars(text, text + 32, size, std::chars_format::scientific, precision).ptr;
    Decimal decimal = decimal_from_scientific(text, end);
    // Above a power of two the gap is wider, so the next decimal up may fit if the nearest fails.
    for (int step = 0; step < 2; ++step, ++decimal.digits)
      if (NARROW(decimal_to_double(decimal)) == bits) return decimal;
  }
}

inline Decimal shortest_half(double size) { return shortest_of_16_bits<double_to_half>(size); }
inline Decimal shortest_bfloat(double size) { return shortest_of_16_bits<double_to_bfloat>(size); }

// The float64 that a real number's printed form reads back as: 0.1 for float32 0.1.
inline double as_printed(const Value& value) {
  const double number = as_double(value);
  if ((value.tag != F32 && value.tag != F16 && value.tag != BF16) || number == 0 ||
      !std::isfinite(number))
    return number;
  const double size = std::fabs(number);
  const Decimal decimal = value.tag == F32   ? shortest(float(size))
                          : value.tag == F16 ? shortest_half(size)
                                             : shortest_bfloat(size);
  return std::copysign(decimal_to_double(decimal), number);
}

// Whether a number prints back from a float32 with the same value, or is a small one written out in
// full, as a model's outputs are. A large one would print with other digits: 2^32 as 4294967300.
DSCLI_INLINE bool fits_float32(double number) {
  const double size = std::fabs(number);
  const float narrow = float(size);
  if ((double(narrow) == size && size < 65536) || !std::isfinite(size)) return true;
  return narrow != 0 && !std::isinf(narrow) && decimal_to_double(shortest(narrow)) == size;
}

DSCLI_INLINE int count_digits(u64 number) {
  static constexpr auto LIMITS = [] {
    std::array<u64, 20> limits{};
    for (int power = 1; power < 20; ++power) limits[power] = u64(POWERS_OF_TEN[power]);
    return limits;
  }();
  const int guess = (64 - __builtin_clzll(number | 1)) * 1233 >> 12;
  return guess + (number >= LIMITS[guess]);
}

// The eight digits of a number below 10^8, one per byte, computed in parallel lanes.
DSCLI_INLINE u64 eight_digits(u32 number) {
  const u64 fours = u64(number / 10000) | u64(number % 10000) << 32;
  const u64 hundreds = (fours * 10486 >> 20) & 0x0000007F0000007FULL;
  const u64 twos = hundreds | (fours - 100 * hundreds) << 16;
  const u64 tens = (twos * 103 >> 10) & 0x000F000F000F000FULL;
  return (tens | (twos - 10 * tens) << 8) + 0x3030303030303030ULL;
}

constexpr size_t NUMBER_ROOM = 48;  // the printers below may scribble past what they return

DSCLI_INLINE u8* print_digits(u8* to, u64 number, int count) {
  if (count <= 9) {  // all of float32's, without a branch on their count
    *to = u8('0' + u32(number) / 100000000);
    store(to + (count == 9),
          eight_digits(u32(number) % 100000000) >> 8 * (8 - count + (count == 9)));
  } else if (count <= 16) {
    store(to, eight_digits(u32(number / 100000000)) >> 8 * (16 - count));
    store(to + count - 8, eight_digits(u32(number % 100000000)));
  } else {
    std::to_chars(reinterpret_cast<char*>(to), reinterpret_cast<char*>(to) + count, number);
  }
  return to + count;
}

DSCLI_INLINE u8* print_integer(u8* to, Wide number) {
  if (number < 0) *to++ = '-';
  const u64 size = u64(number < 0 ? -number : number);
  if (size < 100000000) {
    const u64 digits = eight_digits(u32(size));
    const int zeros = __builtin_ctzll((digits ^ 0x3030303030303030ULL) | 1ULL << 56) / 8;
    store(to, digits >> 8 * zeros);
    return to + 8 - zeros;
  }
  return print_digits(to, size, count_digits(size));
}

// Lays the digits out as Python's repr does.
DSCLI_INLINE u8* print_decimal(u8* to, Decimal decimal) {
  const int count = count_digits(decimal.digits), point = count + decimal.exponent;
  if (point <= 0 && point > -4) {
    std::memcpy(to, "0.000000", 8);
    return print_digits(to + 2 - point, decimal.digits, count);
  }
  if (point >= count && point <= 16) {
    std::memset(print_digits(to, decimal.digits, count), '0', 18);
    to[point] = '.';
    return to + point + 2;
  }
  const bool scientific = point <= 0 || point > 16;
  const int whole = scientific ? 1 : point;
  u8* end = print_digits(to + 1, decimal.digits, count);
  for (int i = 0; i < whole; ++i) to[i] = to[i + 1];
  to[whole] = '.';
  if (!scientific) return end;
  end -= count == 1;
  *end++ = 'e';
  *end++ = point > 0 ? '+' : '-';
  const int exponent = std::abs(point - 1);
  return print_digits(end, exponent, exponent < 100 ? 2 : 3);
}

template <class Float, class Shortest>
DSCLI_INLINE u8* print_float(u8* to, Float number, Shortest shortest_of) {
  auto word = [&](Text text) { return std::copy(text.begin(), text.end(), to); };
  if (std::isnan(number)) return word("NaN");
  *to = '-';
  to += std::signbit(number);
  if (std::isinf(number)) return word("Infinity");
  if (number == 0) return word("0.0");
  return print_decimal(to, shortest_of(std::fabs(number)));
}

DSCLI_INLINE u8* print_float32(u8* to, float number) {
  return print_float(to, number,
                     [](float size) __attribute__((always_inline)) { return shortest(size); });
}

// A float64 of up to 15 digits that needs no exponent, without a branch on its digits. Else null.
DSCLI_INLINE u8* print_short_float64(u8* to, double number) {
  constexpr u64 ZEROS = 0x3030303030303030ULL;
  const double size = std::fabs(number);
  if (!(size >= 1e-4 && size < 1e14)) return nullptr;
  const int scale = 14 - ((int(load<u64>(&size) >> 52) - 1022) * 1233 >> 12);
  const u64 digits = u64(i64(size * POWERS_OF_TEN[scale] + 0.5));
  if (digits >= u64(1e15) || double(i64(digits)) / POWERS_OF_TEN[scale] != size) return nullptr;
  const u64 high = eight_digits(u32(digits / 100000000)),
            low = eight_digits(u32(digits % 100000000));
  // Of sixteen digits, at most two lead as zeros.
  const int lead = __builtin_ctzll(high ^ ZEROS) / 8, whole = 16 - lead - scale;
  const int count =
      (low == ZEROS ? 8 : 16) - lead - __builtin_clzll((low == ZEROS ? high : low) ^ ZEROS) / 8;
  using Digits = unsigned __int128;
  const Digits text = (Digits(low) << 64 | high) >> 8 * lead;
  *to = '-';
  to += number < 0;
  if (whole <= 0) {
    std::memcpy(to, "0.000000", 8);
    store(to + 2 - whole, text);
    return to + 2 - whole + count;
  }
  store(to, text);
  to[whole] = '.';
  store(to + whole + 1, text >> 8 * whole | '0');
  return to + whole + 1 + std::max(1, count - whole);
}

inline u8* print_float64(u8* to, double number) {
  if (u8* end = print_short_float64(to, number)) return end;
  return print_float(to, number, [](double size) { return shortest(size); });
}

inline u8* print_float128(u8* to, long double number) {
  if (!std::isfinite(number) || number == std::trunc(float(number)))
    return print_float64(to, double(number));
  char* text = reinterpret_cast<char*>(to);
  const bool plain = std::fabs(number) >= 1e-4L && std::fabs(number) < 1e16L;
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  char* end = std::to_chars(text, text + NUMBER_ROOM - 2, number, format).ptr;
  if (plain && std::find(text, end, '.') == end) end = std::copy_n(".0", 2, end);
  return reinterpret_cast<u8*>(end);
}

// As loose as a float in JSON, so that it settles in the same way.
inline void write_loose_float(Buffer& out, double number) {
  u8 text[NUMBER_ROOM];
  write_fixed(out, NUMBER, number);
  out.push(fits_float32(number) ? FITS_FLOAT32 : 0);
  write_key(out, text_of(text, print_float64(text, number) - text));
}

// Every digit of a whole float64.
inline std::string whole_digits(double number) {
  char text[320];
  return {text, std::to_chars(text, text + sizeof text, number, std::chars_format::fixed, 0).ptr};
}

}  // namespace dscli
