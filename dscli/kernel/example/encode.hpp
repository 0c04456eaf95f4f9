// Values to Examples and SequenceExamples. The values must have been conformed to the type.
#pragma once

#include "example/layout.hpp"
#include "value/numbers.hpp"

namespace dscli {

[[noreturn]] inline void null_in_list(Text field) {
  fail(CONFLICT,
       {"an Example cannot hold a missing value inside a list; give one with --fill ", field,
        "=VALUE"},
       field);
}

// Appends a scalar, or all the elements of a tensor, as an Example's list holds them.
DSCLI_INLINE void append_elements(Buffer& out, const Value& value) {
  const Tag dtype = value.element_tag();
  if (is_text(dtype)) return append_delimited(out, FIELD_1, value.text());
  if (dtype == F32) return out.append(value.text());
  require_conformed(is_fixed(dtype));
  const size_t width = WIDTH[dtype];
  u8* to = out.room(value.size * (width == 8 ? 2 : 10));
  for (const u8 *at = value.data, *end = at + value.size; at < end; at += width) {
    if (is_float(dtype)) {
      const float narrow = dtype == F16    ? half_to_float(load<u16>(at))
                           : dtype == BF16 ? bfloat_to_float(load<u16>(at))
                                           : float(load<double>(at));
      if (dtype == F64 && narrow != load<double>(at) && !std::isnan(narrow))
        fail(
            CONFLICT,
            "a float64 would be rounded in the float list that TFDS declared for it; use --float32");
      store(to, narrow);
      to += 4;
    } else {
      to = write_varint(to, u64(integer_at(dtype, at)));
    }
  }
  out.advance_to(to);
}

// Visits an object's members, each with its position among the fields of `node`.
template <class Visit>
DSCLI_INLINE void for_each_declared(const Node& node, const Value& object, Visit visit) {
  require_conformed(is_object(object.tag));
  int position = -1;
  for (const Member& member : Members(object)) {
    position = node.find(member.key, position + 1);
    require_conformed(position >= 0);
    visit(position, member);
  }
}

class ExampleEncoder {
 public:
  ExampleEncoder(NodePtr type, Zlib deflate)
      : layout_(std::make_shared<ExampleLayout>(type)), deflate_(deflate) {}

  void operator()(const Row& row, Buffer& out) {
    bodies_.resize(layout_->slots.size());
    written_.clear();
    add_field(layout_->root, value_at(row.data));
    size_t size = 0;
    for (const auto& [slot, kind] : written_)
      size += delimited_size(
          entry_size(layout_->slots[slot].key, FeatureBody{kind, bodies_[slot].text()}.size()));
    if (size > INT32_MAX) fail(DAMAGED, "the record passes the limit of 2 GiB for an Example");
    out.advance_to(write_delimiter(out.room(size + 11), FIELD_1, size));
    for (const auto& [slot, kind] : written_) {
      const FeatureBody body{kind, bodies_[slot].text()};
      begin_entry(out, layout_->slots[slot].key, body.size());
      body.write(out, FIELD_2);
      if (bodies_[slot].capacity() > 1 << 24)
        bodies_[slot] = Buffer();  // a huge record's copies add up
    }
  }

 private:
  LayoutPtr layout_;
  Zlib deflate_;
  std::vector<Buffer> bodies_;
  std::vector<std::pair<int, Kind>> written_;
  std::vector<i64> flat_lengths_;  // per depth, within the field being added
  Buffer cell_, deflated_;

  void add_field(const Place& place, const Value& value) {
    if (value.tag == NUL) {
      require_conformed(place.null_slot >= 0);
      bodies_[place.null_slot].clear();
      written_.emplace_back(place.null_slot, NO_KIND);
    } else if (place.node->tag == STRUCT) {
      if (!value.count && &place != &layout_->root)
        fail(CONFLICT,
             {"an Example cannot hold an empty object; use --cast ", place.node->path, "=json"},
             place.node->path);
      for_each_declared(*place.node, value, [&](int at, const Member& member) {
        add_field(place.children[at], member.value);
      });
    } else {
      for (int slot = place.first_slot; slot < place.last_slot; ++slot) {
        if (layout_->slots[slot].kind == NO_KIND) continue;
        bodies_[slot].clear();
        written_.emplace_back(slot, layout_->slots[slot].kind);
      }
      flat_lengths_.clear();
      add(place, value);
    }
  }

  void add(const Place& place, const Value& value) {
    if (value.tag == NUL) null_in_list(place.node->path);
    if (place.node->tag == STRUCT) {
      if (value.count != place.children.size()) null_in_list(place.node->path);
      return for_each_declared(*place.node, value, [&](int at, const Member& member) {
        add(place.children[at], member.value);
      });
    }
    const Leaf& first = layout_->leaves[place.first_leaf];
    if (place.is_cell) {
      if (first.node->encoding == NATIVE) append_elements(bodies_[first.values], value);
      else add_raw(first, value);
      return;
    }
    require_conformed(is_list(value.tag));
    if (place.depth) add_length(place, value.count);
    if (place.is_dense && value.tag == TENSOR &&
        !(place.depth && value.rank > 1 && first.outer_varies))
      return append_elements(bodies_[first.values], value);
    for (const Value& item : Items(value)) add(place.children[0], item);
  }

  void add_length(const Place& place, u32 length) {
    for (int i = place.first_leaf; i < place.last_leaf; ++i) {
      const Leaf& leaf = layout_->leaves[i];
      if (place.depth < leaf.node->ragged_rank)
        append_varint(bodies_[leaf.first_lengths + place.depth - 1], length);
      else if (place.node->length < 0)
        require_even(flat_lengths_, place.depth, length, *place.node);
    }
  }

  // Without row lengths, rows of different lengths would come back changed.
  static void require_even(std::vector<i64>& lengths, size_t depth, u32 length, const Node& node) {
    if (lengths.size() <= depth) lengths.resize(depth + 1, -1);
    if (lengths[depth] >= 0 && lengths[depth] != length)
      fail(CONFLICT, "rows of different lengths do not fit the declared shape", node.path);
    lengths[depth] = length;
  }

  void gather_cell(const Value& value, size_t depth, std::vector<i64>& shape, const Node& node) {
    if (value.tag == NUL) null_in_list(node.path);
    if (value.tag == LIST) {
      require_even(shape, depth, value.count, node);
      for (const Value& item : Items(value)) gather_cell(item, depth + 1, shape, node);
      return;
    }
    for (int axis = 0; axis < value.rank; ++axis)
      require_even(shape, depth + axis, value.dim(axis), node);
    cell_.append(value.text());
  }

  void add_raw(const Leaf& leaf, const Value& value) {
    Text bytes = value.text();
    if (value.tag == LIST || leaf.node->with_shape) {
      std::vector<i64> shape(leaf.node->cell_rank, -1);
      cell_.clear();
      gather_cell(value, 0, shape, *leaf.node);
      bytes = cell_.text();
      if (leaf.node->with_shape)
        for (i64 size : shape) append_varint(bodies_[leaf.shape], std::max<i64>(size, 0));
    }
    if (leaf.node->encoding == ZLIB) {
      deflated_.clear();
      if (!deflate_(bytes_of(bytes), bytes.size(), deflated_)) throw std::bad_alloc();
      bytes = deflated_.text();
    }
    append_delimited(bodies_[leaf.values], FIELD_1, bytes);
  }
};

// The type is a struct of `context` and `feature_lists`, whose leaves are all stored natively.
class SequenceEncoder {
 public:
  explicit SequenceEncoder(NodePtr type) : type_(std::move(type)) {}

  void operator()(const Row& row, Buffer& out) {
    for_each_declared(*type_, value_at(row.data), [&](int position, const Member& part) {
      const Node& fields = *type_->children[position];
      const bool lists = part.key == "feature_lists";
      map_.clear();
      for_each_declared(fields, part.value, [&](int at, const Member& member) {
        const Node& leaf = *Dimensions(*fields.children[at]).element;
        if (lists) add_feature_list(member, leaf);
        else add_feature(member, leaf);
      });
      append_delimited(out, lists ? FIELD_2 : FIELD_1, map_.text());
    });
  }

 private:
  NodePtr type_;
  Buffer map_, steps_, values_;

  FeatureBody body_of(const Value& value, const Node& leaf) {
    values_.clear();
    if (value.tag == NUL) return {NO_KIND, {}};
    if (value.tag != LIST) append_elements(values_, value);
    for (Items items(value); value.tag == LIST && items.more();) {
      const Value item = items.next();
      if (item.tag == NUL) null_in_list(leaf.path);
      append_elements(values_, item);
    }
    return {ExampleLayout::kind_of(leaf), values_.text()};
  }

  void add_feature(const Member& member, const Node& leaf) {
    const FeatureBody body = body_of(member.value, leaf);
    begin_entry(map_, member.key, body.size());
    body.write(map_, FIELD_2);
  }

  void add_feature_list(const Member& member, const Node& leaf) {
    if (member.value.tag == NUL)
      fail(CONFLICT, "a feature list cannot be null; give one with --fill", leaf.path);
    require_conformed(is_list(member.value.tag));
    steps_.clear();
    for (const Value& item : Items(member.value)) body_of(item, leaf).write(steps_, FIELD_1);
    begin_entry(map_, member.key, steps_.size());
    append_delimited(map_, FIELD_2, steps_.text());
  }
};

}  // namespace dscli
