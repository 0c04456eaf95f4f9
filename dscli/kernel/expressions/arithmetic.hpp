// Python's arithmetic on numbers. Integers are exact up to 127 bits, and an error beyond.
#pragma once

#include "value/numbers.hpp"

namespace dscli {

// What Python would raise. The evaluator adds the part of the expression and the field.
struct Refusal {
  std::string cause;
};

[[noreturn]] DSCLI_COLD inline void refuse(Phrases cause) { throw Refusal{concat(cause)}; }
[[noreturn]] DSCLI_COLD inline void refuse(const char* cause) { refuse(Phrases{cause}); }

using Magnitude = unsigned __int128;
constexpr Wide LARGEST_INTEGER = Wide(~Magnitude(0) >> 1);

struct Number {
  bool whole;
  Wide integer;
  double real;

  static Number of(Wide integer) { return {true, integer, 0}; }
  static Number of(double real) { return {false, 0, real}; }
  double as_real() const { return whole ? double(integer) : real; }
  bool is_zero() const { return whole ? !integer : real == 0; }
};

DSCLI_INLINE bool is_number(const Value& value) { return value.tag == BOOL || is_real(value.tag); }

[[noreturn]] inline void refuse_overflow() { refuse("an integer passes the limit of 127 bits"); }

DSCLI_INLINE Number checked(bool overflowed, const Wide& result) {
  if (overflowed || result < -LARGEST_INTEGER) refuse_overflow();
  return Number::of(result);
}

// Clang's builtin for this needs a library that is not always linked.
inline Wide times(Wide a, Wide b) {
  if ((a != i64(a) || b != i64(b)) && b && (a < 0 ? -a : a) > LARGEST_INTEGER / (b < 0 ? -b : b))
    refuse_overflow();
  return a * b;
}

// A narrow float counts as the number that it prints as.
DSCLI_SHARED Number number_of(const Value& value) {
  if (value.tag <= U64) return Number::of(as_integer(value));
  if (!is_long_integer(value)) return Number::of(as_printed(value));
  const Text text = value.number_text();
  Wide size = 0;
  for (char digit : text.substr(text[0] == '-'))
    checked(__builtin_add_overflow(times(size, 10), Wide(digit - '0'), &size), size);
  return Number::of(text[0] == '-' ? -size : size);
}

// A computed float is a loose number whose text `write_result` supplies, if it is ever needed.
inline Value packed_number(Number number, Buffer& scratch) {
  scratch.clear();
  if (number.whole && number.integer == i64(number.integer)) {
    write_fixed(scratch, I64, i64(number.integer));
  } else if (number.whole && number.integer == u64(number.integer)) {
    write_fixed(scratch, U64, u64(number.integer));
  } else {
    std::string digits;
    for (Wide left = number.integer; left; left /= 10)
      digits.insert(0, 1, char('0' + std::abs(int(left % 10))));
    if (number.integer < 0) digits.insert(0, 1, '-');
    write_fixed(scratch, NUMBER, number.as_real());
    scratch.push(number.whole ? INTEGER_TEXT : 0);
    write_key(scratch, digits);
  }
  return value_at(scratch.data());
}

// A computed float is a float64 whatever its value, so that its stored type follows from no data.
inline void write_result(Buffer& out, const Value& value) {
  if (value.tag != NUMBER || !value.number_text().empty()) return write_value(out, value);
  write_fixed(out, F64, as_double(value));
}

DSCLI_INLINE Number add(Number a, Number b) {
  if (!a.whole || !b.whole) return Number::of(a.as_real() + b.as_real());
  return checked(__builtin_add_overflow(a.integer, b.integer, &a.integer), a.integer);
}

inline Number negate(Number a) { return a.whole ? Number::of(-a.integer) : Number::of(-a.real); }

inline Number magnitude(Number a) {
  return (a.whole ? a.integer < 0 : std::signbit(a.real)) ? negate(a) : a;
}

inline Number subtract(Number a, Number b) {
  return a.whole && b.whole ? add(a, negate(b)) : Number::of(a.as_real() - b.as_real());
}

inline Number multiply(Number a, Number b) {
  return a.whole && b.whole ? Number::of(times(a.integer, b.integer))
                            : Number::of(a.as_real() * b.as_real());
}

inline void require_divisor(Number divisor) {
  if (divisor.is_zero())
    refuse("division by zero; test the divisor first, as in `n != 0 and x / n > 1`");
}

// Rounds once, so integers that no float64 holds are divided bit by bit.
inline Number divide(Number a, Number b) {
  require_divisor(b);
  if (!a.whole || !b.whole || !a.integer || (fits_double(a.integer) && fits_double(b.integer)))
    return Number::of(a.as_real() / b.as_real());
  const Magnitude top = a.integer < 0 ? -a.integer : a.integer,
                  bottom = b.integer < 0 ? -b.integer : b.integer;
  Magnitude quotient = top / bottom, rest = top % bottom;
  int exponent = 0;
  for (; !(quotient >> 60); --exponent) {
    rest <<= 1;
    quotient = quotient << 1 | (rest >= bottom);
    if (rest >= bottom) rest -= bottom;
  }
  const double size = std::ldexp(double(quotient | (rest != 0)), exponent);
  return Number::of((a.integer < 0) != (b.integer < 0) ? -size : size);
}

// The quotient rounded down, and the remainder with the divisor's sign.
inline std::pair<Number, Number> divide_whole(Number a, Number b) {
  require_divisor(b);
  if (a.whole && b.whole) {
    const Wide quotient = a.integer / b.integer, rest = a.integer - quotient * b.integer;
    const bool overshot = rest && (rest < 0) != (b.integer < 0);
    return {Number::of(quotient - overshot), Number::of(overshot ? rest + b.integer : rest)};
  }
  const double top = a.as_real(), bottom = b.as_real(), rest = std::fmod(top, bottom);
  const bool overshot = rest != 0 && (rest < 0) != (bottom < 0);
  const double nearly = (top - rest) / bottom - overshot, below = std::floor(nearly);
  const double quotient =
      nearly == 0 ? std::copysign(0.0, top / bottom) : below + (nearly - below > 0.5);
  return {Number::of(quotient), Number::of(rest == 0  ? std::copysign(0.0, bottom)
                                           : overshot ? rest + bottom
                                                      : rest)};
}

constexpr int MOST_DIGITS = 38;  // that 127 bits always hold

inline Wide power_of_ten(int exponent) {
  Wide result = 1;
  while (exponent-- > 0) result = times(result, 10);
  return result;
}

// The number without its last `count` digits, rounded half to even.
inline Wide without_digits(Wide number, int count) {
  if (count > MOST_DIGITS) return 0;
  const Wide unit = power_of_ten(count);
  const auto [below, rest] = divide_whole(Number::of(number), Number::of(unit));
  return below.integer + (rest.integer + (below.integer & 1) > unit / 2 && count);
}

inline Number power(Number a, Number b) {
  if (a.whole && b.whole && b.integer >= 0) {
    Wide result = 1;
    for (Wide base = a.integer, left = b.integer; left;) {
      if (left & 1) result = times(result, base);
      if (left >>= 1) base = times(base, base);
    }
    return Number::of(result);
  }
  const double base = a.as_real(), exponent = b.as_real(), result = std::pow(base, exponent);
  if (std::isfinite(base) && std::isfinite(exponent) && !std::isfinite(result)) {
    require_divisor(a);
    refuse(std::isnan(result) ? "the result is not a real number"
                              : "the result is too large for a float64");
  }
  return Number::of(result);
}

}  // namespace dscli
