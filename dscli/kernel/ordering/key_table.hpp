// What `dedup` and `split` share: a hash of keys, a table of keys, and the way beyond memory.
//
// When its table is full, a stage *numbers* its keyed rows (key | u64 position | the row), sorts
// them by key, decides about each, and sorts them back by position.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "ordering/keys.hpp"
#include "rows/block.hpp"

namespace dscli {

// `split --by` rests on this, so it must never change.
inline u64 hash_key(Text key, u64 seed) {
  constexpr u64 GOLDEN = 0x9E3779B97F4A7C15ULL;
  u64 hash = mix64(mix64(seed + GOLDEN) ^ key.size());
  for (; key.size() >= 8; key.remove_prefix(8))
    hash = mix64((hash + GOLDEN) ^ load<u64>(key.data()));
  u64 rest = 0;
  copy_bytes(reinterpret_cast<u8*>(&rest), bytes_of(key), key.size());
  return mix64((hash + GOLDEN) ^ rest);
}

// For tables alone, where no result depends on it. It is several times faster on long keys.
inline u64 table_hash(Text key) {
  constexpr u64 FIRST = 0x9E3779B97F4A7C15ULL, SECOND = 0xBF58476D1CE4E5B9ULL;
  auto folded = [](u64 state, const char* words, u64 mask) {
    const auto product = __uint128_t(load<u64>(words) ^ mask) * (load<u64>(words + 8) ^ state);
    return state + (u64(product) ^ u64(product >> 64));
  };
  if (key.size() >= 8 && key.size() <= 16)  // as a number's is
    return mix64(mix64(load<u64>(key.data()) ^ key.size()) +
                 load<u64>(key.data() + key.size() - 8));
  u64 one = SECOND ^ key.size(), other = FIRST;
  for (; key.size() > 32; key.remove_prefix(32))
    one = folded(one, key.data(), FIRST), other = folded(other, key.data() + 16, SECOND);
  return hash_key(key, one + other);
}

// In a large table, finding a page takes longer than fetching from it, and so does mapping a fresh
// one. The advice covers every page of the block, or `realloc` could no longer move it whole.
inline void prefer_huge_pages([[maybe_unused]] const void* block, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  const uintptr_t start = uintptr_t(block) & ~uintptr_t(getpagesize() - 1);
  if (size >= 4 << 20)
    madvise(reinterpret_cast<void*>(start), uintptr_t(block) - start + size + 16, MADV_HUGEPAGE);
#endif
}

// Numbers distinct keys from 0, in the order in which they are first seen.
class KeyTable {
 public:
  KeyTable() = default;
  explicit KeyTable(size_t expected) {
    size_t slots = slots_.size();
    while (3 * slots <= 4 * expected) slots *= 2;
    if (slots > slots_.size()) grow(slots);
  }

  size_t size() const { return ends_.size() - 1; }
  // With the room that the next growth takes.
  size_t held() const { return keys_.size() + 16 * (ends_.size() + slots_.size()); }
  Text key(size_t number) const {
    return text_of(keys_.data() + ends_[number], ends_[number + 1] - ends_[number]);
  }

  // The key's number, or size() if it has none.
  size_t find(Text key) const { return find(key, table_hash(key)); }

  size_t find(Text key, u64 hash) const {
    const u64 slot = slots_[place_of(key, hash)];
    return slot ? (slot & NUMBER_BITS) - 1 : size();
  }

  // Visits each row with the hash of its key. A lookup waits on memory three times, for a slot, its
  // key's end and that key, so each is asked for some rows ahead.
  template <class Visit> void fetching(const std::vector<Row>& keyed, Visit visit) const {
    u64 hashes[GROUP];
    size_t numbers[GROUP];
    for (size_t first = 0; first < keyed.size(); first += GROUP) {
      const Row* rows = &keyed[first];
      const size_t count = std::min(GROUP, keyed.size() - first), mask = slots_.size() - 1;
      for (size_t i = 0; i < count; ++i)
        __builtin_prefetch(&slots_[(hashes[i] = table_hash(key_of(rows[i]))) & mask]);
      for (size_t i = 0; i < count; ++i) {
        size_t at = hashes[i] & mask;
        while (slots_[at] && (slots_[at] ^ hashes[i]) > NUMBER_BITS) at = (at + 1) & mask;
        const u64* end = &ends_[numbers[i] = (slots_[at] & NUMBER_BITS) - !!slots_[at]];
        __builtin_prefetch(end), __builtin_prefetch(end + 1);
      }
      for (size_t i = 0; i < count; ++i) {
        const uintptr_t start = uintptr_t(keys_.data()) + ends_[numbers[i]];
        __builtin_prefetch((void*)start), __builtin_prefetch((void*)(start + 15));
      }
      for (size_t i = 0; i < count; ++i) visit(rows[i], hashes[i]);
    }
  }

  size_t add(Text key) { return add(key, table_hash(key)); }

  size_t add(Text key, u64 hash) {
    if (4 * size() >= 3 * slots_.size()) grow(2 * slots_.size());
    u64& slot = slots_[place_of(key, hash)];
    if (!slot) {
      const size_t capacity = keys_.capacity();
      keys_.append(key);
      if (keys_.capacity() != capacity) prefer_huge_pages(keys_.data(), keys_.capacity());
      ends_.push_back(keys_.size());
      slot = (hash & ~NUMBER_BITS) | size();
    }
    return (slot & NUMBER_BITS) - 1;
  }

 private:
  // A slot is empty, or the top of a key's hash and its number plus one.
  static constexpr u64 NUMBER_BITS = (u64(1) << 40) - 1;
  static constexpr size_t GROUP = 32;  // lookups that wait on memory together
  std::vector<u64> slots_ = std::vector<u64>(16), ends_{0};
  Buffer keys_;

  // `memcmp` reads ahead, into memory that was not fetched.
  DSCLI_INLINE bool is_key(size_t number, Text wanted) const {
    const Text own = key(number);
    if (own.size() != wanted.size() || own.size() < 4) return own == wanted;
    return same_bytes(bytes_of(own), bytes_of(wanted), own.size());
  }

  DSCLI_INLINE size_t place_of(Text wanted, u64 hash) const {
    for (size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const u64 slot = slots_[at];
      if (!slot || ((slot ^ hash) <= NUMBER_BITS && is_key((slot & NUMBER_BITS) - 1, wanted)))
        return at;
    }
  }

  void grow(size_t larger) {
    slots_ = std::vector<u64>();
    slots_.reserve(larger);
    ends_.reserve(larger / 4 * 3 + 1);
    prefer_huge_pages(slots_.data(), 8 * slots_.capacity());
    prefer_huge_pages(ends_.data(), 8 * ends_.capacity());
    slots_.resize(larger);
    u64 hashes[GROUP];
    for (size_t first = 0; first < size(); first += GROUP) {
      const size_t count = std::min(GROUP, size() - first);
      for (size_t i = 0; i < count; ++i)
        __builtin_prefetch(&slots_[(hashes[i] = table_hash(key(first + i))) & (larger - 1)]);
      for (size_t i = 0; i < count; ++i)
        slots_[place_of(key(first + i), hashes[i])] = (hashes[i] & ~NUMBER_BITS) | (first + i + 1);
    }
  }
};

// Each key is led by its hash, so that the sort meets keys in a seeded order and ties end early.
inline void write_hashed_key(Text key, u64 seed, Buffer& out) {
  out.put(checked_size(8 + key.size()));
  put_big_endian(out, hash_key(key, seed));
  out.append(key);
}

constexpr Form numbered_form(Form rows) { return Form::keyed(rows.under(Form::NUMBERED)); }
inline Form inside_numbers(const Batch& in) { return in.inside_keys().inside(Form::NUMBERED); }

inline void number_rows(const Batch& in, u64 seed, u64 position, Batch& out) {
  out.form = numbered_form(in.inside_keys());
  out.rows.reserve(in.rows.size());
  out.data.room(in.bytes + 16 * in.rows.size());
  for_each_row(in, out, [&](const Row& keyed) {
    write_hashed_key(key_of(keyed), seed, out.data);
    put_big_endian(out.data, position++);
    out.data.append(row_of(keyed).text());
    out.commit(keyed);
  });
}

DSCLI_INLINE u64 position_of(const Row& numbered) {
  return __builtin_bswap64(load<u64>(row_of(numbered).data));
}

DSCLI_INLINE void key_by_position(const Row& numbered, Batch& out) {
  out.data.put<u32>(8);
  out.data.append(row_of(numbered).text());
  out.commit(numbered);
}

// Notices where the key changes in sorted rows. No key is empty.
class KeyChanges {
 public:
  bool operator()(const Row& keyed) {
    if (key_of(keyed) == last_) return false;
    last_ = key_of(keyed);
    return true;
  }

 private:
  std::string last_;
};

class Deduplicator {
 public:
  size_t held() const { return seen_.held(); }

  void keep_new(const Batch& in, Batch& out) {
    out.form = in.inside_keys();
    seen_.fetching(in.rows, [&](const Row& keyed, u64 hash) {
      const size_t known = seen_.size();
      if (key_of(keyed) == UNEQUAL_KEY || seen_.add(key_of(keyed), hash) == known)
        out.borrow(row_of(keyed));
    });
  }

  // Hands over about `limit` bytes of the keys seen, as numbered rows with nothing after the key.
  void take_seen(size_t limit, Batch& out) {
    out.form = numbered_form(Form::BYTES);
    for (; taken_ < seen_.size() && out.is_below(limit); ++taken_) {
      write_hashed_key(seen_.key(taken_), 0, out.data);
      out.commit(Row{});
    }
    if (taken_ == seen_.size()) seen_ = KeyTable(), taken_ = 0;
  }

  void keep_sorted(const Batch& in, Batch& out) {
    out.form = Form::keyed(inside_numbers(in));
    for (const Row& numbered : in.rows)
      if ((changes_(numbered) || key_of(numbered).substr(8) == UNEQUAL_KEY) &&
          row_of(numbered).size)
        key_by_position(numbered, out);
  }

 private:
  KeyTable seen_;
  size_t taken_ = 0;
  KeyChanges changes_;
};

}  // namespace dscli
