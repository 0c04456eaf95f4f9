// Gives a field the form in which it is a key: a class for its id or name, a cell as its number.
#pragma once

#include <map>

#include "json/parse.hpp"
#include "value/logical.hpp"
#include "value/paths.hpp"

namespace dscli {

// `edit` writes what stands for a leaf at the `rest` of a path, or is false to keep the leaf.
template <class Edit> void edit_leaves(const Value& value, Text rest, Edit& edit, Buffer& out) {
  if (is_list(value.tag))
    return write_each_item(value, out,
                           [&](const Value& item) { edit_leaves(item, rest, edit, out); });
  if (is_object(value.tag) && !rest.empty())
    return write_each_member(value, out, [&](const Member& member) {
      if (rest != member.key && !lies_under(rest, member.key)) write_value(out, member.value);
      else
        edit_leaves(member.value, rest.substr(std::min(member.key.size() + 1, rest.size())), edit,
                    out);
    });
  if (!rest.empty() || !edit(value, out)) write_value(out, value);
}

template <class Edit> Convert editing_leaves(std::string path, Edit edit) {
  return [=](const Row& row, Buffer& out) mutable {
    const Value record = value_at(row.data);
    Text rest = path;
    if (!is_object(record.tag) && (rest == BARE_NAME || lies_under(rest, BARE_NAME)))
      rest.remove_prefix(std::min(BARE_NAME.size() + 1, rest.size()));
    edit_leaves(record, rest, edit, out);
  };
}

inline Convert ids_as_names(std::string path, std::vector<std::string> names) {
  const auto shared = std::make_shared<const std::vector<std::string>>(std::move(names));
  return editing_leaves(path, [shared](const Value& leaf, Buffer& out) {
    const Wide id = is_integer(leaf.tag) ? as_integer(leaf) : -1;
    return id >= 0 && id < Wide(shared->size()) && (write_text(out, STRING, (*shared)[id]), true);
  });
}

inline Convert names_as_ids(std::string path, std::vector<std::string> names) {
  const auto ids = std::make_shared<std::map<std::string, i64, std::less<>>>();
  for (size_t id = 0; id < names.size(); ++id) ids->emplace(names[id], id);
  return editing_leaves(path, [ids](const Value& leaf, Buffer& out) {
    const auto found = is_text(leaf.tag) ? ids->find(leaf.text()) : ids->end();
    return found != ids->end() && (write_fixed(out, I64, found->second), true);
  });
}

// As JSON spells it, if a column of such cells would be numbers. `split --by` rests on this.
inline std::optional<std::string> plain_number(Text cell) {
  const size_t first = cell.find_first_not_of(" \t");
  if (first == Text::npos || cell[first] == '+' || u8(cell[first]) > '9') return {};
  cell = cell.substr(first, cell.find_last_not_of(" \t") + 1 - first);
  if (!digits_of(cell)) return {};
  std::string number(cell);
  const size_t start = number[0] == '-';
  if (number[start] == '0' && is_digit(number[start + 1])) return {};
  if (number[start] == '.') number.insert(start, "0");
  if (const size_t point = number.find('.'); point != Text::npos && !is_digit(number[point + 1]))
    number.insert(point + 1, "0");
  return number;
}

inline Convert cells_as_numbers(std::string path) {
  return editing_leaves(path, [json = JsonParser<true>()](const Value& leaf, Buffer& out) mutable {
    const auto number = is_text(leaf.tag) ? plain_number(leaf.text()) : std::nullopt;
    if (!number) return false;
    const size_t start = out.size();
    parse_whole_json(json, *number, out);
    // Past 64 bits, digits make a column text.
    return !is_long_integer(value_at(out.data() + start)) || (out.truncate(start), false);
  });
}

}  // namespace dscli
