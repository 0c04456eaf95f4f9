// Arrow's columnar layout, to and from values. Columns are listed parent first, one per node.
// Lists and strings have 64-bit offsets, and flags are one byte each.
#pragma once

#include "json/parse.hpp"
#include "value/node.hpp"

namespace dscli {

struct Column {
  size_t length = 0, nulls = 0;
  Buffer valid, offsets, data;  // `valid` is empty without nulls
};

inline size_t count_nodes(const Node& node) {
  size_t count = 1;
  for (const NodePtr& child : node.children) count += count_nodes(*child);
  return count;
}

// Values must have been conformed to the type.
class ColumnBuilder {
 public:
  std::vector<Column> columns;

  explicit ColumnBuilder(NodePtr type) : columns(count_nodes(*type)), type_(std::move(type)) {
    for (Column& column : columns) column.offsets.put<i64>(0);
  }

  // Once only.
  void add_rows(const Batch& in) {
    size_t done = 0;
    for (const Row& row : in.rows) {
      add(*type_, value_at(row.data), 0);
      const bool was_early = done < in.bytes / 32;
      done += row.size;
      if (was_early && done >= in.bytes / 32) reserve(1.125 * in.bytes / done, in.bytes);
    }
    for (Column& column : columns)
      if (column.nulls) fill_valid(column);
  }

 private:
  NodePtr type_;

  // A buffer that grows by steps is copied at each.
  void reserve(double growth, size_t most) {
    for (Column& column : columns)
      for (Buffer* buffer : {&column.offsets, &column.data})
        buffer->room(std::min(most, size_t(buffer->size() * (growth - 1))));
  }

  static void fill_valid(Column& column) {
    if (const size_t count = column.length - column.valid.size())
      std::memset(column.valid.extend(count), 1, count);
  }

  static DSCLI_INLINE void add_leaf(Tag tag, const u8* data, size_t size, Column& column) {
    column.data.append(data, size);
    if (!is_fixed(tag)) column.offsets.put<i64>(column.data.size());
    ++column.length;
  }

  // Returns the position of the next column outside this node.
  size_t add(const Node& node, const Value& value, size_t position) {
    Column& column = columns[position++];
    const bool is_null = value.tag == NUL;
    require_conformed(is_null ||
                      (node.tag == STRUCT ? is_object(value.tag)
                       : node.tag == LIST ? is_list(value.tag)
                                          : !is_fixed(node.tag) || value.size == WIDTH[node.tag]));
    if (is_null) {
      fill_valid(column);
      column.valid.push(0);
      ++column.nulls;
    }
    if (node.tag != STRUCT && node.tag != LIST) {
      if (is_null && is_fixed(node.tag)) column.data.zeros(WIDTH[node.tag]);
      add_leaf(node.tag, value.data, value.size, column);
      return position;
    }
    ++column.length;
    return node.tag == STRUCT ? add_members(node, value, position)
                              : add_items(node, value, column, position);
  }

  DSCLI_INLINE size_t add_members(const Node& node, const Value& value, size_t position) {
    Members members(value);
    for (const NodePtr& field : node.children) {
      Members rest = members;
      const Member next = rest.more() ? rest.next() : Member();
      if (!members.more() || !same_text(next.key, field->name)) {
        position = add(*field, Value(), position);
        continue;
      }
      members = rest;
      const Tag tag = next.value.tag;
      if (tag == field->tag && (is_fixed(tag) || is_text(tag)))
        add_leaf(tag, next.value.data, next.value.size, columns[position++]);
      else position = add(*field, Value(next.value), position);
    }
    return position;
  }

  size_t add_items(const Node& node, const Value& value, Column& column, size_t position) {
    Column& items_column = columns[position];
    if (value.tag == TENSOR && value.rank == 1) {
      items_column.length += value.count;
      items_column.data.append(value.text());
    } else if (value.tag == NUL) {
      for (i64 i = 0; i < node.length; ++i) add(node.item(), Value(), position);
    } else {
      for (const Value& element : Items(value)) add(node.item(), element, position);
    }
    column.offsets.put<i64>(items_column.length);
    return position + count_nodes(node.item());
  }
};

inline bool is_ascii(Text text) {
  u64 bits = 0;
  for (; text.size() >= 32; text.remove_prefix(32))
    bits |= any_bits(bytes_of(text), 16) | any_bits(bytes_of(text) + 16, 16);
  for (u8 byte : text) bits |= byte;
  return !(bits & 0x8080808080808080ULL);
}

// The text of the first cells, if their offsets are sound.
template <class Offset> std::optional<Text> all_text(Text offsets, Text data, u64 count) {
  if (offsets.size() / sizeof(Offset) <= count) return {};
  auto offset = [&](u64 at) { return load<Offset>(offsets.data() + sizeof(Offset) * at); };
  bool rising = offset(0) >= 0 && u64(offset(count)) <= data.size();
  for (u64 at = 0; at < count; ++at) rising &= offset(at) <= offset(at + 1);
  if (!rising) return {};
  return data.substr(offset(0), offset(count) - offset(0));
}

// An empty `valid` means no nulls. A list of fixed length has no offsets.
struct ColumnView {
  Text valid, offsets, data;
};

class ColumnReader {
 public:
  ColumnReader(NodePtr type, std::vector<ColumnView> columns)
      : type_(std::move(type)), columns_(std::move(columns)) {}

  void read(u64 count, u32 source, u64 first_index, bool as_json, Batch& out) {
    Row row{nullptr, 0, source, {0, first_index, 0}};
    try {
      need(columns_.size() == count_nodes(*type_));
      out.data.room(count * 9 + plan_fields(count));
      out.rows.reserve(count);
      const bool prints_cells = as_json && plan_printing();
      for (u64 at = 0; at < count; ++at, ++row.origin.index) {
        if (prints_cells) print_record(at, out.data);
        else if (as_json) print_packed(at, out.data);
        else if (fields_.empty()) write(*type_, 0, at, out.data);
        else write_record(at, out.data);
        out.commit(row);
      }
    } catch (Fault& fault) {
      out.stop(std::move(fault), row);
    }
  }

 private:
  // A field of the record. The cells of a `plain` one were checked together, and are only copied.
  struct Field {
    const Node* node;
    size_t position;
    ColumnView column;
    std::string head;  // its key and its tag, padded
    size_t head_size, width;
    bool plain;
  };
  static constexpr size_t SHORT_HEAD = 32, SHORT_TEXT = 64;  // copied whole, without a branch

  NodePtr type_;
  std::vector<ColumnView> columns_;
  std::vector<Field> fields_;
  JsonParser<true> json_;
  Buffer packed_;

  static void need(bool holds) {
    if (!holds) fail(DAMAGED, "an Arrow column is damaged");
  }

  static Text cut(Text bytes, u64 start, u64 stop, u64 width) {
    u64 end;
    need(start <= stop && !__builtin_mul_overflow(stop, width, &end) && end <= bytes.size());
    return bytes.substr(start * width, (stop - start) * width);
  }

  static std::pair<u64, u64> bounds(const ColumnView& column, u64 at) {
    const Text offsets = cut(column.offsets, at, at + 2, 8);
    return {load<u64>(offsets.data()), load<u64>(offsets.data() + 8)};
  }

  // Returns about the size of the fields' members.
  size_t plan_fields(u64 count) {
    if (type_->tag != STRUCT || !columns_[0].valid.empty()) return 0;
    size_t position = 1, size = SHORT_HEAD + SHORT_TEXT;
    for (const NodePtr& node : type_->children) {
      const ColumnView& column = columns_[position];
      const size_t width = is_fixed(node->tag) ? WIDTH[node->tag] : 0;
      const auto text = is_text(node->tag) || node->tag == JSON
                            ? all_text<i64>(column.offsets, column.data, count)
                            : std::nullopt;
      const bool fits =
          width ? column.data.size() / width >= count
                : text && (node->tag == BYTES || (node->tag == STRING && is_ascii(*text)));
      Buffer head;
      write_key(head, node->name);
      head.push(node->tag);
      const size_t head_size = head.size();
      head.zeros(SHORT_HEAD);
      fields_.push_back({node.get(), position, column, std::string(head.text()), head_size, width,
                         fits && (column.valid.empty() || column.valid.size() >= count)});
      size += count * (head_size + width) + (text ? text->size() + count * (fits ? 4 : 10) : 0);
      position += count_nodes(*node);
    }
    return size;
  }

  // If every field is a scalar, each head becomes the JSON before its value.
  bool plan_printing() {
    for (const Field& field : fields_)
      if (!is_fixed(field.node->tag) && !is_text(field.node->tag)) return false;
    for (Field& field : fields_) {
      Buffer head;
      head.push(&field == &fields_[0] ? '{' : ',');
      print_scalar(head, STRING, field.node->name);
      head.push(':');
      field.head_size = head.size();
      head.zeros(SHORT_HEAD);
      field.head = head.text();
    }
    return !fields_.empty();
  }

  DSCLI_INLINE void print_record(u64 at, Buffer& out) {
    for (const Field& field : fields_) {
      const ColumnView& column = field.column;
      u8* to = out.room(field.head_size + SHORT_HEAD);
      if (field.head_size <= SHORT_HEAD) std::memcpy(to, field.head.data(), SHORT_HEAD);
      else std::memcpy(to, field.head.data(), field.head_size);
      out.advance_to(to + field.head_size);
      if (!column.valid.empty() && !cut(column.valid, at, at + 1, 1)[0]) {
        out.append("null");
      } else if (field.width) {
        print_scalar(out, field.node->tag, cut(column.data, at, at + 1, field.width));
      } else {
        const auto [start, stop] = bounds(column, at);
        print_scalar(out, field.node->tag, cut(column.data, start, stop, 1));
      }
    }
    out.append("}\n");
  }

  void print_packed(u64 at, Buffer& out) {
    packed_.clear();
    write(*type_, 0, at, packed_);
    print_json_line(Row{packed_.data(), 0, 0, {}}, out);
  }

  DSCLI_INLINE void write_record(u64 at, Buffer& out) {
    const size_t body = open_container(out, STRUCT);
    for (const Field& field : fields_) {
      const ColumnView& column = field.column;
      const size_t head_size = field.head_size, width = field.width;
      u8* to = out.room(head_size + SHORT_HEAD + SHORT_TEXT);
      if (head_size <= SHORT_HEAD) std::memcpy(to, field.head.data(), SHORT_HEAD);
      else std::memcpy(to, field.head.data(), head_size);
      to += head_size;
      if (!field.plain || (!column.valid.empty() && !column.valid[at])) {
        out.advance_to(to - 1);
        write(*field.node, field.position, at, out);
      } else if (width) {
        copy_bytes(to, bytes_of(column.data) + at * width, width);
        out.advance_to(to + width);
      } else {
        const u64 start = load<u64>(column.offsets.data() + 8 * at);
        const u64 size = load<u64>(column.offsets.data() + 8 * at + 8) - start;
        const bool is_short = size <= SHORT_TEXT && start + SHORT_TEXT <= column.data.size();
        store(to, u32(size));
        if (is_short) std::memcpy(to + 4, column.data.data() + start, SHORT_TEXT);
        out.advance_to(to + 4 + (is_short ? size : 0));
        if (!is_short) out.append(column.data.data() + start, size);
      }
    }
    close_container(out, body, fields_.size());
  }

  void write(const Node& node, size_t position, u64 at, Buffer& out) {
    const ColumnView& column = columns_[position++];
    if (!column.valid.empty() && !cut(column.valid, at, at + 1, 1)[0]) return out.push(NUL);
    if (is_fixed(node.tag)) {
      out.push(node.tag);
      out.append(cut(column.data, at, at + 1, WIDTH[node.tag]));
    } else if (node.tag == STRUCT) {
      const size_t start = open_container(out, STRUCT);
      for (const NodePtr& field : node.children) {
        write_key(out, field->name);
        write(*field, position, at, out);
        position += count_nodes(*field);
      }
      close_container(out, start, node.children.size());
    } else if (node.tag == LIST) {
      const auto [start, stop] =
          node.length < 0 ? bounds(column, at)
                          : std::pair<u64, u64>(at * node.length, (at + 1) * node.length);
      need(start <= stop);
      write_items(node.item(), position, start, stop, out);
    } else {
      const auto [start, stop] = bounds(column, at);
      const Text text = cut(column.data, start, stop, 1);
      if (node.tag == JSON) parse_whole_json(json_, text, out, node.path);
      else write_text(out, node.tag == STRING && is_utf8(text) ? STRING : BYTES, text);
    }
  }

  void write_items(const Node& item, size_t position, u64 start, u64 stop, Buffer& out) {
    Dimensions shape(item);
    bool is_tensor = is_fixed(shape.element->tag) && !shape.varying && shape.rank < MAX_RANK;
    // Only its own items decide, so that a record is the same in whichever batch it comes.
    u64 each = 1;
    for (int axis = 0; is_tensor && axis <= shape.rank; ++axis) {
      const Text valid = columns_[position + axis].valid;
      is_tensor = valid.empty() || !each || cut(valid, start, stop, each).find('\0') == Text::npos;
      if (axis < shape.rank) each *= shape.sizes[axis];
    }
    if (is_tensor) {
      std::copy_backward(shape.sizes, shape.sizes + shape.rank, shape.sizes + shape.rank + 1);
      shape.sizes[0] = checked_size(stop - start);
      const Tag dtype = shape.element->tag;
      write_tensor_header(out, dtype, shape.rank + 1, shape.sizes);
      if (shape.fixed_product)
        out.append(cut(columns_[position + shape.rank].data, start, stop,
                       WIDTH[dtype] * shape.fixed_product));
      return;
    }
    const size_t body = open_container(out, LIST);
    for (u64 at = start; at < stop; ++at) write(item, position, at, out);
    close_container(out, body, stop - start);
  }
};

// Of a page of Parquet's plain byte arrays, each of which follows its size.
inline size_t longest_entry(Text page) {
  size_t longest = 0;
  for (size_t at = 0, size; at + 4 <= page.size(); at += 4 + size)
    longest = std::max(longest, size = load<u32>(page.data() + at));
  return std::min(longest, page.size());
}

}  // namespace dscli
