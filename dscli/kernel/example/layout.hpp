// Where each leaf of a type lives in an Example, by TFDS's rules. Decoder and encoder share it.
#pragma once

#include "example/wire.hpp"
#include "value/node.hpp"

namespace dscli {

// Inflates or deflates one value for TFDS's zlib encoding; false means damaged data.
using Zlib = bool (*)(const u8*, size_t, Buffer&);

// One key of the Example.
struct Slot {
  std::string key;
  Kind kind;
  int field;  // the top-level field that it belongs to
};

// A node of the type, with its slots.
struct Place {
  const Node* node;
  std::vector<Place> children;
  int depth = 0;                      // lists above it
  int null_slot = -1;                 // the key that is kindless when the value is null
  int first_slot = 0, last_slot = 0;  // all the slots below it
  int first_leaf = 0, last_leaf = 0;
  bool is_cell = false;   // one stored value: an element, or a tensor in raw bytes
  bool is_dense = false;  // lists of numbers with no row lengths from here down
};

struct Leaf {
  const Node* node;
  int values, shape = -1, first_lengths = -1;  // slots
  int outer_rank;                              // dimensions outside a cell
  bool outer_varies = false;
  u64 outer_product = 1;  // of the fixed ones that have no row lengths
};

class ExampleLayout {
 public:
  NodePtr type;
  Place root;
  std::vector<Slot> slots;
  std::vector<Leaf> leaves;
  std::unordered_map<Text, int> slot_by_key;

  explicit ExampleLayout(NodePtr root_type) : type(std::move(root_type)) {
    root = place(*type, true, true);
    for (size_t i = 0; i < slots.size(); ++i) slot_by_key.emplace(slots[i].key, int(i));
  }

  static Kind kind_of(const Node& leaf) {
    if (leaf.encoding != NATIVE || !is_fixed(leaf.tag)) return BYTES_LIST;
    return is_float(leaf.tag) ? FLOAT_LIST : INT64_LIST;
  }

 private:
  std::vector<i64> lengths_;  // of the lists above the node being placed
  int field_ = 0;

  int add_slot(std::string key, Kind kind) {
    slots.push_back({std::move(key), kind, field_});
    return int(slots.size()) - 1;
  }

  Place place(const Node& node, bool is_named, bool is_root = false) {
    Place here{&node};
    here.depth = int(lengths_.size());
    here.first_slot = int(slots.size());
    here.first_leaf = int(leaves.size());
    if (node.tag == LIST) {
      lengths_.push_back(node.length);
      here.children.push_back(place(node.item(), false));
      lengths_.pop_back();
    } else if (node.tag == STRUCT) {
      for (const NodePtr& child : node.children) {
        here.children.push_back(place(*child, true));
        field_ += is_root;
      }
    } else {
      add_leaf(node);
    }
    here.last_leaf = int(leaves.size());
    const Node* element = &node;
    while (element->tag == LIST) element = &element->item();
    if (element->tag != STRUCT) {
      const Leaf& leaf = leaves.back();
      here.is_cell = here.depth == leaf.outer_rank;
      here.is_dense = is_fixed(element->tag) && element->encoding == NATIVE &&
                      here.depth + 1 >= element->ragged_rank &&
                      leaf.outer_rank - here.depth <= MAX_RANK;
    }
    if (is_named && !here.depth && !(is_root && node.tag == STRUCT)) {
      const bool shared =
          here.first_slot < int(slots.size()) && slots[here.first_slot].key == node.path;
      here.null_slot = shared ? here.first_slot : add_slot(node.path, NO_KIND);
    }
    here.last_slot = int(slots.size());
    return here;
  }

  void add_leaf(const Node& node) {
    Leaf leaf{&node};
    leaf.outer_rank = int(lengths_.size()) - node.cell_rank;
    for (int axis = node.ragged_rank; axis < leaf.outer_rank; ++axis) {
      if (lengths_[axis] < 0) leaf.outer_varies = true;
      else leaf.outer_product = std::min<u64>(leaf.outer_product * u32(lengths_[axis]), 1ULL << 32);
    }
    const std::string key = concat({node.path, node.with_shape ? "/value" : ""});
    leaf.values =
        add_slot(concat({key, node.ragged_rank ? "/ragged_flat_values" : ""}), kind_of(node));
    leaf.first_lengths = int(slots.size());
    for (int axis = 1; axis < node.ragged_rank; ++axis)
      add_slot(concat({key, "/ragged_row_lengths_", axis - 1}), INT64_LIST);
    if (node.with_shape) leaf.shape = add_slot(concat({node.path, "/shape"}), INT64_LIST);
    leaves.push_back(leaf);
  }
};

using LayoutPtr = std::shared_ptr<const ExampleLayout>;

}  // namespace dscli
