// Packed values: the one form that every format decodes to and encodes from.
//
//   number          tag | little-endian bytes
//   JSON number     tag | float64 | flags | u32 size | its text
//   string, bytes   tag | u32 size | bytes
//   list            tag | u32 size | u32 count | values
//   object, struct  tag | u32 size | u32 count | (u32 size | key | value)...
//   tensor          tag | dtype | rank | u32 dimensions | row-major bytes
//
// Values cross the Arrow pipe in this form, so tags keep their numbers. Readers here trust the
// bytes: anything from outside goes through `validate_value` first.
#pragma once

#include "rows/base.hpp"
#include "value/utf8.hpp"

namespace dscli {

enum Tag : u8 {
  BOOL,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  F32,
  F64,
  F128,
  C64,
  C128,
  BF16,
  NUL,
  NUMBER,  // a JSON float or big integer, with its text
  STRING,
  BYTES,
  LIST,
  OBJECT,  // a loose object, which `batch` lists whole
  STRUCT,  // declared nesting, which `batch` descends into
  TENSOR,
  // Only in types, never in values.
  JSON,
  LOOSE,
};

constexpr u8 FEATURE_BIT = 0x40;  // on a list or tensor that is a loose Example feature
constexpr int MAX_RANK = 64;
enum NumberFlag : u8 { FITS_FLOAT32 = 1, INTEGER_TEXT = 2, OUT_OF_RANGE = 4 };

constexpr u8 WIDTH[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 16, 8, 16, 2};
constexpr const char* TAG_NAME[] = {
    "bool",       "int8",     "int16",   "int32",   "int64",   "uint8",    "uint16",
    "uint32",     "uint64",   "float16", "float32", "float64", "float128", "complex64",
    "complex128", "bfloat16", "null",    "number",  "string",  "bytes",    "list",
    "object",     "struct",   "tensor",  "json",    "loose"};

// The low bytes of an integer, for a dtype `width` bytes wide.
DSCLI_INLINE void store_integer(u8* to, u64 bits, size_t width) {
  if (width == 8) store(to, bits);
  else if (width == 4) store(to, u32(bits));
  else if (width == 2) store(to, u16(bits));
  else *to = u8(bits);
}

constexpr bool is_fixed(Tag tag) { return tag < NUL; }
constexpr bool is_integer(Tag tag) { return tag >= I8 && tag <= U64; }
constexpr bool is_float(Tag tag) { return (tag >= F16 && tag <= F128) || tag == BF16; }
constexpr bool is_complex(Tag tag) { return tag == C64 || tag == C128; }
constexpr bool is_real(Tag tag) { return is_integer(tag) || is_float(tag) || tag == NUMBER; }
constexpr bool is_text(Tag tag) { return tag == STRING || tag == BYTES; }
constexpr bool is_list(Tag tag) { return tag == LIST || tag == TENSOR; }
constexpr bool is_object(Tag tag) { return tag == OBJECT || tag == STRUCT; }

// A view of one packed value, or of a row or element of a tensor.
struct Value {
  Tag tag = NUL;
  Tag dtype = NUL;  // of a tensor's elements
  u8 rank = 0;
  bool feature = false;
  u32 count = 0;  // items or members
  const u8* dims = nullptr;
  const u8* data = nullptr;
  size_t size = 0;

  u32 dim(int axis) const { return load<u32>(dims + 4 * axis); }
  bool is_single() const { return feature && count == 1; }
  Tag element_tag() const { return tag == TENSOR ? dtype : tag; }
  Text text() const { return text_of(data, size); }
  u8 number_flags() const { return data[8]; }
  Text number_text() const { return text_of(data + 13, size - 13); }
};

DSCLI_INLINE Value scalar_view(Tag tag, const void* data, size_t size) {
  return {tag, NUL, 0, false, 0, nullptr, static_cast<const u8*>(data), size};
}

DSCLI_INLINE bool is_long_integer(const Value& value) {
  return value.tag == NUMBER && value.number_flags() & INTEGER_TEXT;
}

// The real (0) or the imaginary (1) part.
inline Value complex_part(const Value& value, int which) {
  return scalar_view(value.tag == C64 ? F32 : F64, value.data + which * value.size / 2,
                     value.size / 2);
}

// Reads the value at `at` and moves past it.
DSCLI_INLINE Value read_value(const u8*& at) {
  const Tag tag = Tag(*at & ~FEATURE_BIT);
  const bool feature = *at & FEATURE_BIT;
  const u8 *header = at + 1, *data = header, *dims = nullptr;
  Tag dtype = NUL;
  u8 rank = 0;
  u32 count = 0;
  size_t size = 0;
  if (is_fixed(tag)) {
    size = WIDTH[tag];
  } else if (tag == TENSOR) {
    dtype = Tag(header[0]);
    rank = header[1];
    dims = header + 2;
    data = dims + 4 * rank;
    count = load<u32>(dims);
    size = size_t(WIDTH[dtype]) * count;
    for (int axis = 1; axis < rank; ++axis) size *= load<u32>(dims + 4 * axis);
  } else if (tag == NUMBER) {
    size = 13 + size_t(load<u32>(header + 9));
  } else if (is_text(tag)) {
    size = load<u32>(header);
    data += 4;
  } else if (tag != NUL) {
    size = load<u32>(header);
    count = load<u32>(header + 4);
    data += 8;
  }
  at = data + size;
  return {tag, dtype, rank, feature, count, dims, data, size};
}

DSCLI_INLINE Value value_at(const u8* at) { return read_value(at); }

// Lets a class with `more` and `next` stand in a range-based `for`, as its own iterator.
template <class Self> struct Cursor {
  DSCLI_INLINE Self begin() const { return static_cast<const Self&>(*this); }
  DSCLI_INLINE std::nullptr_t end() const { return nullptr; }
  DSCLI_INLINE bool operator!=(std::nullptr_t) const {
    return static_cast<const Self&>(*this).more();
  }
  DSCLI_INLINE auto operator*() { return static_cast<Self&>(*this).next(); }
  DSCLI_INLINE void operator++() {}
};

// Walks the items of a list or tensor.
class Items : public Cursor<Items> {
 public:
  // Copying the list whole would stall on the stores that have just made it.
  DSCLI_INLINE explicit Items(const Value& list)
      : at_(list.data), dims_(list.dims), left_(list.count), rank_(list.rank), dtype_(list.dtype) {
    if (rank_ && left_) stride_ = rank_ == 1 ? WIDTH[dtype_] : list.size / left_;
  }
  bool more() const { return left_; }
  DSCLI_INLINE Value next() {
    --left_;
    if (!rank_) return read_value(at_);
    const u8* data = at_;
    at_ += stride_;
    if (rank_ == 1) return scalar_view(dtype_, data, stride_);
    return {TENSOR, dtype_, u8(rank_ - 1), false, load<u32>(dims_ + 4), dims_ + 4, data, stride_};
  }

 private:
  const u8 *at_, *dims_;
  u32 left_, rank_;  // only a tensor has a rank
  Tag dtype_;
  size_t stride_ = 0;
};

struct Member {
  Text key;
  Value value;
};

class Members : public Cursor<Members> {
 public:
  explicit Members(const Value& object) : at_(object.data), left_(object.count) {}
  bool more() const { return left_; }
  DSCLI_INLINE Member next() {
    --left_;
    const Text key = text_of(at_ + 4, load<u32>(at_));
    at_ += 4 + key.size();
    return {key, read_value(at_)};
  }

 private:
  const u8* at_;
  u32 left_;
};

// A one-element loose feature stands for its value.
DSCLI_INLINE Value unwrapped(const Value& value) {
  return value.is_single() ? Items(value).next() : value;
}

template <class T> DSCLI_INLINE void write_fixed(Buffer& out, Tag tag, T number) {
  u8* at = out.extend(1 + sizeof number);
  *at = tag;
  store(at + 1, number);
}

DSCLI_INLINE void write_key(Buffer& out, Text key) {
  u8* at = out.extend(4 + key.size());
  store(at, u32(key.size()));
  copy_bytes(at + 4, bytes_of(key), key.size());
}

DSCLI_INLINE void write_text(Buffer& out, Tag tag, Text text) {
  out.push(tag);
  write_key(out, text);
}

// Starts a list, object or struct, which `close_container` ends.
DSCLI_INLINE size_t open_container(Buffer& out, u8 tag) {
  *out.extend(9) = tag;
  return out.size();
}

DSCLI_INLINE void close_container(Buffer& out, size_t start, size_t count) {
  store(out.data() + start - 8, checked_size(out.size() - start));
  store(out.data() + start - 4, u32(count));
}

// The elements follow the header.
DSCLI_SHARED void write_tensor_header(Buffer& out, Tag dtype, int rank, const void* dims,
                                      bool feature = false) {
  u8* at = out.extend(3 + 4 * rank);
  at[0] = TENSOR | (feature ? FEATURE_BIT : 0);
  at[1] = dtype;
  at[2] = u8(rank);
  copy_bytes(at + 3, static_cast<const u8*>(dims), 4 * rank);
}

DSCLI_SHARED void write_value(Buffer& out, const Value& value) {
  if (value.tag == TENSOR) {
    write_tensor_header(out, value.dtype, value.rank, value.dims, value.feature);
  } else {
    out.push(value.tag | (value.feature ? FEATURE_BIT : 0));
    if (value.tag >= STRING) out.put(u32(value.size));
    if (value.tag >= LIST) out.put(value.count);
  }
  out.append(value.data, value.size);
}

// Writes a list of what `edit` writes for each item. A loose feature stays one, unless it is
// `typed`.
template <class Edit>
DSCLI_INLINE void write_each_item(const Value& list, Buffer& out, Edit edit, bool typed = false) {
  const size_t start = open_container(out, LIST | (list.feature && !typed ? FEATURE_BIT : 0));
  for (const Value& item : Items(list)) edit(item);
  close_container(out, start, list.count);
}

// Writes an object with the same keys, and the value that `edit` writes for each member.
template <class Edit>
DSCLI_INLINE void write_each_member(const Value& object, Buffer& out, Edit edit) {
  const size_t start = open_container(out, object.tag);
  for (const Member& member : Members(object)) {
    write_key(out, member.key);
    edit(member);
  }
  close_container(out, start, object.count);
}

inline void write_lone_field(Buffer& out, Text key, const Value& value) {
  const size_t start = open_container(out, STRUCT);
  write_key(out, key);
  write_value(out, value);
  close_container(out, start, 1);
}

// A tensor's header, or without a rank a scalar's.
DSCLI_INLINE void write_array_header(Buffer& out, Tag dtype, int rank, const void* dims) {
  if (rank) write_tensor_header(out, dtype, rank, dims);
  else out.push(dtype);
}

// One bit of 64 for a key: an object whose keys all get different bits repeats none.
DSCLI_INLINE u64 key_bit(Text key) {
  return key.empty() ? 1 : 1ULL << ((u8(key.front()) * 7 + u8(key.back()) + key.size() * 11) & 63);
}

inline bool repeats_a_key(const Value& object) {
  static thread_local std::vector<Text> keys;
  keys.clear();
  for (const Member& member : Members(object)) keys.push_back(member.key);
  std::sort(keys.begin(), keys.end());
  return std::adjacent_find(keys.begin(), keys.end()) != keys.end();
}

// Checks untrusted bytes, and returns where the value ends.
inline const u8* validate_value(const u8* at, const u8* end, int depth = 0) {
  auto need = [&](bool holds) {
    if (!holds) fail(DAMAGED, "not a valid dscli value");
  };
  auto have = [&](size_t count) { need(count <= size_t(end - at)); };
  need(depth <= 2 * MAX_DEPTH);
  have(1);
  const u8* start = at;
  const Tag tag = Tag(*at & ~FEATURE_BIT);
  need((is_fixed(tag) || (tag >= NUL && tag <= TENSOR)) && (is_list(tag) || !(*at & FEATURE_BIT)));
  if (tag == TENSOR) {
    have(3);
    need(is_fixed(Tag(at[1])) && at[2] >= 1 && at[2] <= MAX_RANK);
    have(3 + 4 * at[2]);
    u64 cells = 1;  // counts empty rows too, since printing walks them
    for (int axis = 0; axis < at[2]; ++axis)
      need((cells *= std::max<u32>(1, load<u32>(at + 3 + 4 * axis))) <= UINT32_MAX);
  } else {
    have(tag == NUMBER ? 14 : tag >= LIST ? 9 : tag >= STRING ? 5 : 1);
  }
  const Value value = value_at(start);
  at = value.data;
  have(value.size);
  end = at + value.size;
  if (tag == STRING) need(is_utf8(value.text()));
  if (tag == NUMBER)
    need(value.size > 13 &&
         value.number_text().find_first_not_of("0123456789+-.eEINaInfity") == Text::npos);
  if (tag == LIST || is_object(tag)) {
    u64 key_bits = 0;
    for (u32 i = 0; i < value.count; ++i) {
      if (tag != LIST) {
        have(4);
        const size_t size = load<u32>(at);
        have(4 + size);
        need(is_utf8(text_of(at + 4, size)));
        key_bits |= key_bit(text_of(at + 4, size));
        at += 4 + size;
      }
      at = validate_value(at, end, depth + 1);
    }
    need(at == end);
    need(tag == LIST || u32(__builtin_popcountll(key_bits)) == value.count ||
         !repeats_a_key(value));
  }
  return end;
}

inline void validate_whole_value(Text bytes) {
  const u8* end = bytes_of(bytes) + bytes.size();
  if (validate_value(bytes_of(bytes), end) != end) fail(DAMAGED, "not a valid dscli value");
}

inline void validate_values(const Row& row, Buffer& out) {
  validate_whole_value(row.text());
  out.append(row.text());
}

}  // namespace dscli
