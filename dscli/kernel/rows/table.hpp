// A hash table for integer keys, whose entries lie side by side.
#pragma once

#include "rows/base.hpp"

namespace dscli {

template <class Key, class Item> class Table {
 public:
  std::vector<std::pair<Key, Item>> entries;

  size_t held() const { return entries.capacity() * sizeof entries[0] + 4 * slots_.size(); }

  DSCLI_INLINE Item& operator[](Key key) {
    if (2 * entries.size() >= slots_.size()) grow();
    u32& slot = slot_of(key);
    if (!slot) entries.emplace_back(key, Item()), slot = entries.size();
    return entries[slot - 1].second;
  }

  DSCLI_INLINE const Item* find(Key key) {
    const u32 slot = slots_.empty() ? 0 : slot_of(key);
    return slot ? &entries[slot - 1].second : nullptr;
  }

 private:
  std::vector<u32> slots_;

  DSCLI_INLINE u32& slot_of(Key key) {
    for (size_t at = mix64(u64(key));; ++at) {
      u32& slot = slots_[at & (slots_.size() - 1)];
      if (!slot || entries[slot - 1].first == key) return slot;
    }
  }

  DSCLI_COLD void grow() {
    slots_.assign(std::max<size_t>(4, 2 * slots_.size()), 0);
    for (size_t at = 0; at < entries.size(); ++at) slot_of(entries[at].first) = at + 1;
  }
};

}  // namespace dscli
