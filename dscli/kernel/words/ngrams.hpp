// Finds the indexed texts with which another shares a run of words.
#pragma once

#include <set>

#include "ordering/key_table.hpp"
#include "rows/table.hpp"
#include "words/words.hpp"

namespace dscli {

class NgramIndex {
 public:
  struct Leak {
    u32 text;
    Row found_at;
    std::string words;
  };

  u32 texts = 0;

  explicit NgramIndex(size_t length) : length_(length), start_(std::min(length, FEW_WORDS)) {}

  // With the room that the next growth takes.
  size_t held() const {
    const size_t lists = sizeof(Run) * runs_.size() + sizeof(Use) * uses_.size();
    return 2 * (words_.size() + lists) + by_hash_.held() + starts_.held();
  }

  void add(const Batch& in) {
    for (const Row& row : in.as(Form::BYTES).rows) {
      const size_t offset = words_.size();
      words_.append(row.text());
      scratch_.read(words_.text().substr(offset));
      const size_t count = scratch_.size(), length = std::min(count, length_);
      if (count >= start_) lengths_.insert(length);
      for (size_t at = 0; count && at + length <= count; ++at) {
        if (count >= start_) starts_[hash_key(scratch_.run(at, start_), 0)];
        add_run(scratch_.run(at, length));
      }
      ++texts;
    }
  }

  // The numbers of the texts that match, in order; or with `any`, just one of them.
  void find(const Row& row, bool any, std::vector<i64>& found) {
    const size_t first = found.size();
    last_found_.resize(texts), ++searches_;
    for_each_match(row, [&](Run& run) {
      if (std::exchange(run.last_search, searches_) == searches_) return true;
      for (u32 use = run.last_use; use; use = any ? 0 : uses_[use].before)
        if (std::exchange(last_found_[uses_[use].text], searches_) != searches_)
          found.push_back(uses_[use].text);
      return !any;
    });
    std::sort(found.begin() + first, found.end());
  }

  // Whether any text matches. Those that have never matched before are added to `leaks`.
  bool find_leaks(const Row& row, std::vector<Leak>& leaks) {
    bool matches = false;
    last_found_.resize(texts);
    for_each_match(row, [&](Run& run) {
      for (u32 use = std::exchange(run.last_search, 1) ? 0 : run.last_use; use;
           use = uses_[use].before)
        if (!std::exchange(last_found_[uses_[use].text], 1))
          leaks.push_back({uses_[use].text, row, std::string(text_of_run(run))});
      return matches = true;
    });
    return matches;
  }

 private:
  // Both are linked lists, which 0 ends.
  struct Run {
    u64 offset, last_search;
    u32 size, same_hash, last_use;
  };
  struct Use {
    u32 text, before;
  };

  size_t length_, start_;
  Buffer words_;
  std::vector<Run> runs_{1};
  std::vector<Use> uses_{1};
  Table<u64, u32> by_hash_;
  Table<u64, bool> starts_;  // of the runs, so that most places need one look
  std::set<size_t> lengths_;
  std::vector<u64> last_found_;
  u64 searches_ = 0;
  Words scratch_;

  Text text_of_run(const Run& run) const { return words_.text().substr(run.offset, run.size); }

  u32 number_of(Text words, u32 number) const {
    while (number && text_of_run(runs_[number]) != words) number = runs_[number].same_hash;
    return number;
  }

  void add_run(Text words) {
    u32& head = by_hash_[hash_key(words, 0)];
    u32 number = number_of(words, head);
    if (!number) {
      runs_.push_back({u64(bytes_of(words) - words_.data()), 0, u32(words.size()), head, 0});
      number = head = runs_.size() - 1;
    }
    u32& last = runs_[number].last_use;
    if (!last || uses_[last].text != texts) uses_.push_back({texts, last}), last = uses_.size() - 1;
  }

  // `visit` says whether to go on.
  template <class Visit> void for_each_match(const Row& row, Visit visit) {
    auto look_up = [&](Text words) {
      const u32* head = by_hash_.find(hash_key(words, 0));
      const u32 number = head ? number_of(words, *head) : 0;
      return !number || visit(runs_[number]);
    };
    scratch_.read(row.text());
    const size_t count = scratch_.size();
    if (count && count < start_) look_up(row.text());
    for (size_t at = 0; at + start_ <= count; ++at) {
      if (!starts_.find(hash_key(scratch_.run(at, start_), 0))) continue;
      for (const size_t length : lengths_)
        if (at + length <= count && !look_up(scratch_.run(at, length))) return;
    }
  }
};

// Those that can match only an equal text.
inline size_t count_short_texts(const Batch& in, size_t length) {
  Words words;
  size_t count = 0;
  for (const Row& row : in.as(Form::BYTES).rows)
    words.read(row.text()), count += words.size() && words.size() < std::min(length, FEW_WORDS);
  return count;
}

}  // namespace dscli
