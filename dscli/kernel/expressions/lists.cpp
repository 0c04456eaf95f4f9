// Python's functions of lists and dicts. What would be an iterator or a tuple is a list.
#include "expressions/functions.hpp"

namespace dscli {
namespace {

Value listed(const Call& call) {
  ListBuilder list(call.out, call.limit);
  iterate(call[0], [&](const Value& item) { return list.add(item), true; });
  return list.finish();
}

// The start, stop and step that the arguments from `first` on give.
std::array<Number, 3> range_of(const Call& call, size_t first) {
  auto part = [&](size_t at) {
    return Number::of(whole_number(call[first + at], "each part of a range"));
  };
  if (!call.has(first + 1)) return {Number::of(Wide(0)), part(0), Number::of(Wide(1))};
  if (call.has(first + 2) && part(2).is_zero()) refuse("a range's step cannot be zero");
  return {part(0), part(1), call.has(first + 2) ? part(2) : Number::of(Wide(1))};
}

// `x in range(...)`, without the list.
Value in_range(const Call& call) {
  const auto [start, stop, step] = range_of(call, 1);
  const Value value = single(call[0]);
  if (value.tag == NUL || value.feature) return boolean(false);
  Number number = require_number(value);
  if (!number.whole) {
    if (number.real != std::trunc(number.real) || std::fabs(number.real) >= 0x1p127)
      return boolean(false);
    number = Number::of(Wide(number.real));
  }
  const Wide at = number.integer;
  return boolean((step.integer > 0 ? start.integer <= at && at < stop.integer
                                   : start.integer >= at && at > stop.integer) &&
                 divide_whole(subtract(number, start), step).second.is_zero());
}

Value range(const Call& call) {
  auto [at, stop, step] = range_of(call, 0);
  const Wide count = -divide_whole(subtract(at, stop), step).first.integer;
  call.limit.require(LIST, std::clamp<Wide>(count, 0, UINT32_MAX) * (1 + sizeof(i64)));
  ListBuilder list(call.out, call.limit);
  Buffer number;
  for (Wide i = 0; i < count; ++i) {
    if (i) at = add(at, step);
    list.add(packed_number(at, number));
  }
  return list.finish();
}

// The first argument is `strict`.
Value zip(const Call& call) {
  std::vector<std::vector<Value>> columns;
  for (size_t at = 1; call.has(at); ++at) columns.push_back(items_of(call[at]));
  size_t count = columns.empty() ? 0 : columns[0].size();
  for (const auto& column : columns) {
    if (column.size() != count && is_true(call[0]))
      refuse({"the lengths ", count, " and ", column.size(), " differ"});
    count = std::min(count, column.size());
  }
  ListBuilder list(call.out, call.limit);
  Buffer scratch;
  for (size_t at = 0; at < count; ++at) {
    ListBuilder row(scratch, call.limit);
    for (const auto& column : columns) row.add(column[at]);
    list.add(row.finish());
  }
  return list.finish();
}

Value enumerate(const Call& call) {
  Number position = Number::of(call.has(1) ? whole_number(call[1], "the start") : Wide(0));
  ListBuilder list(call.out, call.limit);
  Buffer scratch, number;
  iterate(call[0], [&](const Value& item) {
    ListBuilder pair(scratch, call.limit);
    pair.add(packed_number(position, number));
    pair.add(item);
    list.add(pair.finish());
    return position = add(position, Number::of(Wide(1))), true;
  });
  return list.finish();
}

Value ngrams(const Call& call) {
  const Wide length = whole_number(call[1], "n");
  if (length < 1) refuse("n must be at least 1");
  Buffer packed;
  std::vector<size_t> starts = {0};
  iterate(call[0], [&](const Value& item) {
    call.limit.require(LIST, packed.size() + item.size);
    return write_result(packed, item), starts.push_back(packed.size()), true;
  });
  const size_t whole = open_container(call.out, LIST);
  size_t count = 0;
  for (; count + length < Wide(starts.size()); ++count) {
    const Text items = packed.text().substr(starts[count], starts[count + length] - starts[count]);
    call.limit.require(LIST, call.out.size() + items.size());
    const size_t start = open_container(call.out, LIST);
    call.out.append(items);
    close_container(call.out, start, size_t(length));
  }
  close_container(call.out, whole, count);
  return value_at(call.out.data());
}

// Python leaves a list with NaN in no order at all. Here NaN comes last.
Value sorted(const Call& call) {
  std::vector<Value> items = items_of(call[0]);
  const bool reverse = call.has(1) && whole_number(call[1], "reverse");
  std::stable_sort(items.begin(), items.end(), [&](const Value& a, const Value& b) {
    const Order order = order_values(a, b);
    return order == UNORDERED ? are_equal(a, a) : order == (reverse ? ABOVE : BELOW);
  });
  return list_of(items, call);
}

Value require_list(const Value& value) {
  if (!is_list(value.tag)) refuse({shown(value), " is neither a list nor text"});
  return value;
}

Value count(const Call& call) {
  if (is_text(container(call[0]).tag)) return count_in_text(call);
  if (call.has(2)) refuse("a list's count takes one value; slice the list first");
  Wide found = 0;
  Lookup lookup(call[1]);
  iterate(require_list(call[0]), [&](const Value& item) { return found += lookup.is(item), true; });
  lookup.require_like();
  return packed_number(Number::of(found), call.out);
}

Value index(const Call& call) {
  if (is_text(container(call[0]).tag)) return index_in_text(call);
  const auto [start, end] = range_argument(call, 2, require_list(call[0]).count);
  Items items(call[0]);
  for (Wide at = 0; at < end; ++at)
    if (const Value item = items.next(); at >= start && equality_of(item, call[1]) == EQUAL_VALUES)
      return packed_number(Number::of(at), call.out);
  refuse({shown(single(call[1])), " is not in the list; test it with `in` first"});
}

// The arguments are keys and values in turn. A repeated key keeps its first place and last value.
Value dict(const Call& call) {
  std::vector<std::pair<Value, Value>> entries;
  for (size_t at = 0; call.has(at); at += 2) {
    const Value key = single(call[at]);
    if (is_object(key.tag)) refuse("a dict cannot be a key");
    size_t place = 0;
    while (place < entries.size() && equality_of(entries[place].first, key) != EQUAL_VALUES)
      ++place;
    if (place == entries.size()) entries.emplace_back(key, Value());
    entries[place].second = call[at + 1];
  }
  const size_t start = open_container(call.out, OBJECT);
  Buffer packed;
  for (const auto& [key, value] : entries) {
    call.limit.require(OBJECT, call.out.size() + key.size + value.size);
    if (is_text(key.tag) && is_utf8(key.text())) {
      write_key(call.out, key.text());
    } else {
      packed.clear();
      packed.push(PACKED_KEY);
      write_result(packed, key);
      write_key(call.out, packed.text());
    }
    write_result(call.out, value);
  }
  close_container(call.out, start, entries.size());
  return value_at(call.out.data());
}

// `[key]` on a dict literal, where a key that is absent is a mistake and not a missing field.
Value look_up(const Call& call) {
  if (!is_object(call[0].tag)) return index_into(call[0], call[1]);
  if (const auto found = find_key(call[0], call[1])) return *found;
  refuse({shown(single(call[1])), " is not a key of the dict; .get(key, default) allows that"});
}

Value get(const Call& call) {
  if (call[0].tag == NUL) return call[2];
  if (!is_object(call[0].tag)) refuse({shown(call[0]), " is not a dict"});
  return find_key(call[0], call[1]).value_or(call[2]);
}

void require_text_keys(const Value& value) {
  if (value.tag == LIST)
    for (const Value& item : Items(value)) require_text_keys(item);
  if (!is_object(value.tag)) return;
  for (const Member& member : Members(value)) {
    if (is_packed_key(member.key))
      refuse({"a record's keys are text, and ", shown(key_of(member)), " is not; write str(key)"});
    require_text_keys(member.value);
  }
}

Value storable(const Call& call) { return require_text_keys(call[0]), call[0]; }

}  // namespace

std::vector<Value> items_of(const Value& value) {
  std::vector<Value> items;
  iterate(value, [&](const Value& item) { return items.push_back(item), true; });
  return items;
}

Value list_of(const std::vector<Value>& items, const Call& call) {
  ListBuilder list(call.out, call.limit);
  for (const Value& item : items) list.add(item);
  return list.finish();
}

std::pair<Wide, Wide> range_argument(const Call& call, size_t first, size_t length) {
  auto bound = [&](const Value& given, Wide otherwise) {
    const Wide position = given.tag == NUL ? otherwise : whole_number(given, "a position");
    return position < 0 ? std::max<Wide>(position + length, 0) : position;
  };
  return {bound(call[first], 0), std::min<Wide>(bound(call[first + 1], length), length)};
}

const std::vector<Function> LIST_FUNCTIONS = {
    {"list", listed},   {"range", range},     {"zip", zip},           {"enumerate", enumerate},
    {"sorted", sorted}, {"count", count},     {"index", index},       {"dict", dict},
    {"get", get},       {"look up", look_up}, {"storable", storable}, {"in range", in_range},
    {"ngrams", ngrams},
};

}  // namespace dscli
