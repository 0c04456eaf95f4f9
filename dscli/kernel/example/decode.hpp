// Examples to values of a declared type.
#pragma once

#include "example/layout.hpp"
#include "example/loose.hpp"
#include "json/parse.hpp"

namespace dscli {

class ExampleDecoder {
 public:
  // With `partial`, the type is only the wanted part of the record, and other keys are skipped.
  ExampleDecoder(NodePtr type, bool partial, Zlib inflate)
      : layout_(std::make_shared<ExampleLayout>(type)), partial_(partial), inflate_(inflate) {
    if (type->tag != STRUCT) return;
    for (size_t i = 0; i < type->children.size(); ++i)
      if (!type->children[i]->optional) required_fields_.push_back(int(i));
  }

  void operator()(const Row& row, Buffer& out) {
    parser_.parse_example(row.text());
    assign_slots();
    spare_items_ = u64(row.size) * MAX_DEPTH + (1 << 22);
    const Place& root = layout_->root;
    if (root.node->tag != STRUCT) {
      if (!is_present(root) && root.node->tag != LIST)
        misfit(*root.node, {"the feature is missing"});
      return write_field(root, out);
    }
    const size_t start = open_container(out, STRUCT);
    size_t count = 0;
    for (int field : fields_) count += write_member(root.children[field], out);
    auto write_extra = [&](const Entry& entry) {
      write_key(out, entry.key);
      write_loose_feature(parser_, entry, out);
      ++count;
    };
    extra_order_.for_each(extras_, write_extra, [](const Entry&) {});
    close_container(out, start, count);
  }

 private:
  struct Found {
    u64 record = 0;  // which record `entry` is from, which spares clearing sparse slots
    Entry entry;
    size_t start, count, used;  // its values in `numbers_` or `texts_`
  };

  LayoutPtr layout_;
  bool partial_;
  Zlib inflate_;
  std::vector<int> required_fields_;
  ExampleParser parser_;
  JsonParser<true> json_;
  std::vector<Found> found_;
  std::vector<int> fields_;
  std::vector<Entry> extras_;
  KeyOrder extra_order_;
  std::vector<Text> texts_;
  Buffer numbers_, inflated_;
  u64 record_ = 0;
  u64 spare_items_ = 0;  // empty lists cost no bytes, so a declared shape alone could fill memory

  [[noreturn]] static void misfit(const Node& node, Phrases problem) {
    fail(MISFIT, problem, node.path);
  }
  bool has(int slot) const { return found_[slot].record == record_; }

  void assign_slots() {
    const auto& slots = layout_->slots;
    found_.resize(slots.size());
    ++record_;
    fields_.clear();
    extras_.clear();
    texts_.clear();
    numbers_.clear();
    size_t slot = 0;
    bool in_order = true;
    for (const Entry& entry : parser_.features) {
      if (slot >= slots.size() || !same_text(slots[slot].key, entry.key)) {
        const auto known = layout_->slot_by_key.find(entry.key);
        if (known == layout_->slot_by_key.end()) {
          if (partial_) continue;
          if (!layout_->type->open) fail(MISFIT, "the feature is not declared", entry.key);
          extras_.push_back(entry);
          continue;
        }
        slot = known->second;
      }
      found_[slot].record = record_;
      found_[slot].entry = entry;
      const int field = slots[slot++].field;
      in_order &= fields_.empty() || fields_.back() <= field;
      if (fields_.empty() || fields_.back() != field) fields_.push_back(field);
    }
    if (in_order && fields_.size() == layout_->root.children.size()) return;
    fields_.insert(fields_.end(), required_fields_.begin(), required_fields_.end());
    std::sort(fields_.begin(), fields_.end());
    fields_.erase(std::unique(fields_.begin(), fields_.end()), fields_.end());
  }

  bool is_present(const Place& place) const {
    for (int slot = place.first_slot; slot < place.last_slot; ++slot)
      if (has(slot)) return true;
    return false;
  }

  bool write_member(const Place& place, Buffer& out) {
    if (place.node->optional && !is_present(place)) return false;
    write_key(out, place.node->name);
    write_field(place, out);
    return true;
  }

  // A value that no list encloses: only these can be null or absent.
  void write_field(const Place& place, Buffer& out) {
    const Node& node = *place.node;
    if (node.optional && has(place.null_slot) && found_[place.null_slot].entry.kind == NO_KIND)
      return out.push(NUL);
    if (node.tag == STRUCT) {
      const size_t start = open_container(out, STRUCT);
      size_t count = 0;
      for (const Place& child : place.children) count += write_member(child, out);
      return close_container(out, start, count);
    }
    for (int slot = place.first_slot; slot < place.last_slot; ++slot) load_slot(slot, node);
    write(place, out);
    for (int slot = place.first_slot; slot < place.last_slot; ++slot)
      if (found_[slot].used != found_[slot].count) wrong_count(slot, node);
  }

  DSCLI_INLINE void load_slot(int slot, const Node& node) {
    Found& found = found_[slot];
    found.count = found.used = found.start = 0;
    if (!has(slot) || found.entry.kind == NO_KIND) return;
    const Kind kind = layout_->slots[slot].kind;
    if (found.entry.kind != kind)
      misfit(node,
             {"a list of ", KIND_NAME[found.entry.kind], " is not the declared ", type_name(node)});
    if (kind == BYTES_LIST) {
      found.start = texts_.size();
      found.count =
          parser_.for_each_delimited(found.entry, [&](Text text) { texts_.push_back(text); });
    } else {
      found.start = numbers_.size();
      found.count = parser_.append_numbers(found.entry, numbers_);
    }
  }

  [[noreturn]] void wrong_count(int slot, const Node& node) const {
    const std::string& key = layout_->slots[slot].key;
    if (!has(slot)) fail(MISFIT, "the feature is missing", key);
    fail(MISFIT, {found_[slot].count, " values do not fill the declared ", type_name(node)}, key);
  }

  // Uses up `count` values of a slot, and returns the position of the first.
  DSCLI_INLINE size_t take(int slot, u64 count, const Node& node) {
    Found& found = found_[slot];
    if (count > found.count - found.used) wrong_count(slot, node);
    return (found.used += count) - count;
  }

  u64 take_size(int slot, const Node& node) {
    const u64 size = load<u64>(numbers_.data() + found_[slot].start + 8 * take(slot, 1, node));
    if (size >= UINT32_MAX) misfit(node, {"a stored length is out of range"});
    return size;
  }

  DSCLI_INLINE u64 length_of(const Leaf& leaf, const Node& list, int depth) {
    if (depth < leaf.node->ragged_rank) {
      const u64 length = depth ? take_size(leaf.first_lengths + depth - 1, list)
                               : found_[leaf.first_lengths].count;
      if (list.length >= 0 && length != u64(list.length))
        misfit(list, {"a row is not of the declared ", type_name(list)});
      return length;
    }
    if (list.length >= 0) return list.length;
    const u64 count = found_[leaf.values].count;
    return leaf.outer_product == 1 ? count : leaf.outer_product ? count / leaf.outer_product : 0;
  }

  void write(const Place& place, Buffer& out) {
    const Node& node = *place.node;
    if (place.is_dense) return write_dense(place, out);
    if (place.is_cell) return write_cell(place, out);
    const size_t start = open_container(out, node.tag);
    if (node.tag == STRUCT) {
      for (const Place& child : place.children) {
        write_key(out, child.node->name);
        write(child, out);
      }
      return close_container(out, start, place.children.size());
    }
    u64 length = 0;
    for (int leaf = place.first_leaf; leaf < place.last_leaf; ++leaf) {
      const u64 own = length_of(layout_->leaves[leaf], node, place.depth);
      if (leaf > place.first_leaf && own != length)
        misfit(node, {"the features of this sequence differ in length"});
      length = own;
    }
    if (length > spare_items_)
      misfit(node, {"the record is too small for the declared ", type_name(node)});
    spare_items_ -= length;
    for (u64 i = 0; i < length; ++i) write(place.children[0], out);
    close_container(out, start, length);
  }

  void write_dense(const Place& place, Buffer& out) {
    const Leaf& leaf = layout_->leaves[place.first_leaf];
    const Tag dtype = leaf.node->tag;
    u32 sizes[MAX_RANK];
    int rank = 0;
    u64 count = 1;
    for (const Node* list = place.node; list->tag == LIST; list = &list->item(), ++rank) {
      sizes[rank] = checked_size(length_of(leaf, *list, place.depth + rank));
      count = std::min<u64>(count * sizes[rank], 1ULL << 32);
    }
    const size_t stored = is_float(dtype) ? 4 : 8, width = WIDTH[dtype];
    const u8* from = numbers_.data() + found_[leaf.values].start +
                     stored * take(leaf.values, count, *place.node);
    write_array_header(out, dtype, rank, sizes);
    if (width == stored) return out.append(from, count * width);
    u8* to = out.extend(count * width);
    for (u64 i = 0; i < count; ++i, from += stored, to += width) {
      if (dtype == F16) {
        store(to, float_bits_to_half(load<u32>(from)));
      } else if (dtype == BF16) {
        store(to, float_bits_to_bfloat(load<u32>(from)));
      } else if (dtype == F64) {
        store<double>(to, load<float>(from));
      } else {
        const i64 number = load<i64>(from);
        if (dtype == BOOL ? u64(number) > 1 : !fits_integer(number, dtype))
          misfit(*leaf.node, {number, " is not the declared ", TAG_NAME[dtype]});
        copy_bytes(to, from, width);
      }
    }
  }

  void write_cell(const Place& place, Buffer& out) {
    const Leaf& leaf = layout_->leaves[place.first_leaf];
    const Node& node = *leaf.node;
    Text bytes = texts_[found_[leaf.values].start + take(leaf.values, 1, *place.node)];
    if (node.tag == JSON) return parse_whole_json(json_, bytes, out, node.path);
    if (is_text(node.tag))
      return write_text(out, node.tag == STRING && is_utf8(bytes) ? STRING : BYTES, bytes);
    if (node.encoding == ZLIB) {
      inflated_.clear();
      if (!inflate_(bytes_of(bytes), bytes.size(), inflated_))
        fail(DAMAGED, "damaged zlib data", node.path);
      bytes = inflated_.text();
    }
    Dimensions shape(*place.node);
    if (node.with_shape) {
      shape.varying = 0;
      shape.fixed_product = 1;
      for (int axis = 0; axis < shape.rank; ++axis) {
        shape.sizes[axis] = u32(take_size(leaf.shape, *place.node));
        shape.fixed_product = std::min<u64>(shape.fixed_product * shape.sizes[axis], 1ULL << 32);
      }
    }
    if (bytes.size() % WIDTH[node.tag] || !shape.resolve(bytes.size() / WIDTH[node.tag]))
      misfit(node, {bytes.size(), " bytes do not fill the declared ", type_name(*place.node)});
    write_array_header(out, node.tag, shape.rank, shape.sizes);
    out.append(bytes);
  }
};

}  // namespace dscli
