// A whole NPY file as one value. Each member has a header of its own, so Python cannot parse them.
#pragma once

#include "arrays/flat.hpp"
#include "arrays/numpy.hpp"

namespace dscli::tar {

constexpr Text NPY_MAGIC = "\x93NUMPY";
constexpr Text DTYPE_CODE[] = {"b1", "i1", "i2", "i4", "i8",  "u1", "u2",  "u4",
                               "u8", "f2", "f4", "f8", "f16", "c8", "c16", "V2"};

class NpyDecoder {
 public:
  // Arrays of anything but numbers and strings, such as pickled objects, stay bytes.
  void decode(Text file, Text field, Buffer& out) {
    field_ = field;
    need(file.size() >= 12 && file.substr(0, 6) == NPY_MAGIC, "its magic number is wrong");
    const size_t start = file[6] == 1 ? 10 : 12;
    const size_t size = file[6] == 1 ? load<u16>(&file[8]) : load<u32>(&file[8]);
    need(size && size <= file.size() - start, "it ends inside its header");
    if (const Text header = file.substr(start, size); header != header_) parse(header);
    if (!type_) return write_text(out, BYTES, file);
    const Text data = file.substr(start + size);
    need(data.size() == type_->width, "its data does not have the size that its header gives");
    decode_numpy(*type_, fortran_order_ ? transposed(data) : bytes_of(data), out);
  }

 private:
  Text field_;
  std::string header_;  // the latest, which the rest describe
  NodePtr type_;
  std::vector<u64> shape_;
  bool fortran_order_ = false;
  Buffer scratch_;

  void need(bool holds, const char* problem = "its header is damaged") const {
    if (!holds) fail(DAMAGED, {"not a valid NPY: ", problem}, field_);
  }

  Text entry(Text header, Text name) const {
    const size_t value = header.find_first_not_of(": ", header.find(':', header.rfind(name)));
    need(value != Text::npos);
    return header.substr(value);
  }

  u64 take_number(Text& text) const {
    u64 number = 0;
    size_t digits = 0;
    for (; digits < text.size() && text[digits] >= '0' && text[digits] <= '9'; ++digits)
      number = 10 * number + (text[digits] - '0');
    need(digits && digits < 10);
    text.remove_prefix(digits);
    return number;
  }

  void parse(Text header) {
    header_.clear();
    type_ = element(entry(header, "descr"));
    if (type_) {
      Text sizes = entry(header, "shape");
      need(sizes[0] == '(' && sizes.find(')') != Text::npos);
      sizes = sizes.substr(1, sizes.find(')') - 1);
      shape_.clear();
      for (size_t at; (at = sizes.find_first_not_of(", L")) != Text::npos;)
        sizes.remove_prefix(at), shape_.push_back(take_number(sizes));
      need(shape_.size() <= MAX_RANK);
      fortran_order_ = entry(header, "fortran_order")[0] == 'T' && shape_.size() > 1;
      u64 cells = 1;  // counts empty rows too, since they cost no bytes and yet are walked
      for (size_t axis = shape_.size(); axis--;) {
        const NodePtr list = std::make_shared<Node>();
        list->tag = LIST;
        list->length = shape_[axis];
        list->width = shape_[axis] * type_->width;
        list->children = {type_};
        type_ = list;
        cells *= std::max<u64>(1, shape_[axis]);
        need(list->width <= UINT32_MAX && cells <= UINT32_MAX, "its shape passes the limit");
      }
      need(type_->width || cells <= 1 << 20, "its shape passes the limit");
    }
    header_ = header;
  }

  NodePtr element(Text descr) const {
    if (descr[0] == '[') return nullptr;
    descr = descr.substr(1, descr.find(descr[0], 1) - 1);
    need(descr.size() >= 2);
    Text code = descr.substr(1);
    const NodePtr node = std::make_shared<Node>();
    node->path = field_;
    node->swapped = descr[0] == '>';
    if (code[0] == 'U' || code[0] == 'S') {
      node->tag = code[0] == 'U' ? STRING : BYTES;
      node->zero_padded = true;
      code.remove_prefix(1);
      node->width = take_number(code) * (node->tag == STRING ? 4 : 1);
      return node;
    }
    node->tag = Tag(std::find(DTYPE_CODE, std::end(DTYPE_CODE), code) - DTYPE_CODE);
    // ml_dtypes writes bfloat16 as a void with a byte order, which a true void lacks.
    if (!is_fixed(node->tag) || (node->tag == BF16 && descr[0] != '<')) return nullptr;
    node->width = WIDTH[node->tag];
    return node;
  }

  const u8* transposed(Text data) {
    const size_t width = Dimensions(*type_).element->width;
    scratch_.clear();
    u8* to = scratch_.extend(data.size() + 1);
    for (size_t cell = 0; cell * width < data.size(); ++cell) {
      size_t rest = cell, target = 0;
      for (const u64 size : shape_) target = target * size + rest % size, rest /= size;
      copy_bytes(to + target * width, bytes_of(data) + cell * width, width);
    }
    return to;
  }
};

// Fills in the sizes that vary; false if the value is not rectangular.
inline bool measure(const Value& value, u32* sizes, int rank) {
  if (!rank) return is_fixed(value.tag);
  require_conformed(is_list(value.tag));
  if (*sizes == Dimensions::VARIES) *sizes = value.count;
  if (*sizes != value.count) return false;
  for (const Value& item : Items(value)) {
    if (!measure(item, sizes + 1, rank - 1)) return false;
    if (value.tag == TENSOR) break;
  }
  return true;
}

// The value must have been conformed to the type, whose elements are numbers.
inline void write_npy(const Node& type, const Value& value, Buffer& out) {
  Dimensions shape(type);
  const Tag dtype = shape.element->tag;
  require_conformed(is_fixed(dtype));
  if (!measure(value, shape.sizes, shape.rank))
    fail(CONFLICT,
         {"an NPY member needs one shape; store it as text with --cast ", type.path, "=json"},
         type.path);
  const size_t start = out.size();
  out.append(NPY_MAGIC);
  out.put(u32(1));  // version 1.0, and room for the header's size
  out.append(WIDTH[dtype] == 1 ? "{'descr': '|" : "{'descr': '<");
  out.append(DTYPE_CODE[dtype]);
  out.append("', 'fortran_order': False, 'shape': (");
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (axis) out.append(", ");
    out.append(std::to_string(shape.sizes[axis] == Dimensions::VARIES ? 0 : shape.sizes[axis]));
  }
  out.append(shape.rank == 1 ? ",), }" : "), }");
  while ((out.size() - start + 1) % 64) out.push(' ');
  out.push('\n');
  store(out.data() + start + 8, u16(out.size() - start - 10));
  write_numbers(value, out);
}

}  // namespace dscli::tar
