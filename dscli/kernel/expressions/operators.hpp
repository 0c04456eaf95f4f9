// Python's operators on packed values, with dscli's rules for equality and for loose features.
// A result may point into the `scratch` that was passed, or into an operand.
#pragma once

#include "expressions/arithmetic.hpp"

namespace dscli {

// Of expressions/logical.hpp. They are packed like lists, with a count of 0 if they are false.
constexpr Tag TIME_VALUE = Tag(62), DECIMAL_VALUE = Tag(63);
constexpr bool is_logical(Tag tag) { return tag >= TIME_VALUE; }

// How large a value may grow. It is asked before the value is built.
struct Limit {
  size_t bytes;
  size_t record = 0;  // a list takes more room here than in a file, so the record's own is free

  DSCLI_INLINE void require(Tag tag, Wide size) const {
    if (size > Wide(is_text(tag) ? bytes : std::min<size_t>(bytes + record, UINT32_MAX))) refuse();
  }
  [[noreturn]] DSCLI_COLD void refuse() const;
};

std::string shown(const Value& value);

DSCLI_INLINE Value text_view(Tag tag, Text text) {
  return scalar_view(tag, text.data(), text.size());
}

// A dict literal may have any keys. One that is not text is this byte and then a packed value,
// which is no UTF-8 and so never reaches a record.
constexpr char PACKED_KEY = '\xFF';

DSCLI_INLINE bool is_packed_key(Text key) { return !key.empty() && key[0] == PACKED_KEY; }
DSCLI_INLINE Value key_of(const Member& member) {
  return is_packed_key(member.key) ? value_at(bytes_of(member.key) + 1)
                                   : text_view(STRING, member.key);
}

DSCLI_INLINE Value boolean(bool holds) {
  static constexpr u8 BOTH[] = {0, 1};
  return scalar_view(BOOL, BOTH + holds, 1);
}

// An Example cannot tell text from bytes, so a loose feature's UTF-8 is text, as it prints.
DSCLI_INLINE Value as_item_of(const Value& list, Value item) {
  if (list.feature && item.tag == BYTES && is_utf8(item.text())) item.tag = STRING;
  return item;
}

DSCLI_SHARED Value first_item(const Value& list) { return as_item_of(list, Items(list).next()); }
DSCLI_INLINE Value single(const Value& value) {
  return value.is_single() ? first_item(value) : value;
}

// As `len` and `in` see it: one number is still a list, but one text is that text. Where the first
// records showed lists, the term CONTAINER has made it a plain list before it gets here.
DSCLI_SHARED Value container(const Value& value) {
  return value.is_single() && is_text(Items(value).next().tag) ? single(value) : value;
}

// A one-element feature is a list beside a list, and otherwise its value.
DSCLI_INLINE void align(Value& a, Value& b) {
  if (!(a.feature || b.feature) || (is_list(a.tag) && !a.is_single()) ||
      (is_list(b.tag) && !b.is_single()))
    return;
  a = single(a);
  b = single(b);
}

inline double magnitude_of_complex(const Value& value) {
  return std::hypot(as_printed(complex_part(value, 0)), as_printed(complex_part(value, 1)));
}

DSCLI_INLINE bool is_true(const Value& whole) {
  const Value value = unwrapped(whole);
  if (value.tag == BOOL) return *value.data;
  if (is_real(value.tag)) return as_double(value) != 0;
  if (is_complex(value.tag)) return magnitude_of_complex(value) != 0;
  return is_text(value.tag) ? value.size : value.count;
}

enum Order { BELOW, SAME, ABOVE, UNORDERED };

template <class T> DSCLI_INLINE Order order_of(const T& a, const T& b) {
  return a < b ? BELOW : b < a ? ABOVE : a == b ? SAME : UNORDERED;
}

// Visits what Python iterates over, for as long as `visit` returns true.
template <class Visit> void iterate(const Value& value, Visit visit) {
  if (is_list(value.tag)) {
    for (const Value& item : Items(value))
      if (!visit(as_item_of(value, item))) return;
  } else if (is_object(value.tag)) {
    for (const Member& member : Members(value))
      if (!visit(key_of(member))) return;
  } else if (is_text(value.tag)) {
    for (const u8 *at = value.data, *end = at + value.size; at < end;) {
      const u8* start = at++;
      while (value.tag == STRING && at < end && (*at & 0xC0) == 0x80) ++at;
      if (!visit(scalar_view(value.tag == STRING ? STRING : U8, start, at - start))) return;
    }
  } else {
    refuse({shown(value), " is not a list"});
  }
}

inline size_t length_of(const Value& value) {
  if (is_text(value.tag)) return value.tag == STRING ? count_code_points(value.text()) : value.size;
  if (!is_list(value.tag) && !is_object(value.tag)) refuse({shown(value), " has no length"});
  return value.count;
}

// Builds a list in `out`, which it takes over.
class ListBuilder {
 public:
  ListBuilder(Buffer& out, const Limit& limit) : out_(out), limit_(limit) {
    out.clear();
    start_ = open_container(out, LIST);
  }
  void add(const Value& item);
  Value finish() {
    close_container(out_, start_, count_);
    return value_at(out_.data());
  }

 private:
  Buffer& out_;
  const Limit& limit_;
  size_t start_, count_ = 0;
};

// UNLIKE values are of kinds that are never equal, such as text and a number. To answer "no" for
// those would hide a mistake, so a test of them is refused. A missing value is only DIFFERENT.
enum Equality { EQUAL_VALUES, DIFFERENT, UNLIKE };
Equality equality_of(Value a, Value b);
[[noreturn]] DSCLI_COLD void refuse_unlike(const Value& a, const Value& b);

DSCLI_INLINE bool are_equal(const Value& a, const Value& b) {
  const Equality found = equality_of(a, b);
  if (found == UNLIKE) refuse_unlike(a, b);
  return found == EQUAL_VALUES;
}

// Looks for a value among items, which may be of several kinds as long as one is of its own.
class Lookup {
 public:
  explicit Lookup(const Value& wanted) : wanted_(wanted) {}

  bool is(const Value& item) {
    const Equality found = equality_of(wanted_, item);
    if (found == UNLIKE) unlike_ = item;
    else has_like_ |= item.tag != NUL;
    return found == EQUAL_VALUES;
  }
  void require_like() const {
    if (unlike_ && !has_like_) refuse_unlike(wanted_, *unlike_);
  }

 private:
  const Value wanted_;
  std::optional<Value> unlike_;
  bool has_like_ = false;
};

Order order_values(Value a, Value b);
bool contains(const Value& whole, const Value& wanted);

// `role` names the value in a refusal.
Wide whole_number(const Value& value, const char* role);
Number require_number(const Value& value);

std::optional<Value> find_key(const Value& object, const Value& key);
Value index_into(const Value& value, const Value& index);
Value slice(const Value& value, const Value& from, const Value& to, const Value& by,
            Buffer& scratch);
Value plus(Value a, Value b, Buffer& scratch, const Limit& limit);
Value product(const Value& left, const Value& right, Buffer& scratch, const Limit& limit);
Value absolute(const Value& value, Buffer& scratch);
bool is_nan(const Value& whole);

}  // namespace dscli
