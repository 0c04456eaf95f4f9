// Values in the shapes that numpy has for them.
#pragma once

#include "value/numbers.hpp"

namespace dscli {

// Turns the list that ends `out` into a tensor, if its items are like numbers or like tensors.
inline void stack_last_list(Buffer& out, size_t start) {
  const Value list = value_at(out.data() + start);
  const Value first = list.count ? value_at(list.data) : Value();
  if ((!is_fixed(first.tag) && first.tag != TENSOR) || first.rank == MAX_RANK) return;
  const size_t header = first.data - list.data, stride = header + first.size;
  if (list.size != list.count * stride) return;
  for (size_t at = stride; at < list.size; at += stride)
    if (std::memcmp(list.data, list.data + at, header)) return;

  u32 dims[MAX_RANK] = {list.count};
  if (first.rank) std::memcpy(dims + 1, first.dims, 4 * first.rank);
  // The tensor's header is never longer than the list's and its first item's together.
  const u8* from = first.data;
  out.truncate(start);
  write_tensor_header(out, first.element_tag(), first.rank + 1, dims);
  for (u32 i = 0; i < list.count; ++i, from += stride)
    std::memmove(out.extend(first.size), from, first.size);
}

// A JSON float becomes a float64, and a list of like numbers or arrays one array.
inline void write_as_arrays(Value value, Buffer& out) {
  if (value.tag == LIST) {
    const size_t start = out.size();
    write_each_item(value, out, [&](const Value& item) { write_as_arrays(item, out); }, true);
    stack_last_list(out, start);
  } else if (is_object(value.tag)) {
    const size_t start = open_container(out, value.tag);
    for (const Member& member : Members(value))
      write_key(out, member.key), write_as_arrays(member.value, out);
    close_container(out, start, value.count);
  } else if (value.tag == NUMBER && !is_long_integer(value)) {
    write_fixed(out, F64, as_printed(value));
  } else {
    value.feature = false;
    write_value(out, value);
  }
}

inline void as_arrays(const Row& row, Buffer& out) { write_as_arrays(value_at(row.data), out); }

// The first record's fields, if they are numbers and tensors, and the other records differ from it
// only in their elements. Otherwise none. A bare value has a null key.
inline std::vector<Member> like_arrays(const Batch& in) {
  if (in.as(Form::VALUES).rows.empty()) return {};
  const Row& first = in.rows[0];
  const Value record = value_at(first.data);
  std::vector<Member> fields;
  if (!is_object(record.tag)) fields.push_back({{}, record});
  else
    for (const Member& member : Members(record)) fields.push_back(member);
  for (const auto& [key, value] : fields)
    if ((!is_fixed(value.tag) && value.tag != TENSOR) || value.rank == MAX_RANK) return {};
  for (const Row& row : in.rows) {
    if (row.size != first.size) return {};
    size_t at = 0;
    for (const auto& [key, value] : fields) {
      const size_t start = value.data - first.data;
      if (std::memcmp(row.data + at, first.data + at, start - at)) return {};
      at = start + value.size;
    }
  }
  return fields;
}

}  // namespace dscli
