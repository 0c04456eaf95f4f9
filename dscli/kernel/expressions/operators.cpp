#include "expressions/operators.hpp"

#include "expressions/logical.hpp"
#include "json/print.hpp"
#include "ordering/keys.hpp"
#include "rows/block.hpp"

namespace dscli {

std::string shown(const Value& value) {
  if (value.tag == NUL) return "a missing value";
  if (is_logical(value.tag)) return logical_text(value);
  Buffer whole;
  write_result(whole, value);
  return describe(value_at(whole.data()));
}

void Limit::refuse() const {
  fail(DAMAGED,
       {"an expression's result passes the limit of ", bytes, " bytes (--max-record-size)"});
}

void ListBuilder::add(const Value& item) {
  limit_.require(LIST, out_.size() + item.size);
  write_result(out_, item);
  ++count_;
}

static Order order_by_key(const Value& a, const Value& b) {
  auto key = [](const Value& value) {
    Buffer bytes;
    KeyWriter().write(value.tag == BOOL ? scalar_view(U8, value.data, 1) : value, bytes);
    return std::string(bytes.text());
  };
  return order_of(key(a), key(b));
}

static Order order_numbers(const Value& a, const Value& b) {
  if (a.tag <= U64 && b.tag <= U64) return order_of(as_integer(a), as_integer(b));
  const double x = as_double(a), y = as_double(b);
  const bool half = a.tag == F16 || b.tag == F16, bfloat = a.tag == BF16 || b.tag == BF16;
  if (half || bfloat || a.tag == F32 || b.tag == F32) {
    auto narrow = [&](double wide) {
      const double rounded = bfloat ? bfloat_to_float(double_to_bfloat(wide))
                             : half ? half_to_double(double_to_half(wide))
                                    : double(float(wide));
      return std::isinf(rounded) ? wide : rounded;
    };
    return order_of(narrow(x), narrow(y));
  }
  const Order order = order_of(x, y);
  const bool may_be_rounded = std::fabs(x) >= 0x1p53 || a.tag == F128 || b.tag == F128;
  return order == SAME && may_be_rounded ? order_by_key(a, b) : order;
}

Equality equality_of(Value a, Value b) {
  auto equal_if = [](bool holds) { return holds ? EQUAL_VALUES : DIFFERENT; };
  align(a, b);
  if (is_text(a.tag) && is_text(b.tag)) return equal_if(same_text(a.text(), b.text()));
  if (is_number(a) && is_number(b)) return equal_if(order_numbers(a, b) == SAME);
  if (a.tag == NUL || b.tag == NUL) return equal_if(a.tag == b.tag);
  if (is_logical(a.tag) || is_logical(b.tag)) {
    const std::optional<Order> order = logical_order(a, b);
    return order ? equal_if(order == SAME) : UNLIKE;
  }
  if ((is_complex(a.tag) || is_complex(b.tag)) && !is_text(a.tag) && !is_text(b.tag))
    return equal_if(order_by_key(a, b) == SAME);
  if (is_list(a.tag) && is_list(b.tag)) {
    if (a.count != b.count) return DIFFERENT;
    for (Items left(a), right(b); left.more();)
      if (const Equality found = equality_of(left.next(), right.next()); found != EQUAL_VALUES)
        return found;
    return EQUAL_VALUES;
  }
  if (is_object(a.tag) && is_object(b.tag)) {
    if (a.count != b.count) return DIFFERENT;
    for (const Member& member : Members(a)) {
      const auto other = find_key(b, key_of(member));
      if (const Equality found = other ? equality_of(member.value, *other) : DIFFERENT;
          found != EQUAL_VALUES)
        return found;
    }
    return EQUAL_VALUES;
  }
  // In other records this feature may have one element, and then stands for that.
  if (is_list(b.tag)) std::swap(a, b);
  if (!a.feature || !is_list(a.tag)) return UNLIKE;
  return a.count && equality_of(first_item(a), b) == UNLIKE ? UNLIKE : DIFFERENT;
}

void refuse_unlike(const Value& a, const Value& b) {
  const Value x = single(a), y = single(b);
  const bool is_text_and_number = is_text(x.tag) ? is_number(y) : is_text(y.tag) && is_number(x);
  refuse({shown(x), " and ", shown(y), " are of kinds that are never equal",
          is_text_and_number ? "; make both text, with quotes or str(), or both numbers, with int()"
                             : ""});
}

Order order_values(Value a, Value b) {
  align(a, b);
  if (is_number(a) && is_number(b)) return order_numbers(a, b);
  if (is_text(a.tag) && is_text(b.tag)) return order_of(a.text().compare(b.text()), 0);
  if (is_logical(a.tag) || is_logical(b.tag))
    if (const std::optional<Order> order = logical_order(a, b)) return *order;
  if (!is_list(a.tag) || !is_list(b.tag)) refuse({"cannot order ", shown(a), " and ", shown(b)});
  for (Items left(a), right(b); left.more() && right.more();) {
    const Value x = left.next(), y = right.next();
    if (equality_of(x, y) == EQUAL_VALUES) continue;
    if (const Order order = order_values(x, y); order != SAME) return order;
  }
  return order_of(a.count, b.count);
}

bool contains(const Value& whole, const Value& wanted) {
  const Value within = is_logical(whole.tag) ? stored(whole) : container(whole);
  if (is_text(within.tag)) {
    const Value part = single(wanted);
    if (is_text(part.tag)) return find_text(within.text(), part.text()) != Text::npos;
    if (within.tag == STRING || !is_integer(part.tag))
      refuse({"cannot look for ", shown(part), " in text"});
  }
  Lookup lookup(wanted);
  bool found = false;
  iterate(within, [&](const Value& item) { return !(found = lookup.is(item)); });
  lookup.require_like();
  return found;
}

Wide whole_number(const Value& value, const char* role) {
  const Value one = single(value);
  if (one.tag == TIME_VALUE) return logical_number(one).integer;
  if (one.tag > U64 && !is_long_integer(one))
    refuse({role, " must be an integer, not ", shown(one)});
  return number_of(one).integer;
}

static Value item_at(const Value& list, size_t position) {
  if (list.tag == TENSOR) {
    Value item = Items(list).next();
    item.data += position * item.size;
    return item;
  }
  Value found;
  iterate(list, [&](const Value& item) { return found = item, position-- > 0; });
  return found;
}

std::optional<Value> find_key(const Value& object, const Value& key) {
  const Value wanted = single(key);
  Lookup lookup(wanted);
  for (const Member& member : Members(object))
    if (lookup.is(key_of(member))) return member.value;
  lookup.require_like();
  return std::nullopt;
}

// A key that an object lacks gives a missing value, as an absent field does.
Value index_into(const Value& value, const Value& index) {
  if (is_object(value.tag)) return find_key(value, index).value_or(Value());
  if (!is_list(value.tag) && !is_text(value.tag)) refuse({"cannot index ", shown(value)});
  const Wide length = length_of(value), position = whole_number(index, "an index");
  if (position >= length || position < -length)
    refuse({"index ", shown(single(index)), " is out of range for a length of ", size_t(length),
            "; test len() first"});
  return item_at(value, size_t(position < 0 ? position + length : position));
}

Value slice(const Value& value, const Value& from, const Value& to, const Value& by,
            Buffer& scratch) {
  if (!is_list(value.tag) && !is_text(value.tag)) refuse({"cannot slice ", shown(value)});
  const Wide length = length_of(value);
  const Wide step =
      by.tag == NUL ? 1 : std::clamp(whole_number(by, "a step"), -length - 1, length + 1);
  if (!step) refuse("a slice's step cannot be zero");
  const Wide least = step < 0 ? -1 : 0, most = least + length;
  auto bound = [&](const Value& given, Wide otherwise) {
    if (given.tag == NUL) return otherwise;
    const Wide position = whole_number(given, "a slice's end");
    return std::clamp(position < 0 ? position + length : position, least, most);
  };
  const Wide start = bound(from, step < 0 ? most : least),
             stop = bound(to, step < 0 ? least : most);
  const u32 count = u32(std::max<Wide>(0, (stop - start + step - (step < 0 ? -1 : 1)) / step));

  std::vector<Value> items;
  if (value.tag != TENSOR)
    iterate(value, [&](const Value& item) { return items.push_back(item), true; });
  scratch.clear();
  scratch.room(1);
  for (u32 i = 0; i < count; ++i) {
    const size_t position = size_t(start + i * step);
    if (value.tag == LIST) write_value(scratch, items[position]);
    else scratch.append((value.tag == TENSOR ? item_at(value, position) : items[position]).text());
  }
  const size_t size = scratch.size();
  if (value.tag == TENSOR) {
    scratch.put(count);
    scratch.append(value.dims + 4, 4 * (value.rank - 1));
  }
  return {value.tag,
          value.dtype,
          value.rank,
          false,
          is_list(value.tag) ? count : 0,
          scratch.data() + size,
          scratch.data(),
          size};
}

// `a`, then `b`, and all that so many times. Both are text, or both are lists.
static Value repeated(const Value& a, const Value& b, Wide times, Buffer& scratch,
                      const Limit& limit) {
  const Tag tag = is_list(a.tag) ? LIST : b.tag == BYTES ? BYTES : a.tag;
  times = std::clamp<Wide>(times, 0, Wide(1) << 40);
  limit.require(tag, (a.size + b.size) * times);
  scratch.clear();
  scratch.room(1);
  for (const Value& part : {a, b}) {
    if (part.tag != TENSOR) scratch.append(part.text());
    else
      for (const Value& item : Items(part)) write_value(scratch, item);
  }
  const size_t once = scratch.size();
  limit.require(tag, once * times);  // a tensor's items have grown by their tags
  const size_t size = once * size_t(times);
  if (size > once) scratch.extend(size - once);
  for (size_t at = once; at < size; at += once)
    copy_bytes(scratch.data() + at, scratch.data(), once);
  return {tag, NUL, 0, false, u32((a.count + b.count) * times), nullptr, scratch.data(), size};
}

Number require_number(const Value& value) {
  const Value one = unwrapped(value);
  if (is_number(one)) return number_of(one);
  if (!is_logical(one.tag)) refuse({shown(one), " is not a real number"});
  return logical_number(one);
}

Value plus(Value a, Value b, Buffer& scratch, const Limit& limit) {
  align(a, b);
  if (is_number(a) && is_number(b)) return packed_number(add(number_of(a), number_of(b)), scratch);
  if (!(is_text(a.tag) && is_text(b.tag)) && !(is_list(a.tag) && is_list(b.tag)))
    refuse({"cannot add ", shown(a), " and ", shown(b)});
  return repeated(a, b, 1, scratch, limit);
}

Value product(const Value& left, const Value& right, Buffer& scratch, const Limit& limit) {
  Value a = single(left), b = single(right);
  if (is_text(b.tag) || is_list(b.tag)) std::swap(a, b);
  if (is_text(a.tag) || is_list(a.tag))
    return repeated(a, {}, whole_number(b, "a number of repeats"), scratch, limit);
  return packed_number(multiply(require_number(a), require_number(b)), scratch);
}

Value absolute(const Value& value, Buffer& scratch) {
  if (is_complex(value.tag)) return packed_number(Number::of(magnitude_of_complex(value)), scratch);
  return packed_number(magnitude(require_number(value)), scratch);
}

bool is_nan(const Value& whole) {
  const Value value = unwrapped(whole);
  if (is_complex(value.tag)) return std::isnan(magnitude_of_complex(value));
  if (is_logical(value.tag)) return false;
  if (is_list(value.tag))
    refuse({shown(value), " is not a number; for a list, write any(isnan(x))"});
  if (!is_number(value)) refuse({shown(value), " is not a number"});
  return std::isnan(as_double(value));
}

}  // namespace dscli
