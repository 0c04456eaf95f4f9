// Finds records whose members lie apart: a key that returns with none of the suffixes that it had.
// One that returns with any of them is another record of the same name.
#pragma once

#include <map>
#include <set>

#include "ordering/keys.hpp"

namespace dscli::tar {

// Turns the member rows of one tar into marks: under the key, a bit for each suffix.
class Marker {
 public:
  bool may_lie_apart = false;  // two records have no suffix in common

  void mark(const Batch& in, Batch& out) {
    out.form = Form::keyed(Form::BYTES);
    for (const Row& row : in.as(Form::VALUES).rows) {
      const Value record = value_at(row.data);
      require_form(is_object(record.tag) && record.count, "expected member rows");
      Members members(record);
      write_key(out.data, members.next().value.text());
      u64 suffixes = 0;
      for (const Member& member : members) suffixes |= bit_of(member.key);
      out.data.put(suffixes);
      out.commit(row);
      if (may_lie_apart || !seen_.insert(suffixes).second) continue;
      may_lie_apart = seen_.size() > MOST_KEPT;
      for (const u64 other : seen_) may_lie_apart |= !(other & suffixes);
    }
  }

 private:
  static constexpr size_t MOST_KEPT = 1024;
  std::map<std::string, u64, std::less<>> bits_;
  std::set<u64> seen_;

  u64 bit_of(Text suffix) {
    if (const auto found = bits_.find(suffix); found != bits_.end()) return found->second;
    if (bits_.size() == 64) return key_bit(suffix);
    return bits_.emplace(suffix, u64(1) << bits_.size()).first->second;
  }
};

// Given marks in the order of their keys, it keeps those that lie apart from the one before.
class ApartFinder {
 public:
  void find(const Batch& in, Batch& out) {
    out.form = in.form;
    for (const Row& mark : in.as(Form::keyed(Form::BYTES)).rows) {
      require(row_of(mark).size == 8, "this is no mark");
      const u64 suffixes = load<u64>(row_of(mark).data);
      if (key_of(mark) != key_) key_ = key_of(mark), suffixes_ = 0;
      if (suffixes_ && !(suffixes_ & suffixes)) out.copy(mark);
      suffixes_ |= suffixes;
    }
  }

 private:
  std::string key_;
  u64 suffixes_ = 0;
};

}  // namespace dscli::tar
