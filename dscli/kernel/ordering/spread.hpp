// How the hashes of `split --by` lie, in bounded memory. `operations/hash_gaps.py` judges that.
#pragma once

#include <set>

#include "ordering/key_table.hpp"

namespace dscli {

class HashSpread {
 public:
  explicit HashSpread(u64 seed) : seed_(seed) {}

  void add(const Batch& in) {
    in.inside_keys();
    for (const Row& keyed : in.rows) add_hash(hash_key(key_of(keyed), seed_));
  }

  // All that it keeps. `merge` takes it, for the spread of several.
  std::pair<int, std::vector<u64>> state() const {
    std::vector<u64> hashes(sample_.begin(), sample_.end());
    for (const auto [least, most] : extents()) hashes.insert(hashes.end(), {least, most});
    return {level_, hashes};
  }

  void merge(int level, const std::vector<u64>& hashes) {
    require(level < 64, "this is no level");
    while (level_ < level) thin_out();
    for (u64 hash : hashes) add_hash(hash);
  }

  // Exact up to SAMPLE, and within a few percent beyond.
  u64 distinct() const { return u64(sample_.size()) << level_; }

  // The least and the greatest hash of each bucket that has any, in order.
  std::vector<std::pair<u64, u64>> extents() const {
    std::vector<std::pair<u64, u64>> filled;
    for (const auto& bucket : buckets_)
      if (bucket.first <= bucket.second) filled.push_back(bucket);
    return filled;
  }

 private:
  static constexpr size_t BUCKET_BITS = 12, SAMPLE = 4096;
  u64 seed_;
  std::vector<std::pair<u64, u64>> buckets_{size_t(1) << BUCKET_BITS, {UINT64_MAX, 0}};
  std::set<u64> sample_;  // the hashes whose lowest `level_` bits are zero
  int level_ = 0;

  bool is_sampled(u64 hash) const { return !(hash & ((u64(1) << level_) - 1)); }

  DSCLI_INLINE void add_hash(u64 hash) {
    auto& [least, most] = buckets_[hash >> (64 - BUCKET_BITS)];
    least = std::min(least, hash), most = std::max(most, hash);
    if (!is_sampled(hash)) return;
    for (sample_.insert(hash); sample_.size() > SAMPLE;) thin_out();
  }

  void thin_out() {
    ++level_;
    for (auto at = sample_.begin(); at != sample_.end();)
      at = is_sampled(*at) ? std::next(at) : sample_.erase(at);
  }
};

}  // namespace dscli
