// A TensorProto, read as `tf.io.parse_tensor` reads it. Values that do not fit the dtype or the
// shape are damage, where TensorFlow would cut them.
#pragma once

#include "example/wire.hpp"
#include "value/numbers.hpp"

namespace dscli {

// A few bytes can claim any shape, so the memory that no stored byte stands for is rationed.
class Allowance {
 public:
  void spend(u64 bytes, Text what) {
    if (bytes > left_)
      fail(DAMAGED, {"it claims to be ", what,
                     ", far more than it stores; a batch may grow by at most 64 MiB in that way"});
    left_ -= bytes;
  }

 private:
  u64 left_ = 64 << 20;
};

struct Shape {
  int rank = 0;
  u32 sizes[MAX_RANK];

  void add(u64 size) {
    if (rank == MAX_RANK) fail(DAMAGED, "an array has at most 64 dimensions");
    if (size >= UINT32_MAX) fail(DAMAGED, {"a size of ", size, " passes the limit of 4 GiB"});
    sizes[rank++] = u32(size);
  }

  // The product of the first sizes, with 1 for 0. It saturates.
  u64 cells(int axes) const {
    u64 product = 1;
    for (int axis = 0; axis < axes; ++axis)
      product = std::min<u64>(product * std::max<u32>(1, sizes[axis]), 1ULL << 32);
    return product;
  }

  u64 count() const { return std::count(sizes, sizes + rank, 0) ? 0 : cells(rank); }

  // Of an array without elements. They take no bytes, and yet are walked.
  u64 empty_rows() const {
    return cells(cells(rank) > UINT32_MAX ? rank : std::find(sizes, sizes + rank, 0) - sizes);
  }

  std::string with(Text dtype) const {
    std::string text(dtype);
    for (int axis = 0; axis < rank; ++axis) text += concat({axis ? "," : "[", sizes[axis]});
    return rank ? text + "]" : text;
  }
};

class TensorParser {
 public:
  // Checks everything but the memory that the value would take.
  void parse(Text message) {
    number_ = 0, shape_.rank = 0, content_ = {}, has_rank_ = true;
    lists_.clear(), dims_.clear(), numbers_.clear(), texts_.clear();
    on_wire([&] { read_fields(message); });
    if (!number_) invalid({"it has no dtype"});
    if (number_ >= std::size(DTYPES) || DTYPES[number_].tag == NUL)
      fail(DAMAGED, {"TensorFlow's dtype number ", number_, " is not supported"});
    tag_ = DTYPES[number_].tag;
    if (!has_rank_) invalid({"its shape is unknown"});
    for (const i64 size : dims_) {
      if (size < 0) invalid({"its shape has a size of ", size});
      shape_.add(size);
    }
    if (tag_ == BYTES) read_texts();
    else read_numbers();
    if (stored() > shape_.count()) invalid({stored(), " values are too many for ", type()});
  }

  std::string type() const { return shape_.with(TAG_NAME[tag_]); }
  bool is_whole() const { return stored() == shape_.count(); }

  // The last stored value stands for all after it, and without any they are zero or empty.
  void write(Buffer& out) {
    const u64 count = shape_.count(), lacking = count - stored();
    if (tag_ == BYTES) {
      const u64 width = 5 + (texts_.empty() ? 0 : texts_.back().size());
      const u64 made = count ? lacking : shape_.empty_rows();
      if (made) allowance_.spend(std::min<u64>(made, 1 << 30) * (width + 9 * shape_.rank), type());
      size_t next = 0;
      return write_texts(0, next, out);
    }
    const size_t width = WIDTH[tag_];
    if (lacking || !count) allowance_.spend(count ? lacking * width : shape_.empty_rows(), type());
    write_array_header(out, tag_, shape_.rank, shape_.sizes);
    out.append(content_);
    if (content_.empty()) return out.zeros(lacking * width);
    for (u64 i = 0; i < lacking; ++i) out.append(content_.substr(content_.size() - width));
  }

 private:
  struct DataType {
    Tag tag;
    u8 field;  // that lists its values, unless they are raw
  };
  // By their numbers in types.proto. A quantized type is its integer.
  static constexpr DataType DTYPES[] = {
      {NUL, 0}, {F32, 5},  {F64, 6},   {I32, 7},  {U8, 7},  {I16, 7}, {I8, 7},    {BYTES, 8},
      {C64, 9}, {I64, 10}, {BOOL, 11}, {I8, 7},   {U8, 7},  {I32, 7}, {BF16, 13}, {I16, 7},
      {U16, 7}, {U16, 7},  {C128, 12}, {F16, 13}, {NUL, 0}, {NUL, 0}, {U32, 16},  {U64, 17}};
  static constexpr u64 DTYPE = 0x08, CONTENT = 0x22, SIZE = 0x08, UNKNOWN_RANK = 0x18;

  u64 number_ = 0;
  Tag tag_ = NUL;
  bool has_rank_ = true;
  Shape shape_;
  Text content_;
  std::vector<i64> dims_;
  std::vector<std::pair<u64, Wire>> lists_;  // each field that may list values, by its tag
  std::vector<Text> texts_;
  Buffer numbers_;
  Allowance allowance_;

  [[noreturn]] static void invalid(Phrases problem) {
    fail(DAMAGED, {"not a valid TensorProto: ", concat(problem)});
  }

  // The wire's own faults speak of Examples.
  template <class Read> static void on_wire(Read read) {
    try {
      read();
    } catch (const Fault&) {
      invalid({"it is cut short, or is no protobuf message"});
    }
  }

  u64 stored() const { return tag_ == BYTES ? texts_.size() : content_.size() / WIDTH[tag_]; }

  void read_fields(Text message) {
    for (Wire wire(message); wire.more();) {
      const u64 tag = wire.varint();
      if (tag == DTYPE) number_ = wire.varint();
      else if (tag == FIELD_2) read_shape(Wire(wire.delimited()));
      else if (tag == CONTENT) content_ = wire.delimited();
      else lists_.emplace_back(tag, wire), wire.skip(tag);
    }
  }

  void read_shape(Wire shape) {
    while (shape.more()) {
      const u64 tag = shape.varint();
      if (tag == FIELD_2) {
        dims_.push_back(0);
        for (Wire dim(shape.delimited()); dim.more();)
          if (const u64 inner = dim.varint(); inner == SIZE) dims_.back() = i64(dim.varint());
          else dim.skip(inner);
      } else if (tag == UNKNOWN_RANK) {
        has_rank_ = !shape.varint();
      } else {
        shape.skip(tag);
      }
    }
  }

  void read_texts() {
    if (content_.empty()) {
      for (auto& [tag, wire] : lists_)
        if (tag == u64(DTYPES[number_].field << 3 | 2)) texts_.push_back(wire.delimited());
      return;
    }
    // All the lengths, and then all the bytes.
    Wire lengths(content_), bytes(content_);
    on_wire([&] {
      for (u64 left = shape_.count(); left--;) bytes.varint();
      for (u64 left = shape_.count(); left--;) texts_.push_back(bytes.take(lengths.varint()));
    });
    if (bytes.more()) invalid({content_.size(), " bytes are too many for ", type()});
  }

  void read_numbers() {
    if (content_.empty()) read_listed_numbers();
    else if (content_.size() != shape_.count() * WIDTH[tag_])
      invalid({content_.size(), " bytes do not fill ", type()});
    if (content_.size() % WIDTH[tag_]) invalid({"its last value is cut short"});
    if (tag_ == BOOL && content_.find_first_not_of(Text("\0\1", 2)) != Text::npos)
      invalid({"a bool is neither 0 nor 1"});
  }

  void read_listed_numbers() {
    const u64 wire_type = tag_ == F32 || tag_ == C64 ? 5 : tag_ == F64 || tag_ == C128 ? 1 : 0;
    const bool is_half = tag_ == F16 || tag_ == BF16;
    std::optional<i64> misfit;
    auto read = [&](Wire& wire) {
      if (wire_type) return numbers_.append(wire.take(wire_type == 5 ? 4 : 8));
      const u64 number = wire.varint();
      if (WIDTH[tag_] < 8 && !fits_integer(i64(number), is_half ? U16 : tag_ == BOOL ? U8 : tag_))
        misfit = i64(number);
      store_integer(numbers_.extend(WIDTH[tag_]), number, WIDTH[tag_]);
    };
    on_wire([&] {
      const u64 field = DTYPES[number_].field << 3;
      for (auto& [tag, wire] : lists_) {
        if (tag == (field | wire_type)) read(wire);
        if (tag == (field | 2))
          for (Wire packed(wire.delimited()); packed.more();) read(packed);
      }
    });
    if (misfit) invalid({*misfit, " is no ", TAG_NAME[tag_]});
    content_ = numbers_.text();
  }

  void write_texts(int axis, size_t& next, Buffer& out) const {
    if (axis == shape_.rank)
      return write_text(out, BYTES,
                        texts_.empty() ? "" : texts_[std::min(next++, texts_.size() - 1)]);
    const size_t start = open_container(out, LIST);
    for (u32 i = 0; i < shape_.sizes[axis]; ++i) write_texts(axis + 1, next, out);
    close_container(out, start, shape_.sizes[axis]);
  }
};

// Empty unless it stores every value, as other bytes pass for a shorter one too easily.
inline std::string describe_tensor(Text data) {
  try {
    TensorParser parser;
    parser.parse(data);
    return parser.is_whole() ? parser.type() : "";
  } catch (const Fault&) {
    return "";
  }
}

}  // namespace dscli
