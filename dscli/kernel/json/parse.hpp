// One JSON grammar, used both to validate text and to turn it into packed values.
// It accepts what Python's json module does, except lone surrogates.
#pragma once

#include <unordered_map>

#include "json/print.hpp"
#include "rows/block.hpp"

namespace dscli {

struct JsonError {
  const u8* at;  // the end of the input means that the value is cut short
  const char* problem;
};
inline constexpr char NOT_UTF8[] = "the text is not valid UTF-8";

constexpr bool is_digit(u8 byte) { return u8(byte - '0') < 10; }
constexpr bool is_json_space(u8 byte) {
  return byte <= ' ' && (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t');
}

template <bool BUILD> class JsonParser {
 public:
  bool spans_lines = false;

  // Returns where the value ends. `out` is unused when only validating.
  const u8* parse(const u8* at, const u8* end, Buffer* out);

 private:
  const u8* end_ = nullptr;
  Buffer* out_ = nullptr;
  Buffer scratch_;
  std::vector<u64> key_hashes_;

  // Records nearly always repeat the keys of the last one, so those are compared and not parsed.
  struct KnownKey {
    u8 text[45];  // from the brace or comma before the key to the colon after it
    u8 size, key_start, key_size;
    u64 hash;
  };
  static constexpr size_t MOST_KNOWN = 256;
  std::vector<KnownKey> known_keys_;
  size_t distinct_keys_ = 0;  // so many of the first are known to differ

  [[noreturn]] DSCLI_COLD static void reject(const u8* at, const char* problem) {
    throw JsonError{at, problem};
  }
  DSCLI_INLINE u8 peek(const u8* at) const { return at < end_ ? *at : 0; }

  DSCLI_INLINE const u8* skip_space(const u8* at) {
    if (__builtin_expect(at < end_ && *at > ' ', 1)) return at;
    for (; at < end_ && is_json_space(*at); ++at) spans_lines |= *at == '\n' || *at == '\r';
    return at;
  }

  DSCLI_INLINE const u8* value(const u8* at, int depth) {
    const u8 first = peek(at);
    if (is_digit(first) || first == '-') return number(at);
    if (first == '"') {
      if (BUILD) out_->push(STRING);
      return string(at + 1);
    }
    if (first == '{') return object(at + 1, depth + 1);
    if (first == '[') return list(at + 1, depth + 1);
    return word(at);
  }

  const u8* word(const u8* at) {
    for (Text known : {"true", "false", "null", "NaN", "Infinity", "-Infinity"}) {
      const Text found = text_of(at, std::min<size_t>(known.size(), end_ - at));
      if (found != known.substr(0, found.size())) continue;
      if (found.size() < known.size()) reject(end_, "");
      if (BUILD) {
        if (known == "null") out_->push(NUL);
        else if (known == "true" || known == "false") write_fixed<u8>(*out_, BOOL, known == "true");
        else
          write_number(known == "NaN" ? NAN
                       : *at == '-'   ? -INFINITY
                                      : INFINITY,
                       FITS_FLOAT32, known);
      }
      return at + known.size();
    }
    reject(at, "expected a value");
  }

  DSCLI_INLINE void write_number(double number, u8 flags, Text text) {
    u8* to = out_->extend(10);
    to[0] = NUMBER;
    store(to + 1, number);
    to[9] = flags;
    write_key(*out_, text);
  }

  // Reads one or more digits, eight at a time; `total` wraps after 19 of them.
  DSCLI_INLINE const u8* digits(const u8* at, u64& total) {
    static constexpr u64 SCALE[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    if (!is_digit(peek(at))) reject(at, "expected a digit");
    for (; !BUILD && end_ - at >= BLOCK; at += BLOCK) {
      const Block bytes = load<Block>(at);
      if (const u32 others = marks_of((bytes < '0') | (bytes > '9')))
        return at + __builtin_ctz(others);
    }
    while (end_ - at >= 8) {
      u64 word = load<u64>(at) ^ 0x3030303030303030ULL;
      const u64 others = (word | (word + 0x7676767676767676ULL)) & 0x8080808080808080ULL;
      const int count = others ? __builtin_ctzll(others) >> 3 : 8;
      if (BUILD && count) {
        word <<= 8 * (8 - count);
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL;
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL;
        total = total * SCALE[count] + u32(word * 10000 + (word >> 32));
      }
      at += count;
      if (!is_digit(peek(at))) return at;
    }
    for (; is_digit(peek(at)); ++at) total = total * 10 + (*at - '0');
    return at;
  }

  // A part of `fits_float32` that has no branch. The size, within float32's range, is digits *
  // 10^exponent. Six digits always print back, and more do if `shortest` would choose them.
  static DSCLI_INLINE bool surely_fits_float32(double size, u64 digits, int exponent) {
    constexpr double ERROR = 1e-5;
    const float narrow = float(size);
    const u32 bits = load<u32>(&narrow);
    const GapScale& scale = GAP_SCALES[bits >> 23];
    const double off = (narrow - size) * scale.factor;
    const double from_five = std::fabs(double(i64(digits % 10)) - 5 + off);
    const bool is_tens = (exponent > scale.exponent) & (std::fabs(off) < scale.half_gap - ERROR);
    const bool is_nearest = (exponent == scale.exponent) & (std::fabs(off) < 0.5 - ERROR) &
                            (5 - from_five > scale.half_gap + ERROR);
    return (digits < 1000000) | ((bits << 9 != 0) & (is_tens | is_nearest));
  }

  DSCLI_INLINE const u8* number(const u8* start) {
    const bool negative = *start == '-';
    const u8* at = start + negative;
    if (negative && peek(at) == 'I') return word(start);
    u64 total = 0;
    at = peek(at) == '0' ? at + 1 : digits(at, total);
    const u8* whole_end = at;
    i64 count = at - start - negative, exponent = 0;
    if (peek(at) == '.') {
      at = digits(at + 1, total);
      exponent = whole_end + 1 - at;
      count -= exponent;
    }
    if ((peek(at) | 0x20) == 'e') {
      const u8 sign = peek(++at);
      at += sign == '-' || sign == '+';
      if (!is_digit(peek(at))) reject(at, "expected a digit");
      i64 power = 0;
      for (; is_digit(peek(at)); ++at) power = std::min<i64>(power * 10 + (*at - '0'), 1LL << 40);
      exponent += sign == '-' ? -power : power;
    }
    if (!BUILD) return at;
    const Text text = text_of(start, at - start);
    if (at == whole_end) {
      if (count <= 18) write_fixed<i64>(*out_, I64, negative ? -i64(total) : i64(total));
      else long_integer(text);
    } else if (count <= 19 && total < 1ULL << 53 && exponent >= -22 && exponent <= 22) {
      const double size = scale_exactly(double(i64(total)), int(exponent));
      const bool fits = surely_fits_float32(size, total, int(exponent)) || fits_float32(size);
      write_number(negative ? -size : size, fits ? FITS_FLOAT32 : 0, text);
    } else {
      long_float(text, 0);
    }
    return at;
  }

  void long_integer(Text text) {
    const char *first = text.data(), *last = first + text.size();
    i64 small;
    u64 large;
    if (std::from_chars(first, last, small).ec == std::errc()) write_fixed(*out_, I64, small);
    else if (std::from_chars(first, last, large).ec == std::errc()) write_fixed(*out_, U64, large);
    else long_float(text, INTEGER_TEXT);
  }

  void long_float(Text text, u8 flags) {
    const auto [number, is_number, is_out_of_range] = parse_double(text);
    if (is_out_of_range) flags |= OUT_OF_RANGE;
    write_number(number, flags ? flags : fits_float32(number) ? FITS_FLOAT32 : 0, text);
  }

  DSCLI_INLINE const u8* skip_plain(const u8* at) const {
    for (; end_ - at >= BLOCK; at += BLOCK) {
      const Block bytes = load<Block>(at);
      if (const u32 marks = marks_of((bytes == '"') | (bytes == '\\') | (bytes < ' ')))
        return at + __builtin_ctz(marks);
    }
    return skip_plain_text(at, end_);
  }

  // Writes the size and the bytes, as keys and strings both have them.
  DSCLI_INLINE const u8* string(const u8* start) {
    const u8* at = skip_plain(start);
    if (peek(at) != '"') return special_string(start);
    if (BUILD) write_key(*out_, text_of(start, at - start));
    return at + 1;
  }

  const u8* special_string(const u8* at) {
    if (BUILD) out_->extend(4);
    const size_t start = BUILD ? out_->size() : 0;
    for (const u8* plain = at;;) {
      at = skip_plain(at);
      const u8 byte = peek(at);
      if (byte >= 0x80) {
        const int length = utf8_length(at, end_);
        if (length <= 0) reject(length == UTF8_CUT ? end_ : at, NOT_UTF8);
        at += length;
        continue;
      }
      if (byte < 0x20)
        reject(at, byte == '\n' || byte == '\r' ? "the line ends inside a string"
                                                : "a raw control character in a string");
      if (BUILD) out_->append(plain, at - plain);
      if (byte == '"') break;
      plain = at = escape(at);
    }
    if (BUILD) store(out_->data() + start - 4, u32(out_->size() - start));
    return at + 1;
  }

  u32 hex_digits(const u8* at) {
    u32 unit = 0;
    for (int i = 0; i < 4; ++i) {
      const u8 byte = peek(at + i), letter = byte | 0x20;
      if (!is_digit(byte) && (letter < 'a' || letter > 'f')) reject(at + i, "a bad \\u escape");
      unit = unit << 4 | (is_digit(byte) ? byte - '0' : letter - 'a' + 10);
    }
    return unit;
  }

  const u8* escape(const u8* at) {
    if (peek(at + 1) != 'u') {
      const size_t which = Text("\"\\/bfnrt").find(char(peek(at + 1)));
      if (which == Text::npos) reject(at + 1, "an unknown escape");
      if (BUILD) out_->push("\"\\/\b\f\n\r\t"[which]);
      return at + 2;
    }
    constexpr const char* LONE = "a lone surrogate, which has no UTF-8 form";
    u32 point = hex_digits(at + 2);
    at += 6;
    if (point >= 0xD800 && point < 0xE000) {
      if (point >= 0xDC00) reject(at - 6, LONE);
      if (peek(at) != '\\') reject(at, LONE);
      if (peek(at + 1) != 'u') reject(at + 1, LONE);
      const u32 low = hex_digits(at + 2);
      if (low < 0xDC00 || low >= 0xE000) reject(at, LONE);
      point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
      at += 6;
    }
    if (BUILD) append_utf8(*out_, point);
    return at;
  }

  DSCLI_INLINE const u8* enter(const u8* at, int depth) {
    if (depth > MAX_DEPTH) reject(at - 1, "nested too deeply: the limit is 256 levels");
    return skip_space(at);
  }

  const u8* list(const u8* at, int depth) {
    at = enter(at, depth);
    const size_t start = BUILD ? open_container(*out_, LIST) : 0;
    size_t count = 0;
    while (count || peek(at) != ']') {
      at = skip_space(value(at, depth));
      ++count;
      if (peek(at) == ']') break;
      if (peek(at) != ',') reject(at, "expected ',' or ']'");
      at = skip_space(at + 1);
    }
    if (BUILD) close_container(*out_, start, count);
    return at + 1;
  }

  const u8* object(const u8* at, int depth) {
    const u8* mark = at - 1;  // the brace, or what follows the last member
    at = enter(at, depth);
    const size_t start = BUILD ? open_container(*out_, OBJECT) : 0;
    size_t count = 0;
    if (depth == 1) {
      for (const KnownKey& key : known_keys_) {
        if (end_ - mark < key.size || !same_bytes(mark, key.text, key.size)) break;
        if (BUILD) write_key(*out_, text_of(key.text + key.key_start, key.key_size));
        mark = skip_space(value(skip_space(mark + key.size), 1));
        ++count;
      }
    }
    if (!count && peek(at) == '}') {
      mark = at;
    } else if (!count || peek(mark) != '}' || (BUILD && count > distinct_keys_)) {
      mark = other_members(mark, depth, start, count);
    } else if (BUILD) {
      close_container(*out_, start, count);
    }
    if (BUILD && !count) close_container(*out_, start, 0);
    if (BUILD && count == 1) decode_if_base64(start - 9);
    return mark + 1;
  }

  // Goes on after `count` known keys, and closes the object. Returns where its brace is.
  __attribute__((noinline)) const u8* other_members(const u8* mark, int depth, size_t start,
                                                    size_t& total) {
    size_t count = total;
    if (depth == 1) known_keys_.resize(count), distinct_keys_ = 0;
    for (size_t i = 0; BUILD && i < count; ++i) key_hashes_.push_back(known_keys_[i].hash);
    for (; !count || peek(mark) != '}'; ++count) {
      if (count && peek(mark) != ',') reject(mark, "expected ',' or '}'");
      const u8* quote = skip_space(mark + 1);
      if (peek(quote) != '"') reject(quote, "expected a key in double quotes");
      const size_t key_at = BUILD ? out_->size() + 4 : 0;
      const u8* after = string(quote + 1);
      const Text key = BUILD ? out_->text().substr(key_at) : text_of(quote + 1, after - quote - 2);
      if (BUILD) key_hashes_.push_back(quick_hash(key));
      const u8* colon = skip_space(after);
      if (peek(colon) != ':') reject(colon, "expected ':'");
      const bool is_as_written = key.size() == size_t(after - quote - 2) && !spans_lines;
      if (depth == 1 && count == known_keys_.size() && is_as_written)
        remember(mark, colon + 1 - mark, quote + 1 - mark, key.size());
      mark = skip_space(value(skip_space(colon + 1), depth));
    }
    if (BUILD) {
      close_container(*out_, start, count);
      if (pop_repeated_hashes(count)) keep_last_of_repeated_keys(start - 9);
      else if (depth == 1) distinct_keys_ = count;
    }
    total = count;
    return mark;
  }

  DSCLI_INLINE void remember(const u8* text, size_t size, size_t key_start, size_t key_size) {
    if (size > sizeof KnownKey::text || known_keys_.size() == MOST_KNOWN) return;
    KnownKey& key = known_keys_.emplace_back();
    copy_bytes(key.text, text, size);
    key.size = u8(size), key.key_start = u8(key_start), key.key_size = u8(key_size);
    if (BUILD) key.hash = key_hashes_.back();
  }

  static DSCLI_INLINE u64 quick_hash(Text key) {
    const size_t size = key.size();
    if (size > 8) return std::hash<Text>()(key);
    if (size >= 4)
      return (u64(load<u32>(key.data())) << 32 | load<u32>(key.data() + size - 4)) + size;
    return size ? u8(key[0]) << 24 | u8(key[size / 2]) << 16 | u8(key[size - 1]) << 8 | size : 0;
  }

  DSCLI_INLINE bool pop_repeated_hashes(size_t count) {
    const auto last = key_hashes_.end(), first = last - count;
    bool repeated = false;
    if (count <= 16) {
      for (auto a = first; a != last; ++a)
        for (auto b = first; b != a; ++b) repeated |= *a == *b;
    } else {
      std::sort(first, last);
      repeated = std::adjacent_find(first, last) != last;
    }
    key_hashes_.resize(key_hashes_.size() - count);
    return repeated;
  }

  void keep_last_of_repeated_keys(size_t start) {
    scratch_.clear();
    scratch_.append(out_->text().substr(start));
    out_->truncate(start);
    std::vector<Member> kept;
    std::unordered_map<Text, size_t> places;
    for (const Member& member : Members(value_at(scratch_.data()))) {
      const auto [place, added] = places.emplace(member.key, kept.size());
      if (added) kept.push_back(member);
      else kept[place->second] = member;
    }
    const size_t body = open_container(*out_, OBJECT);
    for (const Member& member : kept) {
      write_key(*out_, member.key);
      write_value(*out_, member.value);
    }
    close_container(*out_, body, kept.size());
  }

  void decode_if_base64(size_t start) {
    const Member only = Members(value_at(out_->data() + start)).next();
    scratch_.clear();
    if (only.key != "$b64" || only.value.tag != STRING ||
        !decode_base64(only.value.text(), scratch_))
      return;
    out_->truncate(start);
    write_text(*out_, BYTES, scratch_.text());
  }
};

// Parses text that holds exactly one value.
inline void parse_whole_json(JsonParser<true>& parser, Text text, Buffer& out, Text field = {}) {
  const u8* end = bytes_of(text) + text.size();
  try {
    const u8* at = parser.parse(bytes_of(text), end, &out);
    if (!std::all_of(at, end, is_json_space)) throw JsonError{at, "text after the value"};
  } catch (const JsonError& error) {
    fail(DAMAGED, {"not valid JSON: ", error.at >= end ? "truncated" : error.problem}, field);
  }
}

inline Convert parse_json() {
  return [parser = JsonParser<true>()](const Row& row, Buffer& out) mutable {
    parse_whole_json(parser, row.text(), out);
  };
}

}  // namespace dscli
