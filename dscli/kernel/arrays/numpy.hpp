// The rows of a NumPy array, plain or structured, to and from values.
#pragma once

#include "value/node.hpp"

namespace dscli {

inline void swap_bytes(u8* at, size_t size, Tag dtype) {
  const size_t width = dtype == STRING ? 4 : is_complex(dtype) ? WIDTH[dtype] / 2 : WIDTH[dtype];
  for (u8* end = at + size; at < end; at += width) std::reverse(at, at + width);
}

inline void decode_utf32(const Node& node, const u8* at, Buffer& out) {
  size_t count = node.width / 4;
  while (count && !load<u32>(at + 4 * (count - 1))) --count;
  write_text(out, STRING, {});
  const size_t start = out.size();
  for (size_t i = 0; i < count; ++i) {
    const u32 stored = load<u32>(at + 4 * i),
              point = node.swapped ? __builtin_bswap32(stored) : stored;
    if (point > 0x10FFFF) fail(DAMAGED, "a character lies past the end of Unicode", node.path);
    if (point >= 0xD800 && point < 0xE000)
      fail(DAMAGED, "a lone surrogate, which has no UTF-8 form", node.path);
    append_utf8(out, point);
  }
  store(out.data() + start - 4, u32(out.size() - start));
}

inline void decode_numpy(const Node& node, const u8* at, Buffer& out) {
  at += node.offset;
  const Dimensions shape(node);
  if (is_fixed(shape.element->tag)) {
    write_array_header(out, shape.element->tag, shape.rank, shape.sizes);
    out.append(at, node.width);
    if (shape.element->swapped)
      swap_bytes(out.data() + out.size() - node.width, node.width, shape.element->tag);
  } else if (node.tag == STRING) {
    decode_utf32(node, at, out);
  } else if (node.tag == BYTES) {
    size_t size = node.width;
    while (node.zero_padded && size && !at[size - 1]) --size;
    write_text(out, BYTES, text_of(at, size));
  } else if (node.tag == LIST) {
    const size_t start = open_container(out, LIST);
    for (i64 i = 0; i < node.length; ++i)
      decode_numpy(node.item(), at + i * node.item().width, out);
    close_container(out, start, node.length);
  } else {
    const size_t start = open_container(out, STRUCT);
    for (const NodePtr& field : node.children) {
      write_key(out, field->name);
      decode_numpy(*field, at, out);
    }
    close_container(out, start, node.children.size());
  }
}

inline void encode_numpy_text(const Node& node, const Value& value, u8* to) {
  const Text text = value.text();
  const bool padded = node.tag == STRING || node.zero_padded;
  if (padded && !text.empty() && !text.back())
    fail(
        CONFLICT,
        "NPY would drop the zero bytes that end this value; write TFRecord or Parquet, or use --decode",
        node.path);
  if (node.tag == STRING && value.tag != STRING)
    fail(CONFLICT, {"the value is not UTF-8; use --cast ", node.path, "=bytes"}, node.path);
  const size_t size = node.tag == STRING ? 4 * count_code_points(text) : text.size();
  if (padded ? size > node.width : size != node.width)
    fail(CONFLICT, "the value does not fit the array's item size", node.path);
  if (node.tag == BYTES) return copy_bytes(to, value.data, size);
  const u8* from = value.data;
  for (size_t at = 0; at < size; at += 4) store(to + at, next_code_point(from));
  if (node.swapped) swap_bytes(to, size, STRING);
}

// The value must have been conformed to the type, with nothing optional.
inline void encode_numpy(const Node& node, const Value& value, u8* to) {
  to += node.offset;
  if (is_fixed(value.tag) || value.tag == TENSOR) {
    const Node& element = *Dimensions(node).element;
    require_conformed(value.size == node.width && (is_fixed(element.tag) || !value.size));
    copy_bytes(to, value.data, value.size);
    if (element.swapped) swap_bytes(to, value.size, element.tag);
  } else if (is_text(value.tag)) {
    require_conformed(is_text(node.tag));
    encode_numpy_text(node, value, to);
  } else if (value.tag == LIST) {
    require_conformed(node.tag == LIST && value.count == node.length);
    for (Items items(value); items.more(); to += node.item().width)
      encode_numpy(node.item(), items.next(), to);
  } else {
    require_conformed(is_object(value.tag) && node.tag == STRUCT &&
                      value.count == node.children.size());
    Members members(value);
    for (const NodePtr& field : node.children) encode_numpy(*field, members.next().value, to);
  }
}

// Whether the node, and all within it, lie inside the `room` bytes of its parent.
inline bool lies_within(const Node& node, u64 room) {
  if (node.offset > room || node.width > room - node.offset) return false;
  if (is_fixed(node.tag)) return node.width == WIDTH[node.tag];
  if (is_text(node.tag)) return node.tag == BYTES ? !node.swapped : node.width % 4 == 0;
  if (node.tag == LIST)
    return node.length >= 0 && __int128(node.length) * node.item().width == node.width &&
           lies_within(node.item(), node.item().width);
  return node.tag == STRUCT &&
         std::all_of(node.children.begin(), node.children.end(),
                     [&](const NodePtr& field) { return lies_within(*field, node.width); });
}

inline Convert decode_numpy_rows(NodePtr type) {
  require_form(lies_within(*type, type->width), "the type does not describe a NumPy row");
  return [type](const Row& row, Buffer& out) {
    if (row.size != type->width) fail(DAMAGED, "the row does not have its array's size");
    decode_numpy(*type, row.data, out);
  };
}

inline Convert encode_numpy_rows(NodePtr type) {
  require_form(lies_within(*type, type->width), "the type does not describe a NumPy row");
  return [type](const Row& row, Buffer& out) {
    out.zeros(type->width);
    encode_numpy(*type, value_at(row.data), out.data() + out.size() - type->width);
  };
}

}  // namespace dscli
