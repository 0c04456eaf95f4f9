// Holds the records that `select` makes to the limits that records read from a file have.
#pragma once

#include "json/print.hpp"

namespace dscli {

inline bool is_deeper(const Value& value, int levels) {
  if (value.tag == TENSOR) return value.rank > levels;
  if (value.tag != LIST && !is_object(value.tag)) return false;
  if (!levels) return true;
  if (value.size < 9 * size_t(std::max(levels - MAX_RANK, 0))) return false;  // 9 bytes a level
  if (value.tag == LIST) {
    for (const Value& item : Items(value))
      if (is_deeper(item, levels - 1)) return true;
  } else {
    for (const Member& member : Members(value))
      if (is_deeper(member.value, levels - 1)) return true;
  }
  return false;
}

// Packed numbers are wide, so a record that is not far past the limit is measured as JSON too.
inline bool is_larger(Text packed, size_t limit) {
  if (packed.size() <= limit) return false;
  if (packed.size() / 16 > limit) return true;
  Buffer printed;
  print_value(printed, value_at(bytes_of(packed)));
  return printed.size() > limit;
}

// A record that fitted in its file may not fit here. It may still be edited, but not grow much.
inline Convert within_limits(Convert edit, std::string path, size_t limit, bool may_deepen) {
  return [=](const Row& row, Buffer& out) {
    const size_t start = out.size();
    edit(row, out);
    const Text made = out.text().substr(start);
    if (made.size() > row.size && is_larger(made, limit) &&
        (made.size() - row.size > limit || !is_larger(row.text(), limit)))
      fail(DAMAGED, {"the record passes the limit of ", limit, " bytes (--max-record-size)"}, path);
    if ((may_deepen || !is_object(value_at(row.data).tag)) &&
        is_deeper(value_at(bytes_of(made)), MAX_DEPTH))
      fail(DAMAGED, "nested too deeply: the limit is 256 levels", path);
  };
}

}  // namespace dscli
