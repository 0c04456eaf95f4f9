// Which kinds of value the keys hold, path by path. `nodes/key_kinds.py` judges them.
#pragma once

#include <map>

#include "ordering/keys.hpp"
#include "value/logical.hpp"

namespace dscli {

// The first key that has a kind at a path. A list's items are at PATH[].
struct Sighting {
  size_t index;
  std::string path, kind, text;
};

class KeyKinds {
 public:
  u64 rows = 0, keys = 0;  // a key that equals nothing is only a row

  // For what `record_key` makes of these paths.
  KeyKinds(const Paths& paths, bool reverse)
      : parts_(std::max<size_t>(1, paths.size())), reverse_(reverse) {
    for (size_t at = 0; at < paths.size(); ++at) parts_[at].path = paths[at];
  }
  KeyKinds(const KeyKinds&) = delete;

  // What these rows show for the first time.
  std::vector<Sighting> add(const Batch& in) {
    in.inside_keys();
    rows += in.rows.size();
    for (index_ = 0; index_ < in.rows.size(); ++index_) {
      Text key = key_of(in.rows[index_]);
      if (key == UNEQUAL_KEY) continue;
      if (reverse_) {
        turned_.clear(), turned_.append(key), invert_from(turned_, 0);
        key = turned_.text();
      }
      ++keys;
      for (Place& part : parts_) read(key, part);
    }
    return std::exchange(found_, {});
  }

  // The paths at which every key has a value.
  Paths always() const {
    Paths paths;
    for (const Place& part : parts_) add_always(part, paths);
    return paths;
  }

 private:
  // The last three are values that another kind could stand for: 0 or 1, "7" and "true".
  enum Kind { A_BOOL, A_NUMBER, A_TEXT, A_LIST, AN_OBJECT, BIT, NUMERAL, TRUTH };
  static constexpr const char* NAMES[] = {"bool",   "number", "text",    "list",
                                          "object", "bit",    "numeral", "truth"};
  struct Place {
    std::string path;
    u32 kinds = 0;
    u64 keys = 0, last_key = 0;
    std::unique_ptr<Place> item;
    std::map<std::string, std::unique_ptr<Place>, std::less<>> fields;

    bool has(Kind kind) const { return kinds >> kind & 1; }
  };
  std::vector<Place> parts_;
  Place ignored_{"", ~0u};  // for the fields past MAX_FIELDS
  bool reverse_;
  size_t index_ = 0, fields_ = 0;
  Buffer turned_;
  std::vector<Sighting> found_;

  static DSCLI_INLINE Text take(Text& key, size_t size) {
    const Text taken = key.substr(0, size);
    return key.remove_prefix(taken.size()), taken;
  }

  static Text take_text(Text& key) {
    size_t end = key.find('\0');
    while (end < key.size() - 1 && key[end + 1]) end = key.find('\0', end + 2);
    const Text text = take(key, end);
    return take(key, 2), text;
  }

  // Tells whether it was 1.
  static DSCLI_INLINE bool take_finite(Text& key, bool negative) {
    const Text head = take(key, 10);
    if (head.size() < 10) return false;
    const u32 flip = negative ? ~0u : 0;
    const int exponent = u16(__builtin_bswap16(load<u16>(head.data())) ^ flip) - 0x8000;
    if (exponent > 64 && key.size() >= 4)
      take(key, 4 + size_t(__builtin_bswap32(load<u32>(key.data())) ^ flip));
    return !negative && exponent == 1 && load<u64>(head.data() + 2) == 0x80;
  }

  static bool is_numeral(Text text) {
    const size_t first = text.find_first_not_of(' ');
    if (first == Text::npos || u8(text[first]) > '9') return false;
    return digits_of(text.substr(first, text.find_last_not_of(' ') + 1 - first)).has_value();
  }

  static bool is_truth(Text text) {
    auto spells = [&](Text word) {
      return std::equal(text.begin(), text.end(), word.begin(), word.end(),
                        [](char own, char lower) { return (own | 0x20) == lower; });
    };
    return spells("true") || spells("false");
  }

  DSCLI_INLINE void see(Place& place, Kind kind, Text text = {}) {
    place.keys += std::exchange(place.last_key, keys) != keys;
    if (!place.has(kind)) see_first(place, kind, text);
  }

  DSCLI_COLD void see_first(Place& place, Kind kind, Text text) {
    place.kinds |= 1 << kind;
    found_.push_back({index_, place.path, NAMES[kind], std::string(text.substr(0, 400))});
  }

  Place& item_of(Place& list) {
    if (&list == &ignored_) return list;
    if (!list.item) list.item.reset(new Place{list.path + "[]"});
    return *list.item;
  }

  Place& field_of(Place& object, Text name) {
    if (const auto known = object.fields.find(name); known != object.fields.end())
      return *known->second;
    if (fields_ == MAX_FIELDS) return ignored_;
    ++fields_;
    auto& field = object.fields[std::string(name)];
    field.reset(new Place{concat({object.path, object.path.empty() ? "" : "/", name})});
    return *field;
  }

  void read(Text& key, Place& place) {
    if (key.empty()) return;
    auto goes_on = [&] { return !key.empty() && (key[0] != KEY_END || take(key, 1).empty()); };
    switch (const u8 mark = take(key, 1)[0]) {
      case KEY_FALSE:
      case KEY_TRUE: return see(place, A_BOOL);
      case KEY_BELOW_ALL:
      case KEY_ABOVE_ALL: return see(place, A_NUMBER);
      case KEY_ZERO:
      case KEY_NEGATIVE:
      case KEY_POSITIVE:
        see(place, A_NUMBER);
        if (mark == KEY_ZERO || take_finite(key, mark == KEY_NEGATIVE)) see(place, BIT);
        return;
      case KEY_TEXT: {
        const Text text = take_text(key);
        see(place, A_TEXT, text);
        if (!place.has(NUMERAL) && is_numeral(text)) see(place, NUMERAL, text);
        if (is_truth(text)) see(place, TRUTH, text);
        return;
      }
      case KEY_LIST:
        for (see(place, A_LIST); goes_on();) read(key, item_of(place));
        return;
      case KEY_OBJECT:
        for (see(place, AN_OBJECT); goes_on();) {
          take(key, 1);
          Place& field = field_of(place, take_text(key));
          read(key, field);
        }
    }
  }

  void add_always(const Place& place, Paths& paths) const {
    if (place.keys < keys) return;
    paths.push_back(place.path);
    if (place.item) add_always(*place.item, paths);
    for (const auto& [name, field] : place.fields) add_always(*field, paths);
  }
};

}  // namespace dscli
