// A type tree, as the Python side describes it to the kernel.
#pragma once

#include <unordered_map>

#include "value/value.hpp"

namespace dscli {

// How far `conform` may go to make a value fit.
enum Fit {
  EXACT,  // only what settling would have given this type
  ADOPT,  // also reshape, and convert numbers that keep their value
  CAST,   // also round floats
};

enum Encoding { NATIVE, RAW, ZLIB };

struct Node;
using NodePtr = std::shared_ptr<Node>;

struct Node {
  Tag tag = LOOSE;  // a dtype, STRING, BYTES, JSON, LIST, STRUCT or LOOSE
  std::string name;
  std::string path;               // a/b: the name in messages, and the key in an Example
  i64 length = -1;                // of a list; negative if it varies
  std::vector<NodePtr> children;  // a struct's fields, or a list's item
  bool optional = false;          // may be null or absent
  bool open = false;              // a struct may have further, loose fields

  Fit fit = EXACT;
  bool json_as_text = false;  // conform a JSON leaf to the string that stores it
  bool any_shape = false;     // a leaf that stands for lists of itself too, of any depth
  bool any_bytes = false;     // a string leaf that may hold bytes which are no UTF-8

  // A leaf's place in an Example.
  Encoding encoding = NATIVE;
  int ragged_rank = 0;      // leading dimensions stored with row lengths: 0, or 2 and more
  int cell_rank = 0;        // trailing dimensions inside each raw bytes value
  bool with_shape = false;  // each raw value's shape is stored beside it

  // Its place in a NumPy row.
  u64 offset = 0;
  u64 width = 0;  // bytes of one item or struct
  bool swapped = false;
  bool zero_padded = false;  // bytes whose trailing zeros are padding

  // Derived by `seal`.
  size_t required = 0;
  std::unordered_map<Text, int> positions;

  const Node& item() const { return *children[0]; }

  void seal() {
    if (tag != STRUCT) return;
    for (size_t i = 0; i < children.size(); ++i) {
      positions.emplace(children[i]->name, int(i));
      required += !children[i]->optional;
    }
  }

  // The position of a field, or -1. Fields nearly always come in order, hence the guess.
  DSCLI_INLINE int find(Text key, size_t guess) const {
    if (guess < children.size() && same_text(children[guess]->name, key)) return int(guess);
    const auto found = positions.find(key);
    return found == positions.end() ? -1 : found->second;
  }
};

// Typed encoders check only as much of a value as keeps them within its bytes and their own.
DSCLI_INLINE void require_conformed(bool holds) {
  require_form(holds, "the values were not conformed to this type");
}

// The lists that lead straight down to one node: a tensor, if that node is a number.
struct Dimensions {
  int rank = 0;
  int varying = 0;
  u64 fixed_product = 1;  // saturates above 2^32
  u32 sizes[MAX_RANK];
  const Node* element;

  DSCLI_INLINE explicit Dimensions(const Node& node) : element(&node) {
    for (; element->tag == LIST && rank < MAX_RANK; element = &element->item()) {
      const bool varies = element->length < 0;
      varying += varies;
      if (!varies) fixed_product = std::min<u64>(fixed_product * u32(element->length), 1ULL << 32);
      sizes[rank++] = varies ? VARIES : u32(element->length);
    }
  }

  // Fills in the one size that varies, so that the whole holds `count` elements.
  DSCLI_INLINE bool resolve(u64 count) {
    if (!varying) return count == fixed_product;
    if (varying > 1 || (fixed_product ? count % fixed_product : count)) return false;
    *std::find(sizes, sizes + rank, VARIES) =
        fixed_product ? checked_size(count / fixed_product) : 0;
    return true;
  }

  static constexpr u32 VARIES = UINT32_MAX;
};

inline std::string type_name(const Node& node) {
  std::string shape;
  const Node* element = &node;
  for (; element->tag == LIST; element = &element->item())
    shape = concat({shape, shape.empty() ? "[" : ",", std::max<i64>(element->length, -1)});
  return concat({element->tag == STRUCT ? "object" : TAG_NAME[element->tag], shape,
                 shape.empty() ? "" : "]"});
}

}  // namespace dscli
