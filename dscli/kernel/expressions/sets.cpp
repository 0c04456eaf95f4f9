// Sets, and counting equal items. A set is the list of its items in order, so that equal ones are
// equal lists. `expressions/sets.py` sees to it that only sets reach the operators here.
#include "expressions/functions.hpp"
#include "expressions/logical.hpp"

namespace dscli {
namespace {

enum Kind { NUMBERS, TEXTS, LOGICALS, LISTS, MISSING };

Kind kind_of(const Value& value) {
  if (is_text(value.tag)) return TEXTS;
  if (is_list(value.tag)) return LISTS;
  if (is_number(value)) return NUMBERS;
  if (is_logical(value.tag)) return LOGICALS;
  if (value.tag != NUL) refuse({shown(value), " cannot be in a set; str() makes text of it"});
  return MISSING;
}

// An order of all that a set can hold. NaN is one value, which follows the numbers.
Order rank(const Value& a, const Value& b) {
  const Kind kind = kind_of(a), other = kind_of(b);
  if (kind != other || kind == MISSING) return order_of(kind, other);
  if (kind == TEXTS) return order_of(a.text().compare(b.text()), 0);
  if (kind == LISTS) {
    for (Items left(a), right(b); left.more() && right.more();)
      if (const Order order = rank(left.next(), right.next()); order != SAME) return order;
    return order_of(a.count, b.count);
  }
  const Order order = order_values(a, b);
  return order == UNORDERED ? order_of(is_nan(a), is_nan(b)) : order;
}

bool precedes(const Value& a, const Value& b) { return rank(a, b) == BELOW; }

// Equal for equal values. It only spares comparisons.
size_t rough_hash(const Value& value) {
  const Kind kind = kind_of(value);
  if (kind == TEXTS) return std::hash<Text>()(value.text());
  if (kind == NUMBERS && !is_nan(value)) return std::hash<double>()(number_of(value).as_real());
  size_t hash = 0;
  if (kind == LISTS)
    for (const Value& item : Items(value)) hash = hash * 31 + rough_hash(item);
  return hash;
}

using Place = std::pair<size_t, size_t>;  // an item's rough hash, and its position

// Visits each run of equal items, of which the earliest comes first.
template <class Visit> void each_run(const std::vector<Value>& items, Visit visit) {
  std::vector<Place> places;
  places.reserve(items.size());
  for (const Value& item : items) places.emplace_back(rough_hash(item), places.size());
  auto is_before = [&](const Place& a, const Place& b) {
    return a.first != b.first ? a.first < b.first : precedes(items[a.second], items[b.second]);
  };
  std::stable_sort(places.begin(), places.end(), is_before);
  for (auto first = places.begin(), end = first; first != places.end(); first = end) {
    while (++end != places.end() && !is_before(*first, *end)) continue;
    visit(first, end);
  }
}

Value set(const Call& call) {
  const std::vector<Value> items = call.has(0) ? items_of(call[0]) : std::vector<Value>();
  std::vector<Value> distinct;
  each_run(items, [&](auto first, auto) { distinct.push_back(items[first->second]); });
  std::stable_sort(distinct.begin(), distinct.end(), precedes);
  return list_of(distinct, call);
}

Value counts(const Call& call) {
  const std::vector<Value> items = items_of(call[0]);
  std::vector<i64> found(items.size());
  each_run(items, [&](auto first, auto end) {
    for (auto at = first; at != end; ++at) found[at->second] = end - first;
  });
  ListBuilder list(call.out, call.limit);
  for (const i64& count : found) list.add(scalar_view(I64, &count, sizeof count));
  return list.finish();
}

enum Side { ONLY_LEFT = 1, BOTH = 2, ONLY_RIGHT = 4 };

// Visits the items of two sets in order, with the side that has each.
template <class Visit> void merge(const Call& call, Visit visit) {
  const std::vector<Value> left = items_of(call[0]), right = items_of(call[1]);
  auto kinds_in = [](const std::vector<Value>& items) {
    int kinds = 0;
    for (const Value& item : items) kinds |= 1 << kind_of(item);
    return kinds & ~(1 << MISSING);
  };
  if (const int ours = kinds_in(left), theirs = kinds_in(right); ours && theirs && !(ours & theirs))
    refuse_unlike(left[0], right[0]);
  for (auto a = left.begin(), b = right.begin(); a != left.end() || b != right.end();) {
    const Order order = a == left.end() ? ABOVE : b == right.end() ? BELOW : rank(*a, *b);
    visit(order == ABOVE ? *b : *a, order == SAME ? BOTH : order == BELOW ? ONLY_LEFT : ONLY_RIGHT);
    a += order != ABOVE, b += order != BELOW;
  }
}

template <int KEPT> Value combined(const Call& call) {
  ListBuilder list(call.out, call.limit);
  merge(call, [&](const Value& item, Side side) {
    if (side & KEPT) list.add(item);
  });
  return list.finish();
}

// A number that compares with 0 as the first set does with the second.
Value compare_sets(const Call& call) {
  int sides = 0;
  merge(call, [&](const Value&, Side side) { sides |= side; });
  const double sign = sides & ONLY_LEFT ? (sides & ONLY_RIGHT ? NAN : 1) : -!!(sides & ONLY_RIGHT);
  return packed_number(Number::of(sign), call.out);
}

}  // namespace

const std::vector<Function> SET_FUNCTIONS = {
    {"set", set},
    {"counts", counts},
    {"set &", combined<BOTH>},
    {"set |", combined<ONLY_LEFT | BOTH | ONLY_RIGHT>},
    {"set -", combined<ONLY_LEFT>},
    {"set ^", combined<ONLY_LEFT | ONLY_RIGHT>},
    {"compare sets", compare_sets},
};

}  // namespace dscli
