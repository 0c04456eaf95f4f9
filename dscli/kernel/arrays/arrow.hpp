// Arrow's columnar layout, to and from values. Columns are listed parent first, one per node.
// Lists and strings have 64-bit offsets, and flags are one byte each.
#pragma once

#include "json/parse.hpp"
#include "value/node.hpp"

namespace dscli {

struct Column {
  size_t length = 0, nulls = 0;
  Buffer valid, offsets, data;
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

  void add_rows(const Batch& in) {
    for (const Row& row : in.rows) add(*type_, value_at(row.data), 0);
  }

 private:
  NodePtr type_;

  // Returns the position of the next column outside this node.
  size_t add(const Node& node, const Value& value, size_t position) {
    Column& column = columns[position++];
    const bool is_null = value.tag == NUL;
    require_conformed(is_null ||
                      (node.tag == STRUCT ? is_object(value.tag)
                       : node.tag == LIST ? is_list(value.tag)
                                          : !is_fixed(node.tag) || value.size == WIDTH[node.tag]));
    ++column.length;
    column.nulls += is_null;
    column.valid.push(!is_null);
    if (node.tag == STRUCT) return add_members(node, value, position);
    if (node.tag == LIST) return add_items(node, value, column, position);
    if (is_null && is_fixed(node.tag)) column.data.zeros(WIDTH[node.tag]);
    else column.data.append(value.data, value.size);
    if (!is_fixed(node.tag)) column.offsets.put<i64>(column.data.size());
    return position;
  }

  size_t add_members(const Node& node, const Value& value, size_t position) {
    Members members(value);
    for (const NodePtr& field : node.children) {
      Members rest = members;
      const Member next = rest.more() ? rest.next() : Member();
      const bool present = members.more() && same_text(next.key, field->name);
      position = add(*field, present ? next.value : Value(), position);
      if (present) members = rest;
    }
    return position;
  }

  size_t add_items(const Node& node, const Value& value, Column& column, size_t position) {
    Column& items_column = columns[position];
    if (value.tag == TENSOR && value.rank == 1) {
      items_column.length += value.count;
      if (value.count) std::memset(items_column.valid.extend(value.count), 1, value.count);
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

// An empty `valid` means no nulls. A list of fixed length has no offsets.
struct ColumnView {
  Text valid, offsets, data;
};

class ColumnReader {
 public:
  ColumnReader(NodePtr type, std::vector<ColumnView> columns)
      : type_(std::move(type)), columns_(std::move(columns)) {}

  void read(u64 count, u32 source, u64 first_index, Batch& out) {
    Row row{nullptr, 0, source, {0, first_index, 0}};
    try {
      need(columns_.size() == count_nodes(*type_));
      for (u64 at = 0; at < count; ++at, ++row.origin.index) {
        write(*type_, 0, at, out.data);
        out.commit(row);
      }
    } catch (Fault& fault) {
      out.stop(std::move(fault), row);
    }
  }

 private:
  NodePtr type_;
  std::vector<ColumnView> columns_;
  JsonParser<true> json_;

  static void need(bool holds) {
    if (!holds) fail(DAMAGED, "an Arrow column is damaged");
  }

  static Text cut(Text bytes, u64 start, u64 stop, u64 width) {
    need(start <= stop && stop <= bytes.size() / width);
    return bytes.substr(start * width, (stop - start) * width);
  }

  static std::pair<u64, u64> bounds(const ColumnView& column, u64 at) {
    const Text offsets = cut(column.offsets, at, at + 2, 8);
    return {load<u64>(offsets.data()), load<u64>(offsets.data() + 8)};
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

}  // namespace dscli
