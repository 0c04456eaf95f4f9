// The one key function: equal values give equal bytes, and bytes sort as the values do.
// No key is a prefix of another. `split --by` hashes these bytes, so they must never change.
//
// A keyed row is: u32 key size | key | the row.
#pragma once

#include "value/numbers.hpp"
#include "value/paths.hpp"

namespace dscli {

enum KeyMark : u8 {
  KEY_END = 0x00,
  KEY_FALSE = 0x10,
  KEY_TRUE,
  KEY_BELOW_ALL = 0x20,
  KEY_NEGATIVE,
  KEY_ZERO,
  KEY_POSITIVE,
  KEY_ABOVE_ALL,
  KEY_NAN,
  KEY_TEXT = 0x30,
  KEY_LIST = 0x40,
  KEY_OBJECT = 0x50,
  KEY_MISSING = 0xFF,
};

// What `complete_key` gives if a part is missing or NaN. It equals nothing, not even itself.
constexpr Text UNEQUAL_KEY = "\xFE";

DSCLI_INLINE void put_big_endian(Buffer& out, u64 number) { out.put(__builtin_bswap64(number)); }

inline void invert_from(Buffer& out, size_t start) {
  for (size_t at = start; at < out.size(); ++at) out.data()[at] ^= 0xFF;
}

class KeyWriter {
 public:
  // With `unwrap_lists`, any list of one stands for its item, as a loose feature always does.
  // With `skip_nulls`, an object's null field is as one that is absent.
  explicit KeyWriter(bool unwrap_lists = false, bool skip_nulls = false)
      : unwrap_lists_(unwrap_lists), skip_nulls_(skip_nulls) {}

  void write(const Value& value, Buffer& out);

 private:
  bool unwrap_lists_, skip_nulls_;
  std::vector<Member> members_;

  // The size is mantissa * 2^(exponent - 64), with the mantissa's top bit set.
  static DSCLI_INLINE void write_finite(bool negative, int exponent, u64 mantissa, Text digits,
                                        Buffer& out) {
    out.push(negative ? KEY_NEGATIVE : KEY_POSITIVE);
    const size_t start = out.size();
    out.put(__builtin_bswap16(u16(exponent + 0x8000)));
    put_big_endian(out, mantissa);
    if (!digits.empty()) {
      out.put(__builtin_bswap32(u32(digits.size())));
      out.append(digits);
    }
    if (negative) invert_from(out, start);
  }

  static void write_number(const Value& value, Buffer& out) {
    if (is_integer(value.tag)) return write_integer(as_integer(value), out);
    if (value.tag == F128) return write_float(load_float128(value.data), value, out);
    write_float(as_printed(value), value, out);
  }

  template <class Float> static void write_float(Float number, const Value& value, Buffer& out) {
    const bool big = is_long_integer(value);
    const bool negative = number < 0;
    std::string digits = big ? std::string(value.number_text().substr(negative)) : "";
    if (u64 size; big && std::from_chars(digits.data(), digits.data() + digits.size(), size).ec ==
                             std::errc())
      return write_integer(-Wide(size), out);
    if (std::isnan(number)) return out.push(KEY_NAN);
    if (number == 0) return out.push(KEY_ZERO);
    if (std::isinf(number)) {
      if (big) return write_finite(negative, 0x7FFF, 0, digits, out);
      return out.push(negative ? KEY_BELOW_ALL : KEY_ABOVE_ALL);
    }
    int exponent;
    const u64 mantissa = u64(std::frexp(std::fabs(number), &exponent) * 0x1p64);
    // Past 64 bits, integers that share their nearest float64 are told apart by their digits.
    if (exponent > 64 && !big) digits = whole_digits(std::fabs(double(number)));
    write_finite(negative, exponent, mantissa, digits, out);
  }

  static DSCLI_INLINE void write_integer(Wide number, Buffer& out) {
    if (!number) return out.push(KEY_ZERO);
    const u64 size = u64(number < 0 ? -number : number);
    const int zeros = __builtin_clzll(size);
    write_finite(number < 0, 64 - zeros, size << zeros, {}, out);
  }

  static void write_text_key(Text text, Buffer& out) {
    out.push(KEY_TEXT);
    for (size_t zero; (zero = text.find('\0')) != Text::npos; text.remove_prefix(zero + 1)) {
      out.append(text.substr(0, zero + 1));
      out.push(0xFF);
    }
    out.append(text);
    out.put<u16>(0);
  }

  void write_object(const Value& object, Buffer& out) {
    const size_t first = members_.size();
    for (const Member& member : Members(object))
      if (!skip_nulls_ || member.value.tag != NUL) members_.push_back(member);
    std::sort(members_.begin() + first, members_.end(),
              [](const Member& a, const Member& b) { return a.key < b.key; });
    out.push(KEY_OBJECT);
    for (size_t i = first, end = members_.size(); i < end; ++i) {
      const Member member = members_[i];
      write_text_key(member.key, out);
      write(member.value, out);
    }
    out.push(KEY_END);
    members_.resize(first);
  }
};

// The key of the fields at `paths`, or of the whole record. Missing sorts last, in reverse too.
Convert record_key(Paths paths, bool reverse, bool unwrap_lists, bool skip_nulls);

DSCLI_INLINE Text key_of(const Row& keyed) {
  return text_of(keyed.data + 4, load<u32>(keyed.data));
}

DSCLI_INLINE Row row_of(const Row& keyed) {
  const size_t skip = 4 + size_t(load<u32>(keyed.data));
  return keyed.holding(keyed.data + skip, keyed.size - skip);
}

// Puts the bytes that `key` makes of a row in front of that row, with `mark` between them.
inline Convert with_key(Convert key, std::string mark = {}) {
  return [key, mark](const Row& row, Buffer& out) {
    out.extend(4);
    const size_t start = out.size();
    key(row, out);
    store(out.data() + start - 4, checked_size(out.size() - start));
    out.append(mark);
    out.append(row.text());
  };
}

inline void strip_keys(const Batch& in, Batch& out) {
  out.form = in.inside_keys();
  out.rows.reserve(in.rows.size());
  for (const Row& row : in.rows) out.borrow(row_of(row));
}

}  // namespace dscli
