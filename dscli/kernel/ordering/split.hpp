// Assigns rows to the parts of a split. Users rely on the outcome, so it may never change.
#pragma once

#include <map>
#include <numeric>

#include "ordering/key_table.hpp"
#include "ordering/random.hpp"

namespace dscli {

using Histogram = std::map<u64, u64>;  // how many classes there are of each size

DSCLI_INLINE Row in_part(Row row, size_t part) {
  row.origin.part = part;
  return row;
}

inline void assign_by_hash(const Batch& in, u64 seed, const std::vector<u64>& bounds, Batch& out) {
  require(!bounds.empty(), "there must be a part");
  out.form = in.inside_keys();
  out.rows.reserve(in.rows.size());
  for (const Row& keyed : in.rows) {
    const auto bound =
        std::upper_bound(bounds.begin(), bounds.end() - 1, hash_key(key_of(keyed), seed) >> 1);
    out.borrow(in_part(row_of(keyed), bound - bounds.begin()));
  }
}

// The rows are borrowed from `in`, which therefore comes last.
inline void in_parts_of(const Batch& marks, const Batch& in, Batch& out) {
  require(marks.rows.size() == in.rows.size(), "each row needs a mark");
  out.form = in.form;
  out.rows.reserve(in.rows.size());
  for (const Row& row : in.rows) out.borrow(in_part(row, marks.rows[out.rows.size()].origin.part));
}

inline Histogram count_parts(const Batch& in) {
  Histogram counts;
  for (const Row& row : in.rows) ++counts[row.origin.part];
  return counts;
}

// The size of each class, while they all fit in memory.
struct Classes {
  KeyTable keys;
  std::vector<u64> sizes;

  size_t held(size_t parts) const { return keys.held() + 8 * sizes.size() * (parts + 5); }

  void add(const Batch& in) {
    in.inside_keys();
    for (const Row& keyed : in.rows) {
      const size_t number = keys.add(key_of(keyed));
      if (number == sizes.size()) sizes.push_back(0);
      ++sizes[number];
    }
  }

  Histogram histogram() const {
    Histogram found;
    for (u64 size : sizes) ++found[size];
    return found;
  }
};

// The size of each class, from numbered rows in sorted order: one row of 8 bytes for each.
class SortedClasses {
 public:
  const Histogram& histogram() const { return histogram_; }

  void add(const Batch& in, Batch& out) {
    inside_numbers(in);
    for (const Row& numbered : in.rows) {
      if (changes_(numbered)) finish(out);
      ++size_;
    }
  }

  void finish(Batch& out) {
    if (!size_) return;
    out.form = Form::SIZES;
    ++histogram_[size_];
    out.data.put(std::exchange(size_, 0));
    out.commit(Row{});
  }

 private:
  Histogram histogram_;
  KeyChanges changes_;
  u64 size_ = 0;
};

// Each class has a *quota*: how many rows it has left, and how many of those each part is owed.
// A row goes to a part with the odds of what is owed, which makes every exact split equally likely.
class PartAssigner {
 public:
  // The ranks are those of an epoch that no shuffle reaches, so one seed can serve both.
  PartAssigner(size_t parts, u64 seed, bool consecutive)
      : parts_(parts), seed_(seed), consecutive_(consecutive), rank_(seed, ~u64(1)) {
    require(parts, "there must be a part");
  }

  // All the classes of one size owe the parts these `totals` between them. The first
  // `started` of those classes are dealt elsewhere.
  void allot(u64 size, u64 classes, const std::vector<u64>& totals, u64 started) {
    const Wide total = std::accumulate(totals.begin(), totals.end(), Wide(0));
    require(classes && total == Wide(size) * classes,
            "the totals must add up to the classes' rows");
    allotted_[size] = {classes, started, totals};
  }

  void start_one_class(u64 size) {
    quotas_.resize(parts_ + 1);
    fill_quota(size, quotas_.data());
  }

  // For one class. A draw needs only a position, so the quota at any later row is cheap to find.
  std::vector<u64> skip(u64 count) {
    for (u64* own = quota(0); count--;) draw(own, position_++);
    return quotas_;
  }

  void resume(u64 position, std::vector<u64> quota) {
    require(quota.size() == parts_ + 1, "this is no quota");
    position_ = position, quotas_ = std::move(quota);
  }

  // In the order in which the sort would bring them, so that memory has no say in the outcome.
  void start_classes(const Classes* classes) {
    classes_ = classes;
    const KeyTable& keys = classes->keys;
    std::vector<std::pair<u64, size_t>> order;
    order.reserve(keys.size());
    for (size_t number = 0; number < keys.size(); ++number)
      order.push_back({hash_key(keys.key(number), seed_), number});
    std::sort(order.begin(), order.end(), [&](const auto& a, const auto& b) {
      return a.first != b.first ? a.first < b.first : keys.key(a.second) < keys.key(b.second);
    });
    quotas_.resize((parts_ + 1) * (keys.size() + 1));  // the last, empty one is for unknown keys
    for (const auto& [hash, number] : order) fill_quota(classes->sizes[number], quota(number));
  }

  void assign(const Batch& in, Batch& out) {
    out.form = classes_ ? in.inside_keys() : in.form;
    out.rows.reserve(in.rows.size());
    for_each_row(in, out, [&](const Row& row) {
      const size_t number = classes_ ? classes_->keys.find(key_of(row)) : 0;
      out.borrow(in_part(classes_ ? row_of(row) : row, draw(quota(number), position_++)));
    });
  }

  size_t sizes_ahead() const { return sizes_.size(); }

  void expect_sizes(const Batch& in) {
    for (const Row& row : in.as(Form::SIZES).rows) sizes_.push_back(load<u64>(row.data));
  }

  void assign_sorted(const Batch& in, Batch& out) {
    out.form = Form::keyed(inside_numbers(in));
    for_each_row(in, out, [&](const Row& numbered) {
      require_form(row_of(numbered).size >= 8, "keys that `take_seen` gave have no rows to assign");
      if (changes_(numbered)) {
        start_one_class(sizes_.at(0));
        sizes_.pop_front();
      }
      key_by_position(in_part(numbered, draw(quota(0), position_of(numbered))), out);
    });
  }

 private:
  struct Allotment {
    u64 classes, started;
    std::vector<u64> totals;
  };
  size_t parts_;
  u64 seed_;
  bool consecutive_;
  ShuffleRank rank_;
  std::map<u64, Allotment> allotted_;
  std::vector<u64> quotas_;
  const Classes* classes_ = nullptr;
  u64 position_ = 0;
  std::deque<u64> sizes_;
  KeyChanges changes_;

  u64* quota(size_t number) { return &quotas_.at(number * (parts_ + 1)); }

  // Lay the totals end to end and pass them round: each class gets an even share of every part.
  void fill_quota(u64 size, u64* quota) {
    Allotment& allotment = allotted_.at(size);
    u64 end = allotment.started++, before = 0;
    quota[0] = size;
    for (size_t part = 0; part < parts_; ++part) {
      end += allotment.totals.at(part);
      quota[part + 1] = end / allotment.classes - before;
      before += quota[part + 1];
    }
  }

  DSCLI_INLINE size_t draw(u64* quota, u64 position) {
    if (!quota[0]) fail(UNEXPECTED, "this record was not there when split counted its input");
    u64 ticket =
        consecutive_ ? 0 : u64(static_cast<unsigned __int128>(rank_(position)) * quota[0] >> 64);
    size_t part = 0;
    while (part + 1 < parts_ && ticket >= quota[part + 1]) ticket -= quota[++part];
    --quota[0];
    --quota[part + 1];
    return part;
  }
};

}  // namespace dscli
