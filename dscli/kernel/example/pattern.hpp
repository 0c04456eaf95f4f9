// Decodes an Example whose features are those of an earlier one, written in the usual way: the same
// keys and kinds in the same order, each with one run of packed numbers or one bytes value.
#pragma once

#include "example/wire.hpp"
#include "rows/block.hpp"
#include "value/paths.hpp"

namespace dscli {

class ExamplePattern {
 public:
  // Empty `wanted` means every feature.
  void learn(const std::vector<Entry>& entries, const Paths& wanted) {
    features_.clear();
    written_.clear();
    for (const Entry& entry : entries) {
      if (entry.kind == NO_KIND || entry.key.empty() || entry.key.size() > 127)
        return features_.clear();
      Feature& feature = features_.emplace_back();
      feature.head = {char(FIELD_1), char(entry.key.size())};
      feature.head.append(entry.key).push_back(FIELD_2);
      feature.kind = entry.kind;
      Buffer start;
      write_key(start, entry.key);
      start.push((entry.kind == BYTES_LIST ? LIST : TENSOR) | FEATURE_BIT);
      if (entry.kind != BYTES_LIST) start.push(entry.kind == FLOAT_LIST ? F32 : I64), start.push(1);
      feature.start = start.text();
      feature.start_size = start.size();
      feature.start.resize(std::max(start.size() + SLACK, 2 * SLACK));
      written_.push_back(u32(written_.size()));
    }
    auto key = [&](u32 at) { return entries[at].key; };
    std::sort(written_.begin(), written_.end(), [&](u32 a, u32 b) { return key(a) < key(b); });
    for (size_t at = 1; at < written_.size(); ++at)
      if (key(written_[at - 1]) == key(written_[at])) return features_.clear();
    auto is_left_out = [&](u32 at) { return !wanted.empty() && !is_wanted(wanted, key(at)); };
    written_.erase(std::remove_if(written_.begin(), written_.end(), is_left_out), written_.end());
  }

  // If the payload is of another pattern, or damaged, it writes nothing and returns false.
  DSCLI_INLINE bool decode(Text payload, Buffer& out) {
    return !features_.empty() && match(bytes_of(payload), bytes_of(payload) + payload.size()) &&
           write(out);
  }

 private:
  static constexpr size_t SLACK = 16;
  struct Feature {
    std::string head;  // the entry's key, with the two bytes before it and the one after
    Kind kind;
    std::string start;  // of its member once decoded, and at least SLACK bytes of padding
    size_t start_size;
    const u8* values;  // in the payload that was last matched; null for an empty list
    size_t size;
  };
  std::vector<Feature> features_;
  std::vector<u32> written_;  // in the order of their keys

  // Moves past a length, and returns where its field ends, or null.
  static DSCLI_INLINE const u8* field_end(const u8*& at, const u8* end) {
    size_t size = 0;
    for (int shift = 0; at < end && shift < 35; shift += 7) {
      size |= size_t(*at & 0x7F) << shift;
      if (*at++ < 0x80) return size <= size_t(end - at) ? at + size : nullptr;
    }
    return nullptr;
  }

  // Moves into a field that runs to the end.
  static DSCLI_INLINE bool enter(const u8*& at, const u8* end, u8 tag) {
    return at < end && *at++ == tag && field_end(at, end) == end;
  }

  __attribute__((noinline)) bool match(const u8* at, const u8* last) {
    if (!enter(at, last, FIELD_1)) return false;
    for (Feature& feature : features_) {
      if (last - at < 2 || *at++ != FIELD_1) return false;
      const u8* end = *at < 0x80 && *at < last - at ? (++at, at + at[-1]) : field_end(at, last);
      const ptrdiff_t head = feature.head.size();
      if (!end || end - at < head || !same_bytes(at, bytes_of(feature.head), head)) return false;
      at += head;
      const u64 tag = feature.kind << 3 | 2, size = end - at - 5;
      // Three one-byte lengths and the two tags between them, as one word.
      if (size < 124 && load<u64>(at - 3) >> 24 == size * 0x100010001 + (tag << 8) + 0x0A020004) {
        at += 5;
      } else {
        if (field_end(at, end) != end || !enter(at, end, tag)) return false;
        if (at == end) at = nullptr;
        else if (!enter(at, end, FIELD_1)) return false;
      }
      feature.values = at;
      feature.size = at ? end - at : 0;
      at = end;
    }
    return at == last;
  }

  __attribute__((noinline)) bool write(Buffer& out) const {
    size_t most = 9;
    for (u32 at : written_) {
      const Feature& feature = features_[at];
      most += feature.start.size() + feature.size * (feature.kind == INT64_LIST ? 8 : 1);
    }
    u8 *const object = out.room(most), *to = object + 9;
    for (u32 at : written_)
      if (!(to = write_feature(features_[at], to))) return false;
    object[0] = OBJECT;
    store(object + 1, checked_size(to - object - 9));
    store(object + 5, u32(written_.size()));
    out.advance_to(to);
    return true;
  }

  static DSCLI_INLINE u8* write_feature(const Feature& feature, u8* to) {
    const u8* const values = feature.values;
    const size_t size = feature.size, start = feature.start.size();
    const Kind kind = feature.kind;
    if (start <= 2 * SLACK) std::memcpy(to, feature.start.data(), 2 * SLACK);
    else std::memcpy(to, feature.start.data(), start);
    to += feature.start_size;
    if (kind == INT64_LIST) {
      // A feature's own headers lie before its values.
      u8* end = size ? decode_varints(values - 4, values, values + size, to + 4) : to + 4;
      if (end) store(to, u32(size_t(end - to - 4) / 8));
      return end;
    }
    if (kind == FLOAT_LIST) {
      store(to, u32(size / 4));
      copy_bytes(to + 4, values, size);
      return size % 4 ? nullptr : to + 4 + size;
    }
    store<u64>(to, values ? 1ULL << 32 | u32(size + 5) : 0);
    to[8] = BYTES;
    store(to + 9, u32(size));
    copy_bytes(to + 13, values, size);
    return to + (values ? 13 + size : 8);
  }
};

}  // namespace dscli
