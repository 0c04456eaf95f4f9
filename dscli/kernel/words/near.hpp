// Near duplicates: MinHash puts similar texts into one bucket, and exact Jaccard similarity links
// them. A text's shingles are its runs of five words, or the whole of a shorter one.
#pragma once

#include <deque>

#include "ordering/key_table.hpp"
#include "words/words.hpp"

namespace dscli {

constexpr size_t SIGNATURE = 128;

template <class Visit> DSCLI_INLINE void for_each_shingle(const Words& words, Visit visit) {
  if (words.size() < FEW_WORDS) return visit(words.text());
  for (size_t at = 0; at + FEW_WORDS <= words.size(); ++at) visit(words.run(at, FEW_WORDS));
}

// Dahlgaard, Knudsen and Thorup's fast similarity sketch: in each round every shingle bids for one
// place, until all are taken. That costs one hash for each shingle of a long text, and not 128.
inline std::array<u64, SIGNATURE> signature_of(std::vector<u64>& shingles) {
  std::array<u64, SIGNATURE> least;
  least.fill(UINT64_MAX);
  for (u64 round = 0; *std::max_element(least.begin(), least.end()) == UINT64_MAX; ++round) {
    if (round == 4) {  // a text may repeat itself
      std::sort(shingles.begin(), shingles.end());
      shingles.erase(std::unique(shingles.begin(), shingles.end()), shingles.end());
    }
    for (const u64 shingle : shingles) {
      const u64 hash = mix64(shingle + round * 0x9E3779B97F4A7C15ULL);
      u64& place = least[hash % SIGNATURE];
      place = std::min(place, round << 48 | hash >> 16);
    }
  }
  return least;
}

// For each band of each text, its position under a key: the bucket, more of the signature, and a
// hash of the text. Sorting thus brings the most similar texts of a bucket together.
inline void band_rows(const Batch& in, u64 position, size_t band_size, Batch& out) {
  require(band_size && band_size <= SIGNATURE, "a band is part of the signature");
  out.form = Form::keyed(Form::BYTES);
  Words words;
  std::vector<u64> shingles;
  for (const Row& row : in.as(Form::BYTES).rows) {
    const u64 own = position++;
    if (!row.size) continue;
    words.read(row.text());
    shingles.clear();
    for_each_shingle(words, [&](Text shingle) { shingles.push_back(hash_key(shingle, 0)); });
    const bool is_short = words.size() < FEW_WORDS;
    std::array<u64, SIGNATURE> signature;
    if (is_short) signature.fill(shingles[0]);
    else signature = signature_of(shingles);
    const u32 whole = hash_key(row.text(), 0);
    for (size_t first = 0; first + band_size <= (is_short ? band_size : SIGNATURE);) {
      u64 bucket = first;
      for (const size_t end = first + band_size; first < end; ++first)
        bucket = mix64(bucket + signature[first]);
      out.data.put<u32>(20);
      out.data.put(bucket);
      for (size_t more = 0; more < 8; ++more) out.data.push(signature[(first + more) % SIGNATURE]);
      out.data.put(whole);
      out.data.put(own);
      out.commit(row);
    }
  }
}

// What is kept of each text, in a file, by position.
struct TextEntry {
  u64 offset;  // of its words, in another file
  u32 size, source;
  u64 index, position;
  u64 to_parent;  // how far before it an earlier text of its cluster stands; 0 for the first
};

// Follows buckets through sorted bands, and joins the clusters of texts that are similar enough.
class Linker {
 public:
  // Comparing with every earlier text of a bucket would be quadratic, for pages of one template.
  static constexpr size_t NEIGHBOURS = 100, MOST_CACHED = 1 << 14;

  Linker(Chunk words, TextEntry* entries, size_t count, double threshold)
      : words_(words), entries_(entries), count_(count), threshold_(threshold) {}

  void link(const Batch& bands) {
    for (const Row& keyed : bands.as(Form::keyed(Form::BYTES)).rows) {
      require(key_of(keyed).size() == 20 && row_of(keyed).size == 8, "this is no band");
      const u64 bucket = load<u64>(key_of(keyed).data()), own = load<u64>(row_of(keyed).data);
      if (std::exchange(bucket_, bucket) != bucket) recent_.clear();
      Candidate text{own, 1, {}};
      for (size_t back = 1; back <= recent_.size();) {
        Candidate& other = recent_[recent_.size() - back];
        const u64 ours = root(own), theirs = root(other.position);
        const bool is_linked = ours == theirs || are_similar(text, other);
        if (is_linked && ours != theirs)
          entries_[std::max(ours, theirs)].to_parent =
              std::max(ours, theirs) - std::min(ours, theirs);
        if (is_linked && text.streak == back) text.streak += other.streak;
        back += is_linked ? other.streak : 1;
        if (other.shingles.size() > MOST_CACHED) other.shingles = Shingles();
      }
      if (text.shingles.size() > MOST_CACHED) text.shingles = Shingles();
      if (recent_.size() == NEIGHBOURS) recent_.pop_front();
      recent_.push_back(std::move(text));
    }
  }

  // The first text of a cluster.
  u64 root(u64 position) {
    while (const u64 step = entry(position).to_parent) {
      entries_[position].to_parent += entry(position - step).to_parent;
      position -= step;
    }
    return position;
  }

  const TextEntry& entry(u64 position) const {
    require(position < count_, "there is no such text");
    return entries_[position];
  }

 private:
  using Shingles = std::vector<std::pair<u64, Text>>;
  struct Candidate {
    u64 position;
    size_t streak;  // this many, up to it, are known to be of one cluster
    Shingles shingles;
  };

  Chunk words_;
  TextEntry* entries_;
  size_t count_;
  double threshold_;
  u64 bucket_ = 0;
  std::deque<Candidate> recent_;
  Words scratch_;

  Text words_of(const Candidate& text) const {
    const TextEntry& found = entry(text.position);
    require(found.offset <= words_.size && found.size <= words_.size - found.offset,
            "no such words");
    return text_of(words_.data + found.offset, found.size);
  }

  const Shingles& shingles_of(Candidate& text) {
    Shingles& all = text.shingles;
    if (!all.empty()) return all;
    scratch_.read(words_of(text));
    for_each_shingle(scratch_,
                     [&](Text shingle) { all.emplace_back(hash_key(shingle, 0), shingle); });
    std::sort(all.begin(), all.end());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

  bool are_similar(Candidate& first, Candidate& second) {
    if (words_of(first) == words_of(second)) return true;
    const Shingles &ours = shingles_of(first), &theirs = shingles_of(second);
    size_t shared = 0;
    for (auto a = ours.begin(), b = theirs.begin(); a != ours.end() && b != theirs.end();) {
      if (*a == *b) ++shared, ++a, ++b;
      else ++(*a < *b ? a : b);
    }
    return double(shared) / double(ours.size() + theirs.size() - shared) >= threshold_;
  }
};

}  // namespace dscli
