// Makes values fit a type, or says why they cannot. Every typed encoder stands behind this.
#pragma once

#include "json/print.hpp"
#include "value/node.hpp"
#include "value/paths.hpp"

namespace dscli {

// Neither float of 16 bits holds the other.
constexpr bool holds_float(Tag wide, Tag narrow) {
  return narrow == BF16 ? wide != F16 : wide != BF16 && wide >= narrow;
}

// Stores a real number as a float of `dtype`; false if it would change more than `fit` allows.
DSCLI_INLINE bool convert_to_float(const Value& value, Tag dtype, Fit fit, u8* to) {
  const bool whole = is_integer(value.tag);
  const u8 flags = value.tag == NUMBER ? value.number_flags() : 0;
  if (dtype == F32 && flags == FITS_FLOAT32) {
    store(to, float(load<double>(value.data)));
    return true;
  }
  if (dtype == F64 && value.tag == NUMBER && flags <= FITS_FLOAT32) {
    store(to, load<double>(value.data));
    return true;
  }
  const double number = as_double(value);
  if (flags & OUT_OF_RANGE) return false;
  if (flags & INTEGER_TEXT && (fit == EXACT || whole_digits(number) != value.number_text()))
    return false;
  if (whole && !fits_double(as_integer(value))) return false;
  if (fit == EXACT && is_float(value.tag) && !holds_float(dtype, value.tag)) return false;
  if (value.tag == F128 && fit != CAST && number != load_float128(value.data) &&
      !std::isnan(number))
    return false;
  if (dtype == F128) {
    store_float128(to, number);
    return true;
  }
  if (dtype == F64) store(to, number);
  else if (dtype == F32) store(to, float(number));
  else store(to, dtype == F16 ? double_to_half(number) : double_to_bfloat(number));
  const Value stored = scalar_view(dtype, to, WIDTH[dtype]);
  const double kept = as_double(stored);
  // 2^30 is exactly a float32, and yet prints as 1073741800.0.
  if (whole && fit != CAST && kept == number) return as_printed(stored) == number;
  if (value.tag == NUMBER && dtype == F32 && fit == EXACT) return false;  // see its flags
  if (kept == number || std::isnan(number)) return true;
  if (fit == CAST && !whole && !(flags & INTEGER_TEXT)) return std::isfinite(kept);
  return (whole ? fit == EXACT : value.tag == NUMBER) && as_printed(stored) == number;
}

DSCLI_INLINE bool convert_to_integer(const Value& value, Tag dtype, Fit fit, u8* to) {
  Wide number;
  if (is_integer(value.tag)) {
    if (fit == EXACT && (dtype == BOOL || WIDTH[value.tag] > WIDTH[dtype])) return false;
    number = as_integer(value);
  } else {
    const double real = as_double(value);
    // Past 2^53 a float's text may have had digits that its float64 lacks.
    const double limit = value.tag == NUMBER ? 0x1p53 : 0x1p64;
    if (fit == EXACT || real != std::trunc(real) || !(std::fabs(real) < limit)) return false;
    if (value.tag == NUMBER && value.number_flags() & OUT_OF_RANGE) return false;
    if (value.tag == F128 && real != load_float128(value.data)) return false;
    number = Wide(real);
  }
  if (dtype == BOOL ? fit != CAST || (number != 0 && number != 1) : !fits_integer(number, dtype))
    return false;
  store_integer(to, u64(number), WIDTH[dtype]);
  return true;
}

inline bool convert_to_complex(const Value& value, Tag dtype, Fit fit, u8* to) {
  static const float zero = 0;
  const Tag half = dtype == C64 ? F32 : F64;
  Value real = value, imaginary = scalar_view(F32, &zero, 4);
  if (is_complex(value.tag)) {
    real = complex_part(value, 0);
    imaginary = complex_part(value, 1);
  } else if (is_list(value.tag) && value.count == 2 && fit != EXACT) {
    Items items(value);
    real = items.next();
    imaginary = items.next();
  }
  return is_real(real.tag) && is_real(imaginary.tag) && convert_to_float(real, half, fit, to) &&
         convert_to_float(imaginary, half, fit, to + WIDTH[half]);
}

DSCLI_INLINE bool convert_fixed(const Value& value, Tag dtype, Fit fit, u8* to) {
  if (value.tag == dtype) {
    copy_bytes(to, value.data, WIDTH[dtype]);
    return true;
  }
  if (is_complex(dtype)) return convert_to_complex(value, dtype, fit, to);
  if (!is_real(value.tag) && !(value.tag == BOOL && fit == CAST)) return false;
  return is_float(dtype) ? convert_to_float(value, dtype, fit, to)
                         : convert_to_integer(value, dtype, fit, to);
}

class Conformer {
 public:
  // `advice` follows a complaint about a field that is missing or not declared.
  Conformer(NodePtr type, std::string advice)
      : type_(std::move(type)), advice_(std::move(advice)) {}

  void operator()(const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    members_.clear();
    if (type_->tag == STRUCT && !is_object(record.tag) && type_->fit != EXACT)
      conform_bare(record, out);
    else if (type_->tag != STRUCT && type_->fit != EXACT && is_lone_value_field(record))
      conform(*type_, Members(record).next().value, out);
    else conform(*type_, record, out);
  }

 private:
  NodePtr type_;
  std::string advice_;
  std::vector<std::pair<size_t, Member>> members_;
  Buffer text_, named_;

  bool is_lone_value_field(const Value& record) const {
    return type_->tag != JSON && type_->tag != LOOSE && is_object(record.tag) &&
           record.count == 1 && Members(record).next().key == BARE_NAME;
  }

  // A bare value is the field `value`. A cast leaves it bare.
  void conform_bare(const Value& record, Buffer& out) {
    if (type_->fit == CAST) {
      const int position = type_->find(BARE_NAME, 0);
      return position < 0 ? write_value(out, record)
                          : conform(*type_->children[position], record, out);
    }
    named_.clear();
    write_lone_field(named_, BARE_NAME, record);
    conform_struct(*type_, value_at(named_.data()), out);
  }

  // The outermost list between `above` and `node`, or else `node`. Null if it is not below.
  static const Node* outer_list(const Node& above, const Node& node) {
    if (&above == &node) return &node;
    for (const NodePtr& child : above.children)
      if (const Node* found = outer_list(*child, node)) return above.tag == LIST ? &above : found;
    return nullptr;
  }

  [[noreturn]] void mismatch(const Node& node, const Value& value) const {
    const Node* list = value.tag == NUL && node.json_as_text ? outer_list(*type_, node) : nullptr;
    if (list && list != &node)
      fail(CONFLICT,
           {"a value inside a list is missing; keep it with --cast ", list->path,
            "=json, or replace it with --fill ", node.path, "=VALUE"},
           node.path);
    if (value.tag == NUL)
      fail(CONFLICT, {"a value is missing; give one with --fill ", node.path, "=VALUE"}, node.path);
    fail(CONFLICT, {describe(value), " does not fit ", type_name(node)}, node.path);
  }

  void conform(const Node& node, const Value& value, Buffer& out) {
    if (node.tag == LOOSE) return write_value(out, value);
    if (node.tag == JSON && !node.json_as_text) {
      const size_t start = out.size();
      write_value(out, value);
      if (value.tag == STRUCT) out.data()[start] = OBJECT;  // JSON is listed whole
      return;
    }
    if (value.tag == NUL && node.optional) return out.push(NUL);
    if (node.tag == JSON) {
      text_.clear();
      print_value(text_, value);
      write_text(out, STRING, text_.text());
    } else if (node.tag == STRUCT) {
      conform_struct(node, value, out);
    } else if (node.tag == LIST) {
      conform_list(node, value, out);
    } else if (node.any_shape && is_list(value.tag)) {
      conform_each(node, value, out);
    } else {
      const bool single =
          is_list(value.tag) && value.count == 1 && (value.feature || node.fit == CAST);
      conform_scalar(node, single ? Items(value).next() : value, out);
    }
  }

  DSCLI_INLINE void conform_scalar(const Node& node, const Value& value, Buffer& out) {
    if (is_fixed(node.tag)) {
      u8* to = out.extend(1 + WIDTH[node.tag]);
      *to = node.tag;
      if (!convert_fixed(value, node.tag, node.fit, to + 1)) mismatch(node, value);
      return;
    }
    const bool needs_check = node.tag == STRING && value.tag == BYTES;
    if (needs_check && node.any_bytes) return write_value(out, value);
    if (!is_text(value.tag) || (needs_check && (node.fit == EXACT || !is_utf8(value.text()))))
      mismatch(node, value);
    write_text(out, node.tag, value.text());
  }

  void conform_each(const Node& leaf, const Value& list, Buffer& out) {
    const size_t first = out.size();
    if (!is_fixed(leaf.tag) || !pack_numbers(leaf, list, out))
      write_each_item(list, out, [&](const Value& item) { conform(leaf, item, out); }, true);
    if (list.feature) out.data()[first] |= FEATURE_BIT;
  }

  void conform_list(const Node& node, const Value& value, Buffer& out) {
    const Node& item = node.item();
    if (value.tag == TENSOR && matches(node, value))
      return write_value(out, {TENSOR, value.dtype, value.rank, false, value.count, value.dims,
                               value.data, value.size});
    if (node.fit != EXACT && item.tag == LIST && is_flat(value) && reshape(node, value, out))
      return;
    if (!is_list(value.tag)) {
      // A loose value takes the shape [1] that another input declares.
      if (node.fit == EXACT || node.length != 1 || value.tag == NUL) mismatch(node, value);
      const size_t start = open_container(out, LIST);
      conform(item, value, out);
      return close_container(out, start, 1);
    }
    if (node.length >= 0 && value.count != node.length)
      fail(CONFLICT, {"a list of ", value.count, " does not fit ", type_name(node)}, node.path);
    if (value.feature && !value.count && node.fit == EXACT && !holds_kind(item, value))
      fail(CONFLICT, {"an empty list of another kind does not fit ", type_name(node)}, node.path);
    if (value.feature && is_integer(value.dtype) && is_float(item.tag) && item.fit == EXACT)
      require_exact_floats(item, value);
    if (is_fixed(item.tag) && pack_numbers(item, value, out)) return;
    write_each_item(value, out, [&](const Value& element) { conform(item, element, out); }, true);
  }

  static DSCLI_INLINE bool matches(const Node& node, const Value& tensor) {
    const Node* at = &node;
    for (int axis = 0; axis < tensor.rank; ++axis, at = &at->item())
      if (at->tag != LIST || (at->length >= 0 && at->length != tensor.dim(axis))) return false;
    return at->tag == tensor.dtype;
  }

  // An empty feature has a kind too, which settling counts.
  static bool holds_kind(const Node& item, const Value& feature) {
    if (!is_fixed(item.tag)) return !is_text(item.tag) || feature.tag == LIST;
    u8 zero[16] = {}, converted[16];
    const bool numeric = feature.tag == TENSOR;
    return numeric && convert_fixed(scalar_view(feature.dtype, zero, WIDTH[feature.dtype]),
                                    item.tag, item.fit, converted);
  }

  // That an integer prints back from a float is enough only for a number that was text.
  void require_exact_floats(const Node& item, const Value& integers) const {
    u8 converted[16];
    for (const Value& number : Items(integers))
      if (!convert_to_float(number, item.tag, ADOPT, converted)) mismatch(item, number);
  }

  static bool is_flat(const Value& value) {
    if (value.tag == TENSOR) return value.rank == 1;
    return value.tag == LIST && value.count && !is_list(Items(value).next().tag) &&
           Items(value).next().tag != NUL;
  }

  // Writes a list of numbers as a tensor, unless one of them needs the general path.
  static DSCLI_INLINE bool pack_numbers(const Node& item, const Value& value, Buffer& out) {
    const size_t start = out.size(), width = WIDTH[item.tag];
    write_tensor_header(out, item.tag, 1, &value.count);
    u8* to = out.extend(value.count * width);
    for (Items items(value); items.more(); to += width) {
      if (convert_fixed(items.next(), item.tag, item.fit, to)) continue;
      out.truncate(start);
      return false;
    }
    return true;
  }

  bool reshape(const Node& node, const Value& flat, Buffer& out) {
    Dimensions shape(node);
    if (!shape.resolve(flat.count)) return false;
    Items items(flat);
    if (!is_fixed(shape.element->tag)) {
      write_nested(shape, 0, items, out);
      return true;
    }
    const Tag dtype = shape.element->tag;
    write_tensor_header(out, dtype, shape.rank, shape.sizes);
    while (items.more()) {
      const Value item = items.next();
      if (!convert_fixed(item, dtype, node.fit, out.extend(WIDTH[dtype])))
        mismatch(*shape.element, item);
    }
    return true;
  }

  void write_nested(const Dimensions& shape, int axis, Items& items, Buffer& out) {
    if (axis == shape.rank) return conform(*shape.element, items.next(), out);
    const size_t start = open_container(out, LIST);
    for (u32 i = 0; i < shape.sizes[axis]; ++i) write_nested(shape, axis + 1, items, out);
    close_container(out, start, shape.sizes[axis]);
  }

  // An open struct keeps the record's order; a closed one takes the type's.
  void conform_struct(const Node& node, const Value& value, Buffer& out) {
    if (!is_object(value.tag)) mismatch(node, value);
    const size_t start = open_container(out, node.open ? value.tag : STRUCT);
    size_t required = 0;
    int last = -1;
    // Members that fit as they are, which is usual, are copied together.
    const u8 *copied = value.data, *const end = value.data + value.size;
    for (const Member& member : Members(value)) {
      const int position = node.find(member.key, last + 1);
      if (position < 0 && !node.open) unexpected(node, member.key);
      if (position >= 0 && position < last && !node.open) {
        out.truncate(start);
        required = conform_in_type_order(node, value, out);
        copied = end;
        break;
      }
      const Node* field = position < 0 ? nullptr : node.children[last = position].get();
      const Tag tag = member.value.tag;
      required += field && !field->optional;
      if (field && field->tag == tag && (is_fixed(tag) || is_text(tag))) continue;
      out.append(copied, bytes_of(member.key) + member.key.size() - copied);
      copied = member.value.data + member.value.size;
      if (!field) conform_undeclared(node, Member(member), out);
      else if (tag == NUMBER && is_fixed(field->tag))
        conform_scalar(*field, Value(member.value), out);
      else conform(*field, Value(member.value), out);
    }
    out.append(copied, end - copied);
    if (required < node.required) report_absent(node, value);
    close_container(out, start, value.count);
  }

  // A field declared as a/b may be one key with a slash, or lie inside the loose object `a`.
  void conform_undeclared(const Node& node, const Member& member, Buffer& out) {
    Node inner;
    if (is_object(member.value.tag) || member.value.tag == LIST) {
      for (const NodePtr& field : node.children) {
        if (!lies_under(field->name, member.key)) continue;
        inner.children.push_back(std::make_shared<Node>(*field));
        inner.children.back()->name.erase(0, member.key.size() + 1);
      }
    }
    if (inner.children.empty()) return write_value(out, member.value);
    inner.tag = STRUCT;
    inner.open = true;
    inner.seal();
    conform_objects(inner, member.value, out);
  }

  void conform_objects(const Node& node, const Value& value, Buffer& out) {
    if (is_object(value.tag)) return conform_struct(node, value, out);
    if (value.tag != LIST) return write_value(out, value);
    write_each_item(value, out, [&](const Value& item) { conform_objects(node, item, out); });
  }

  size_t conform_in_type_order(const Node& node, const Value& value, Buffer& out) {
    const size_t first = members_.size();
    for (const Member& member : Members(value)) {
      const int position = node.find(member.key, node.children.size());
      if (position < 0) unexpected(node, member.key);
      members_.emplace_back(position, member);
    }
    std::sort(members_.begin() + first, members_.end(),
              [](const auto& a, const auto& b) { return a.first < b.first; });
    size_t required = 0;
    for (size_t i = first; i < first + value.count; ++i) {
      const auto [position, member] = members_[i];
      write_key(out, member.key);
      required += !node.children[position]->optional;
      conform(*node.children[position], member.value, out);
    }
    members_.resize(first);
    return required;
  }

  [[noreturn]] void unexpected(const Node& node, Text key) const {
    const std::string path = &node == type_.get() ? concat({key}) : concat({node.path, "/", key});
    fail(CONFLICT, {"this field is not expected", advice_}, path);
  }

  [[noreturn]] void report_absent(const Node& node, const Value& value) const {
    std::vector<bool> seen(node.children.size());
    for (const Member& member : Members(value))
      if (const int position = node.find(member.key, 0); position >= 0) seen[position] = true;
    size_t position = 0;
    while (seen[position] || node.children[position]->optional) ++position;
    const std::string& path = node.children[position]->path;
    fail(CONFLICT, {"the field is missing; give a value with --fill ", path, "=VALUE", advice_},
         path);
  }
};

// Tries `second` on a row that `first` refuses. If both refuse it, the first says why.
inline Convert either(Convert first, Convert second) {
  return [=](const Row& row, Buffer& out) {
    const size_t start = out.size();
    try {
      first(row, out);
    } catch (Fault& fault) {
      out.truncate(start);
      try {
        second(row, out);
      } catch (const Fault&) {
        fail(fault.code == MISFIT ? CONFLICT : Code(fault.code), fault.message, fault.field);
      }
    }
  };
}

inline void write_rounded(const Value& value, Buffer& out) {
  const Tag dtype = value.element_tag();
  if (dtype == F64 || dtype == C128 ||
      (dtype == NUMBER && !(value.number_flags() & INTEGER_TEXT))) {
    if (value.tag == TENSOR)
      write_tensor_header(out, dtype == C128 ? C64 : F32, value.rank, value.dims);
    else out.push(dtype == C128 ? C64 : F32);
    for (size_t at = 0; at < (dtype == NUMBER ? 8 : value.size); at += 8) {
      const Value wide = dtype == NUMBER ? value : scalar_view(F64, value.data + at, 8);
      if (!convert_to_float(wide, F32, CAST, out.extend(4)))
        fail(CONFLICT, {describe(wide), " does not fit float32"});
    }
  } else if (value.tag == LIST && !value.feature) {
    write_each_item(value, out, [&](const Value& item) { write_rounded(item, out); }, true);
  } else if (is_object(value.tag)) {
    write_each_member(value, out, [&](const Member& member) { write_rounded(member.value, out); });
  } else {
    write_value(out, value);
  }
}

// Rounds every float64, declared or loose, to float32.
inline void round_to_float32(const Row& row, Buffer& out) {
  write_rounded(value_at(row.data), out);
}

}  // namespace dscli
