// Seeded orders. Users rely on every one of them, so none may ever change.
#pragma once

#include <array>
#include <cmath>
#include <deque>

#include "ordering/keys.hpp"

namespace dscli {

using Words = std::array<u32, 4>;

inline Words philox(Words counter, u32 key0, u32 key1) {
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const u64 p = u64(0xD2511F53) * counter[0], q = u64(0xCD9E8D57) * counter[2];
    counter = {u32(q >> 32) ^ counter[1] ^ key0, u32(q), u32(p >> 32) ^ counter[3] ^ key1, u32(p)};
  }
  return counter;
}

// TensorFlow's stream of random words for a pair of seeds.
class PhiloxStream {
 public:
  PhiloxStream(u32 first, u32 second, u64 skip = 0) : first_(first), second_(second), next_(skip) {
    refill();
  }

  u32 next() {
    const u32 word = words_[next_++ % 4];
    if (next_ % 4 == 0) refill();
    return word;
  }

 private:
  u32 first_, second_;
  u64 next_;
  Words words_;

  void refill() { words_ = philox({u32(next_ / 4), u32(next_ / 4 >> 32), second_, 0}, first_, 0); }
};

// tf.data's shuffle(buffer_size).
class ShuffleBuffer {
 public:
  ShuffleBuffer(u64 capacity, u32 first, u32 second) : capacity_(capacity), words_(first, second) {}
  ShuffleBuffer(const ShuffleBuffer&) = delete;

  void add(const Batch& in, Batch& out) {
    out.form = form_.join(in.form);
    for (const Row& row : in.rows) {
      queue_.push_back({row, std::make_unique<u8[]>(row.size)});
      copy_bytes(queue_.back().bytes.get(), row.data, row.size);
      if (queue_.size() == capacity_) emit(out);
    }
  }

  void drain(size_t limit, Batch& out) {
    out.form = form_;
    while (!queue_.empty() && out.is_below(limit)) emit(out);
  }

 private:
  struct Held {
    Row row;
    std::unique_ptr<u8[]> bytes;
  };
  u64 capacity_;
  PhiloxStream words_;
  std::deque<Held> queue_;
  Form form_;

  void emit(Batch& out) {
    std::swap(queue_.front(), queue_[words_.next() % queue_.size()]);
    const Held& front = queue_.front();
    out.copy(front.row.holding(front.bytes.get(), front.row.size));
    queue_.pop_front();
  }
};

// The draws of tf.data's sample_from_datasets.
class WeightedDraws {
 public:
  WeightedDraws(const std::vector<double>& weights, u32 first, u32 second) : words_(first, second) {
    std::vector<double> logs;
    for (double weight : weights) logs.push_back(float(std::log(double(float(weight)))));
    const double top = *std::max_element(logs.begin(), logs.end());
    double total = 0;
    for (double log : logs) totals_.push_back(total += std::exp(log - top));
  }

  size_t operator()() {
    const u32 a = words_.next(), b = words_.next();
    const Words mixed = philox({a, 0, b, 0}, 0x3EC8F720, 0x02461E29);
    const Words x = philox({0, 0, mixed[2], mixed[3]}, mixed[0], mixed[1]);
    const double uniform = double(u64(x[0] & 0xFFFFF) << 32 | x[1]) * 0x1p-52;
    return std::upper_bound(totals_.begin(), totals_.end() - 1, uniform * totals_.back()) -
           totals_.begin();
  }

 private:
  PhiloxStream words_;
  std::vector<double> totals_;
};

// A record's rank in a full shuffle. It depends on nothing but these three, and never ties.
class ShuffleRank {
 public:
  ShuffleRank(u64 seed, u64 epoch)
      : inner_(mix64(seed + 0x9E3779B97F4A7C15ULL)), outer_(mix64(inner_ ^ mix64(epoch + 1))) {}
  u64 operator()(u64 position) const { return mix64(mix64(position + inner_) ^ outer_); }
  u64 position_of(u64 rank) const { return unmix(unmix(rank) ^ outer_) - inner_; }

 private:
  u64 inner_, outer_;

  static u64 unmix(u64 x) {
    x = (x ^ x >> 31 ^ x >> 62) * 0x319642B2D24D8EC3ULL;
    x = (x ^ x >> 27 ^ x >> 54) * 0x96DE1B173F119089ULL;
    return x ^ x >> 30 ^ x >> 60;
  }
};

inline void add_shuffle_keys(const Batch& in, u64 seed, u64 epoch, u64 position, Batch& out) {
  const ShuffleRank rank(seed, epoch);
  out.form = Form::keyed(in.form);
  out.rows.reserve(in.rows.size());
  out.data.room(in.bytes + 12 * in.rows.size());
  for_each_row(in, out, [&](const Row& row) {
    out.data.put<u32>(8);
    put_big_endian(out.data, rank(position++));
    out.data.append(row.text());
    out.commit(row);
  });
}

}  // namespace dscli
