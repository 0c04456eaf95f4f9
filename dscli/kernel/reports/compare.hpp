// Comparing two streams by value: pair by pair, or as sorted multisets.
#pragma once

#include <set>
#include <tuple>
#include <unordered_map>

#include "json/print.hpp"
#include "ordering/keys.hpp"

namespace dscli {

// Rounds the floats of some fields to float32, so that their keys compare at that width.
// With `for_key` they are written as float64, whose key needs no search for the shortest digits.
class Narrower {
 public:
  Narrower(const Paths& paths, bool for_key)
      : paths_(paths.begin(), paths.end()), for_key_(for_key) {}

  void operator()(const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    path_ = is_object(record.tag) ? "" : BARE_NAME;
    write(record, paths_.count(path_), out);
  }

 private:
  std::set<std::string> paths_;
  bool for_key_;
  std::string path_;

  void write(const Value& value, bool narrow, Buffer& out) {
    if (is_object(value.tag)) {
      const size_t start = open_container(out, value.tag), parent = path_.size();
      for (Members members(value); members.more(); path_.resize(parent)) {
        const Member member = members.next();
        path_.append(parent ? "/" : "").append(member.key);
        write_key(out, member.key);
        write(member.value, paths_.count(path_), out);
      }
      close_container(out, start, value.count);
    } else if (value.tag == LIST || (value.tag == TENSOR && narrow)) {
      write_each_item(value, out, [&](const Value& item) { write(item, narrow, out); });
    } else if (narrow && is_real(value.tag) && !is_integer(value.tag) && rounds(as_double(value))) {
      if (for_key_) write_fixed(out, F64, double(float(as_double(value))));
      else write_fixed(out, F32, float(as_double(value)));
    } else {
      write_value(out, value);
    }
  }

  // Nothing may become zero or infinite.
  static bool rounds(double number) {
    const float narrow = float(number);
    return std::isfinite(narrow) && (narrow != 0 || number == 0);
  }
};

// The positions at which two equally long batches have different keys.
inline void find_unequal(const Batch& left, const Batch& right, const Converter& left_key,
                         const Converter& right_key, bool same_codec,
                         std::vector<size_t>& positions, Batch& status) {
  require(left.rows.size() == right.rows.size(), "the batches must be equally long");
  Converted first(left_key.giving(Form::KEYS, left)), second(right_key.giving(Form::KEYS, right));
  const Row* current = nullptr;
  try {
    for (size_t at = 0; at < left.rows.size(); ++at) {
      if (same_codec && left.rows[at].text() == right.rows[at].text()) continue;
      const Text key = first(*(current = &left.rows[at])).text();
      if (key != second(*(current = &right.rows[at])).text()) positions.push_back(at);
    }
  } catch (Fault& fault) {
    status.stop(std::move(fault), *current);
  }
}

struct Change {
  std::string path, left, right;  // a side is empty where it lacks the field
};

// Says where two values differ.
class ChangeFinder {
 public:
  std::vector<Change> changes;

  explicit ChangeFinder(bool unwrap_lists) : unwrap_lists_(unwrap_lists), writer_(unwrap_lists) {}

  void compare(const Row& left, const Row& right) {
    compare(value_at(left.data), value_at(right.data), "");
  }

 private:
  bool unwrap_lists_;
  KeyWriter writer_;
  Buffer first_, second_;

  bool equal(const Value& left, const Value& right) {
    first_.clear();
    second_.clear();
    writer_.write(left, first_);
    writer_.write(right, second_);
    return first_.text() == second_.text();
  }

  Value single(const Value& value) const {
    return is_list(value.tag) && value.count == 1 && (value.feature || unwrap_lists_)
               ? single(Items(value).next())
               : value;
  }

  void compare(Value left, Value right, const std::string& path) {
    if (equal(left, right)) return;
    left = single(left);
    right = single(right);
    if (is_object(left.tag) && is_object(right.tag)) return compare_objects(left, right, path);
    if (is_list(left.tag) && is_list(right.tag) && left.count == right.count) {
      Items a(left), b(right);
      for (size_t at = 0; a.more(); ++at) {
        const Value x = a.next(), y = b.next();
        if (!equal(x, y))
          return compare(x, y, concat({path.empty() ? BARE_NAME : path, "[", at, "]"}));
      }
    }
    Change change{path, describe(left), describe(right)};
    if (change.left == change.right) tell_apart(left, right, change);
    changes.push_back(std::move(change));
  }

  // For values whose short forms are alike.
  static void tell_apart(const Value& left, const Value& right, Change& change) {
    if (is_list(left.tag) && is_list(right.tag)) {
      change.left = concat({"a list of ", left.count});
      change.right = concat({"a list of ", right.count});
    } else if (is_text(left.tag) && is_text(right.tag)) {
      size_t at = 0;
      while (at < std::min(left.size, right.size) && left.data[at] == right.data[at]) ++at;
      change.path = concat({change.path.empty() ? BARE_NAME : change.path, "[byte ", at, ":]"});
      change.left = excerpt(left.text(), at);
      change.right = excerpt(right.text(), at);
    }
  }

  static std::string excerpt(Text text, size_t start) {
    size_t stop = std::min(text.size(), start + 24);
    auto continues = [&](size_t at) { return at < text.size() && (u8(text[at]) & 0xC0) == 0x80; };
    for (int step = 0; step < 3 && start && continues(start); ++step) --start;
    for (int step = 0; step < 3 && continues(stop); ++step) ++stop;
    return concat({describe(scalar_view(BYTES, text.data() + start, stop - start)),
                   stop < text.size() ? "..." : ""});
  }

  void compare_objects(const Value& left, const Value& right, const std::string& path) {
    auto below = [&](Text key) { return concat({path, path.empty() ? "" : "/", key}); };
    std::unordered_map<Text, Value> others;
    for (const Member& member : Members(right)) others[member.key] = member.value;
    for (const Member& member : Members(left)) {
      if (auto other = others.extract(member.key))
        compare(member.value, other.mapped(), below(member.key));
      else changes.push_back({below(member.key), describe(member.value), ""});
    }
    for (const Member& member : Members(right)) {
      if (others.count(member.key))
        changes.push_back({below(member.key), "", describe(member.value)});
    }
  }
};

// All the rows that have one key.
struct Match {
  u64 times[2] = {0, 0};
  Row first[2] = {};
  std::string row;  // the first of all

  auto place() const {
    const Row& at = first[!times[0]];
    return std::make_tuple(at.source, u64(at.origin.index));
  }
};

// Counts rows that come sorted by key, each marked with its side (0 or 1), and keeps the earliest
// matches of each sort.
class Matcher {
 public:
  u64 records[2] = {0, 0};
  u64 surplus[2] = {0, 0};  // rows that have no partner on the other side
  u64 in_shared[2] = {0, 0};
  u64 shared = 0;
  std::vector<Match> surplus_examples[2], shared_examples;

  explicit Matcher(size_t examples) : examples_(examples) {}

  void add(const Batch& sorted) {
    for (const Row& keyed : sorted.as(Form::keyed(Form::SIDED)).rows) {
      const Row row = row_of(keyed);
      if (key_of(keyed) != key_) {
        finish();
        key_ = key_of(keyed);
        current_.row = row.text().substr(1);
      }
      const u8 side = *row.data;
      if (!current_.times[side]++) current_.first[side] = row;
    }
  }

  void finish() {
    u64* times = current_.times;
    const bool is_shared = times[0] && times[1] && key_ != UNEQUAL_KEY;
    shared += is_shared;
    if (is_shared) consider(shared_examples);
    for (int side = 0; side < 2; ++side) {
      records[side] += times[side];
      if (is_shared) in_shared[side] += times[side];
      if (times[side] <= times[!side]) continue;
      surplus[side] += times[side] - times[!side];
      consider(surplus_examples[side]);
    }
    times[0] = times[1] = 0;
  }

 private:
  size_t examples_;
  std::string key_;
  Match current_;

  void consider(std::vector<Match>& kept) const {
    auto at = kept.end();
    while (at != kept.begin() && current_.place() < at[-1].place()) --at;
    if (size_t(at - kept.begin()) >= examples_) return;
    kept.insert(at, current_);
    if (kept.size() > examples_) kept.pop_back();
  }
};

}  // namespace dscli
