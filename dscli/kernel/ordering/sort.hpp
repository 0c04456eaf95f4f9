// The in-memory halves of the external sort: ordering a run of keyed rows, and merging runs.
#pragma once

#include "ordering/keys.hpp"

namespace dscli {

// Eight bytes of a key as a number that sorts as they do.
DSCLI_INLINE u64 key_word(Text key, size_t offset) {
  if (key.size() >= offset + 8) return __builtin_bswap64(load<u64>(key.data() + offset));
  u64 word = 0;
  for (size_t at = offset; at < key.size(); ++at)
    word |= u64(u8(key[at])) << (56 - 8 * (at - offset));
  return word;
}

// A stable sort. The batches must outlive it.
class RunSorter {
 public:
  void add(const Batch* batch) {
    batches_.push_back(batch);
    count_ += batch->rows.size();
  }

  // Divides the rows into ranges of keys, about equal if the keys allow it. Each is then sorted.
  void divide(size_t parts) {
    require(parts && parts <= MOST_PARTS, "there are too many parts, or none");
    entries_.reserve(count_);
    for (size_t batch = 0; batch < batches_.size(); ++batch)
      for (size_t row = 0; row < batches_[batch]->rows.size(); ++row)
        entries_.push_back(
            {key_word(key_of(batches_[batch]->rows[row]), 0), u64(batch) << 32 | row});
    bounds_.assign(parts + 1, count_);
    bounds_[0] = 0;
    if (parts == 1 || !count_) return;
    std::vector<u64> sample(SAMPLE * parts);
    for (size_t at = 0; at < sample.size(); ++at) sample[at] = entries_[mix64(at) % count_].word;
    std::sort(sample.begin(), sample.end());
    auto part_of = [&](const Entry& entry) {
      size_t part = 0;
      for (size_t next = 1; next < parts; ++next) part += entry.word >= sample[SAMPLE * next];
      return part;
    };
    size_t starts[MOST_PARTS + 1] = {};
    for (const Entry& entry : entries_) ++starts[part_of(entry) + 1];
    for (size_t part = 1; part <= parts; ++part) bounds_[part] = starts[part] += starts[part - 1];
    std::vector<Entry> divided(count_);
    for (const Entry& entry : entries_) divided[starts[part_of(entry)]++] = entry;
    entries_.swap(divided);
  }

  // Parts may be sorted side by side.
  void sort(size_t part) {
    require(part + 1 < bounds_.size(), "there is no such part");
    std::vector<Entry> spare;
    // Ties are settled on the next eight bytes, so comparisons never leave this array.
    std::vector<Span> todo{{bounds_[part], bounds_[part + 1], 0}};
    while (!todo.empty()) {
      const Span span = todo.back();
      todo.pop_back();
      sort_words(entries_.data() + span.first, entries_.data() + span.last, spare);
      size_t rows_asked = span.first + 1, keys_asked = rows_asked;
      for (size_t first = span.first, last; first < span.last; first = last) {
        // Tied keys lie all over memory.
        for (; rows_asked < std::min(first + 48, span.last); ++rows_asked)
          if (is_tied(rows_asked, span)) __builtin_prefetch(&row_at(entries_[rows_asked]));
        for (; keys_asked < std::min(first + 24, span.last); ++keys_asked)
          if (is_tied(keys_asked, span)) __builtin_prefetch(row_at(entries_[keys_asked]).data);
        for (last = first + 1; last < span.last && entries_[last].word == entries_[first].word;)
          ++last;
        Span tie{first, last, span.offset};
        if (last - first > 1 && load_differing_words(tie)) todo.push_back(tie);
      }
    }
  }

  // Where the rows stood, counting through the batches, as int64s in their sorted order.
  void write_order(Buffer& out) const {
    std::vector<u64> starts{0};
    for (const Batch* batch : batches_) starts.push_back(starts.back() + batch->rows.size());
    out.room(8 * entries_.size());
    for (const Entry& entry : entries_) out.put(starts[entry.place >> 32] + u32(entry.place));
  }

  // Copies out the next rows, about `limit` bytes of them.
  void take(size_t limit, Batch& out) {
    out.data.room(limit);
    for (; next_ < entries_.size() && out.is_below(limit); ++next_) {
      if (next_ + 32 < entries_.size()) {
        __builtin_prefetch(&row_at(entries_[next_ + 32]));
        const Row& soon = row_at(entries_[next_ + 16]);
        for (size_t at = 0; at < std::min<size_t>(soon.size + 63, 256); at += 64)
          __builtin_prefetch(soon.data + at);
      }
      const Row& row = row_at(entries_[next_]);
      if (row.size > limit) out.borrow(row);
      else out.copy(row);
      if (row.size > limit) limit = 0;
    }
  }

 private:
  struct Entry {
    u64 word, place;
    bool operator<(const Entry& other) const {
      return word != other.word ? word < other.word : place < other.place;
    }
  };
  struct Span {
    size_t first, last, offset;
  };
  std::vector<const Batch*> batches_;
  static constexpr size_t MOST_PARTS = 8, SAMPLE = 128;
  std::vector<Entry> entries_;
  std::vector<size_t> bounds_;
  size_t count_ = 0, next_ = 0;

  const Row& row_at(const Entry& entry) const {
    return batches_[entry.place >> 32]->rows[u32(entry.place)];
  }

  // A radix sort from the highest bit that differs. Entries come in order of place, and keep it.
  static void sort_words(Entry* first, Entry* last, std::vector<Entry>& spare) {
    const size_t count = last - first;
    if (count < 48) return std::sort(first, last);
    u64 differing = 0;
    for (const Entry* entry = first; entry < last; ++entry) differing |= entry->word ^ first->word;
    if (!differing) return;
    const int shift = std::max(0, 56 - __builtin_clzll(differing));
    size_t ends[257] = {};
    for (const Entry* entry = first; entry < last; ++entry) ++ends[u8(entry->word >> shift) + 1];
    for (int digit = 0; digit < 256; ++digit) ends[digit + 1] += ends[digit];
    spare.assign(first, last);
    for (const Entry& entry : spare) first[ends[u8(entry.word >> shift)]++] = entry;
    for (size_t digit = 0, start = 0; digit < 256; start = ends[digit++])
      if (ends[digit] - start > 1) sort_words(first + start, first + ends[digit], spare);
  }

  // For any entry of the span but the first.
  bool is_tied(size_t at, const Span& span) const {
    return (entries_[at].word == entries_[at - 1].word) |
           (at + 1 < span.last && entries_[at].word == entries_[at + 1].word);
  }

  // Moves on to the next words in which the keys differ. False if they all end before that.
  bool load_differing_words(Span& span) {
    for (bool more = true; more;) {
      span.offset += 8;
      more = false;
      u64 differing = 0;
      for (size_t at = span.first; at < span.last; ++at) {
        const Text key = key_of(row_at(entries_[at]));
        more |= key.size() > span.offset + 8;
        entries_[at].word = key_word(key, span.offset);
        differing |= entries_[at].word ^ entries_[span.first].word;
      }
      if (differing) return true;
    }
    return false;
  }
};

// Merges sorted runs that arrive a batch at a time. Among equal keys, the earlier run wins.
class RunMerger {
 public:
  // The batch, which must not be empty, must live until `merge` asks for its run again.
  void supply(size_t run, const Batch* batch) {
    const Row* first = batch->rows.data();
    heap_.push_back({key_word(key_of(*first), 0), run, first, first + batch->rows.size()});
    std::push_heap(heap_.begin(), heap_.end(), later);
  }

  bool empty() const { return heap_.empty(); }

  // Copies rows until `limit` bytes are out (-1), or a run's batch is spent (that run).
  i64 merge(size_t limit, Batch& out) {
    out.data.room(limit);
    while (!heap_.empty() && out.is_below(limit)) {
      std::pop_heap(heap_.begin(), heap_.end(), later);
      Head& head = heap_.back();
      out.copy(*head.at);
      if (++head.at == head.end) {
        const size_t run = head.run;
        heap_.pop_back();
        return i64(run);
      }
      head.word = key_word(key_of(*head.at), 0);
      std::push_heap(heap_.begin(), heap_.end(), later);
    }
    return -1;
  }

 private:
  struct Head {
    u64 word;
    size_t run;
    const Row *at, *end;
  };
  static constexpr auto later = [](const Head& a, const Head& b) {
    if (a.word != b.word) return a.word > b.word;
    const int order = key_of(*a.at).compare(key_of(*b.at));
    return order ? order > 0 : a.run > b.run;
  };
  std::vector<Head> heap_;
};

}  // namespace dscli
