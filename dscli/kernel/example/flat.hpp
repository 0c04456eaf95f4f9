// Conforms and encodes in one pass, for the usual type: fields that hold int64, float32 or text, or
// a list of those. Any record that is not plainly of that type goes the general way.
#pragma once

#include "example/layout.hpp"

namespace dscli {

class FlatEncoder {
 public:
  static bool takes(const Node& type) {
    return type.tag != STRUCT ? is_flat(type)
                              : std::all_of(type.children.begin(), type.children.end(),
                                            [](const NodePtr& field) { return is_flat(*field); });
  }

  FlatEncoder(NodePtr type, Convert general) : type_(type), general_(std::move(general)) {}

  void operator()(const Row& row, Buffer& out) {
    const size_t start = out.size();
    if (row.size < LARGE && encode(value_at(row.data), out)) return;
    out.truncate(start);
    general_(row, out);
  }

 private:
  static constexpr size_t LARGE = 1 << 24;
  NodePtr type_;
  Convert general_;
  std::vector<std::pair<int, const u8*>> members_;
  size_t header_ = 2;  // as long as the last record's, most likely

  static bool is_flat(const Node& field) {
    const Node& leaf = field.tag == LIST ? field.item() : field;
    return (leaf.tag == I64 || leaf.tag == F32 || is_text(leaf.tag)) && leaf.encoding == NATIVE &&
           !leaf.ragged_rank && !leaf.cell_rank && !leaf.with_shape;
  }

  DSCLI_INLINE bool encode(const Value& record, Buffer& out) {
    const Node& type = *type_;
    const size_t start = out.size();
    out.extend(header_);
    if (type.tag == STRUCT) {
      if (!is_object(record.tag)) return false;
      size_t required = 0;
      int next = 0;
      for (const Member& member : Members(record)) {
        const int position = type.find(member.key, next);
        if (position < next) {
          out.truncate(start + header_);
          if (type.open || !add_in_type_order(value_at(record.data - 9), required, out))
            return false;
          break;
        }
        if (!add(*type.children[position], member.value, out)) return false;
        required += !type.children[position]->optional;
        next = position + 1;
      }
      if (required < type.required) return false;
    } else if (!add(type, record, out)) {
      return false;
    }
    const size_t size = out.size() - start - header_, header = 1 + varint_size(size);
    if (header != header_) {
      out.room(header);
      std::memmove(out.data() + start + header, out.data() + start + header_, size);
      out.truncate(start + header + size);
      header_ = header;
    }
    write_delimiter(out.data() + start, FIELD_1, size);
    return true;
  }

  __attribute__((noinline)) bool add_in_type_order(const Value& record, size_t& required,
                                                   Buffer& out) {
    members_.clear();
    for (const Member& member : Members(record)) {
      const int position = type_->find(member.key, type_->children.size());
      if (position < 0) return false;
      members_.emplace_back(position, bytes_of(member.key) + member.key.size());
    }
    std::sort(members_.begin(), members_.end());
    required = 0;
    for (const auto& [position, value] : members_) {
      if (!add(*type_->children[position], value_at(value), out)) return false;
      required += !type_->children[position]->optional;
    }
    return true;
  }

  // Null if the value is not plainly of that type.
  static DSCLI_INLINE u8* write_item(u8* to, Tag tag, const Value& item) {
    if (tag == I64) return item.tag == I64 ? write_varint(to, load<u64>(item.data)) : nullptr;
    if (tag == F32) {
      if (item.tag == F32) store(to, load<u32>(item.data));
      else if (item.tag != NUMBER || item.number_flags() != FITS_FLOAT32) return nullptr;
      else store(to, float(load<double>(item.data)));
      return to + 4;
    }
    if (item.tag != tag && item.tag != STRING) return nullptr;
    to = write_delimiter(to, FIELD_1, item.size);
    copy_bytes(to, item.data, item.size);
    return to + item.size;
  }

  // The items that JSON gives each have a loop without a switch.
  __attribute__((noinline)) static u8* write_items(u8* to, Tag tag, const u8* at, const u8* end) {
    for (; tag == I64 && at < end && *at == I64; at += 9) to = write_varint(to, load<u64>(at + 1));
    for (; tag == F32 && at < end && *at == NUMBER && at[9] == FITS_FLOAT32; to += 4) {
      store(to, float(load<double>(at + 1)));
      at += 14 + load<u32>(at + 10);
    }
    while (to && at < end) to = write_item(to, tag, read_value(at));
    return to;
  }

  static DSCLI_INLINE bool add(const Node& field, const Value& value, Buffer& out) {
    const Node& leaf = field.tag == LIST ? field.item() : field;
    const Tag tag = leaf.tag;
    const Text key = leaf.path;
    const bool is_text_list = is_text(tag);
    // The values go where they belong if every length takes one byte, and else move.
    u8* const entry = out.room(64 + key.size() + value.size + value.size / 4);
    u8 *const values = entry + key.size() + (is_text_list ? 8 : 10), *end = values;
    const u8* from = values;
    size_t size;
    if (!is_list(value.tag)) {
      if (field.tag == LIST || !(end = write_item(end, tag, value))) return false;
      size = end - values;
    } else if (field.tag == LIST ? field.length >= 0 && field.length != value.count
                                 : !value.is_single()) {
      return false;
    } else if (value.tag == LIST) {
      if (value.feature && !value.count) return false;
      if (!(end = write_items(end, tag, value.data, value.data + value.size))) return false;
      size = end - values;
    } else if (value.rank != 1 || value.dtype != tag) {
      return false;
    } else if (tag == F32) {
      from = value.data, size = value.size;
    } else {
      for (size_t at = 0; at < value.size; at += 8)
        end = write_varint(end, load<u64>(value.data + at));
      size = end - values;
    }
    const FeatureBody body{is_text_list ? BYTES_LIST
                           : tag == F32 ? FLOAT_LIST
                                        : INT64_LIST,
                           text_of(from, size)};
    const size_t list = body.list_size(), feature = delimited_size(list);
    const size_t whole = entry_size(key, feature);
    u8* const after = entry + delimited_size(whole);
    if (from != after - size) std::memmove(after - size, from, size);
    u8* to = write_delimiter(write_delimiter(entry, FIELD_1, whole), FIELD_1, key.size());
    copy_bytes(to, bytes_of(key), key.size());
    to = write_delimiter(write_delimiter(to + key.size(), FIELD_2, feature), body.kind << 3 | 2,
                         list);
    if (body.is_packed()) write_delimiter(to, FIELD_1, size);
    out.advance_to(after);
    return true;
  }
};

}  // namespace dscli
