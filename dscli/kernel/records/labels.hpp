// Tells the lists that say which tokens a trainer takes a loss on: labels, and masks.
#pragma once

#include <map>

#include "value/conform.hpp"

namespace dscli {

constexpr i64 IGNORED = -100;  // the label that a trainer takes no loss on

inline bool names_a_mask(std::string name) {
  for (char& letter : name) letter |= letter >= 'A' && letter <= 'Z' ? 0x20 : 0;
  if (!name.empty() && name.back() == 's') name.pop_back();
  return name.size() >= 4 && Text(name).substr(name.size() - 4) == "mask";
}

constexpr bool is_signed(Tag tag) { return tag >= I8 && tag <= I64; }

// What a list, or lists of lists, show of being labels. Several are joined by `|`.
enum Sign : int {
  USES_IGNORED = 1,
  REPEATS_TOKENS = 2,  // as labels do that leave no token out
  NO_LABELS = 4,       // among other negative numbers, as in a sound's samples, -100 means nothing
};

constexpr bool are_labels(int signs) { return signs && !(signs & NO_LABELS); }

template <class Number> int signs_of_numbers(const Value& numbers) {
  bool is_used = false, has_other = false;
  for (size_t at = 0; at < numbers.size; at += sizeof(Number)) {
    const Number number = load<Number>(numbers.data + at);
    is_used |= number == IGNORED, has_other |= (number < 0) & (number != IGNORED);
  }
  return is_used * USES_IGNORED | has_other * NO_LABELS;
}

inline int signs_of(const Value& value) {
  switch (value.element_tag()) {
    case I8: return signs_of_numbers<int8_t>(value);
    case I16: return signs_of_numbers<int16_t>(value);
    case I32: return signs_of_numbers<int32_t>(value);
    case I64: return signs_of_numbers<i64>(value);
    case NUL: return 0;
    case LIST: break;
    default: return NO_LABELS;
  }
  int signs = 0;
  for (Items items(value); items.more() && !(signs & NO_LABELS);) {
    const Value item = items.next();
    signs |= item.tag == I64 ? signs_of_numbers<i64>(item) : signs_of(item);
  }
  return signs;
}

inline bool uses_ignored(const Value& list) { return signs_of(list) == USES_IGNORED; }

inline bool names_labels(Text name) {
  const size_t cut = name.find_last_of("_/");
  return name.substr(cut == Text::npos ? 0 : cut + 1) == "labels";
}

inline bool repeats_tokens(const Value& labels, const Value& tokens) {
  if (!is_list(tokens.tag) || !labels.count || labels.count != tokens.count) return false;
  Items others(tokens);
  for (const Value& label : Items(labels))
    if (const Value token = others.next();
        !is_signed(label.tag) || !is_integer(token.tag) || as_integer(label) != as_integer(token))
      return false;
  return true;
}

// The signs of a record's lists, by path.
inline void gather_signs(const Value& record, const std::string& parent,
                         std::map<std::string, int>& signs) {
  for_each_field(record, [&](const Member& member) {
    const auto& [key, value] = member;
    if (value.tag == STRUCT) return gather_signs(value, concat({parent, key, "/"}), signs);
    if (!is_list(value.tag)) return;
    int& own = signs[concat({parent, key})] |= signs_of(value);
    if (own || !names_labels(key)) return;
    for_each_field(record, [&](const Member& other) {
      if (!names_labels(other.key) && repeats_tokens(member.value, other.value))
        own = REPEATS_TOKENS;
    });
  });
}

inline bool has_zero(const Value& list) {
  for (const Value& item : Items(list)) {
    const Text number = item.text().substr(0, 8);  // a JSON number starts with its float64
    if ((is_real(item.tag) || item.tag == BOOL) && number.find_first_not_of('\0') == Text::npos)
      return true;
  }
  return false;
}

// Whether a list keeps some of its tokens out of the loss.
inline bool hides_tokens(Text name, const Value& list) {
  if (name == "special_tokens_mask") return false;  // transformers' name for what is no such mask
  return uses_ignored(list) || (names_a_mask(std::string(name)) && has_zero(list));
}

}  // namespace dscli
