// What every kernel part shares: a growing buffer, rows, faults and row converters.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rows/form.hpp"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "dscli needs a little-endian machine"
#endif

#define DSCLI_INLINE inline __attribute__((always_inline))
#define DSCLI_SHARED inline __attribute__((noinline))  // too large to repeat at every call
#define DSCLI_COLD __attribute__((noinline, cold))

namespace dscli {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;
using Text = std::string_view;

constexpr int MAX_DEPTH = 256;
constexpr size_t MAX_FIELDS = 100000;

template <class T> DSCLI_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T> DSCLI_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

DSCLI_INLINE Text text_of(const u8* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

DSCLI_INLINE const u8* bytes_of(Text text) { return reinterpret_cast<const u8*>(text.data()); }

// Most copies are keys and short values, for which a call to memcpy costs more than the copy.
DSCLI_INLINE void copy_bytes(u8* to, const u8* from, size_t size) {
  if (size > 16) {
    std::memcpy(to, from, size);
  } else if (size >= 8) {
    store(to, load<u64>(from));
    store(to + size - 8, load<u64>(from + size - 8));
  } else if (size >= 4) {
    store(to, load<u32>(from));
    store(to + size - 4, load<u32>(from + size - 4));
  } else if (size) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
}

DSCLI_INLINE bool same_text(Text a, Text b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  if (size > 8) return std::memcmp(a.data(), b.data(), size) == 0;
  if (size >= 4)
    return load<u32>(a.data()) == load<u32>(b.data()) &&
           load<u32>(a.data() + size - 4) == load<u32>(b.data() + size - 4);
  return !size || (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
}

// Where a record came from. It travels with the record, so that any stage can name the place.
struct Origin {
  u64 position;    // a byte offset, or a line for text
  u64 index : 48;  // the record's number in its file
  u64 part : 16;   // the output that `split` chose for it
};

struct Row {
  const u8* data;
  u32 size;
  u32 source;
  Origin origin;

  Text text() const { return text_of(data, size); }
  Row holding(const u8* bytes, size_t count) const { return {bytes, u32(count), source, origin}; }
};

// Bytes of a file, which may start and end anywhere in a record.
struct Chunk {
  const u8* data;
  size_t size;
};

// The first four are the exit codes that they lead to.
enum Code { UNEXPECTED = 1, USAGE = 2, DAMAGED = 3, CONFLICT = 4, MISFIT = 6 };

struct Fault {
  int code;
  std::string message;
  std::string field;
};

// Messages are joined out of line, since inlined string arithmetic takes long to compile.
struct Phrase {
  Text text;
  __int128 number = 0;

  Phrase(const char* text) : text(text) {}
  Phrase(const std::string& text) : text(text) {}
  Phrase(Text text) : text(text.data() ? text : "") {}
  template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
  Phrase(T number) : number(number) {}
};
using Phrases = std::initializer_list<Phrase>;

std::string concat(Phrases phrases);
[[noreturn]] DSCLI_COLD void fail(Code code, Text message, Text field = {});
[[noreturn]] DSCLI_COLD void fail(Code code, Phrases message, Text field = {});

DSCLI_INLINE u32 checked_size(size_t size) {
  if (size > UINT32_MAX) fail(DAMAGED, "the record passes the limit of 4 GiB once decoded");
  return u32(size);
}

class Buffer {
 public:
  Buffer() = default;
  // Converters are copied once per batch and hold buffers only as scratch space.
  Buffer(const Buffer&) {}
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { std::free(begin_); }

  void swap(Buffer& other) noexcept {
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(limit_, other.limit_);
  }
  u8* data() const { return begin_; }
  size_t size() const { return end_ - begin_; }
  size_t capacity() const { return limit_ - begin_; }
  Text text() const { return text_of(begin_, size()); }
  void clear() { end_ = begin_; }
  void truncate(size_t size) { end_ = begin_ + size; }

  // Makes room for `count` bytes; follow it with `advance_to`.
  DSCLI_INLINE u8* room(size_t count) {
    if (size_t(limit_ - end_) < count) grow(count);
    return end_;
  }
  DSCLI_INLINE void advance_to(u8* end) { end_ = end; }
  DSCLI_INLINE u8* extend(size_t count) {
    u8* start = room(count);
    end_ = start + count;
    return start;
  }
  DSCLI_INLINE void append(const void* from, size_t count) {
    copy_bytes(extend(count), static_cast<const u8*>(from), count);
  }
  DSCLI_INLINE void append(Text text) { append(text.data(), text.size()); }
  DSCLI_INLINE void push(u8 byte) { *extend(1) = byte; }
  template <class T> DSCLI_INLINE void put(T value) { store(extend(sizeof value), value); }
  void zeros(size_t count) {
    if (count) std::memset(extend(count), 0, count);
  }
  void shrink() {
    if (capacity() > size() + size() / 8 + 64) reallocate(size() + 1);
  }

 private:
  DSCLI_COLD void grow(size_t count);
  void reallocate(size_t capacity);
  u8* begin_ = nullptr;
  u8* end_ = nullptr;
  u8* limit_ = nullptr;
};

// Rows that lie in `data` or are borrowed from elsewhere, and the fault that came after the last.
struct Batch {
  std::vector<Row> rows;
  Buffer data;
  size_t bytes = 0;
  Form form;
  std::optional<Fault> fault;
  Row fault_at{};

  const Batch& as(Form wanted) const { return form.require(wanted), *this; }
  Form inside_keys() const { return form.inside(Form::KEYED); }
  bool is_below(size_t limit) const { return data.size() + sizeof(Row) * rows.size() < limit; }

  // Ends a row made of what was written to `data` since the last one.
  DSCLI_INLINE void commit(const Row& from) {
    add(nullptr, checked_size(data.size() - committed_), from.source, from.origin);
    committed_ = data.size();
  }
  DSCLI_INLINE void copy(const Row& row) {
    data.append(row.data, row.size);
    commit(row);
  }
  DSCLI_INLINE void borrow(const Row& row) { add(row.data, row.size, row.source, row.origin); }
  DSCLI_COLD void stop(Fault&& found, const Row& at);
  // `data` moves while it grows, so its rows get their addresses last.
  void finish();

 private:
  size_t committed_ = 0;

  // Field by field, since a row that is put together and then copied stalls the processor.
  DSCLI_INLINE void add(const u8* bytes, u32 size, u32 source, Origin origin) {
    Row& row = rows.emplace_back();
    row.data = bytes, row.size = size, row.source = source, row.origin = origin;
  }
};

// Turns one row into another by appending to the buffer. It is copied for each batch, so it may
// keep scratch space without locks.
using Convert = std::function<void(const Row&, Buffer&)>;

// The same, with the forms of the rows on either side.
struct Converter {
  Form takes, gives;  // both ANY for the identity
  Convert convert;

  Form applied_to(const Batch& in) const { return in.as(takes), convert ? gives : in.form; }

  // For those who read what it makes of `in` as `wanted`.
  const Convert& giving(Form wanted, const Batch& in) const {
    return applied_to(in).require(wanted), convert;
  }

  // For those who wrap it, and so need it to do something.
  const Convert& giving(Form wanted) const {
    require_form(bool(convert), "IDENTITY cannot stand here");
    return gives.require(wanted), convert;
  }
};

// Calls `visit` on each row of `in` until one fails, and records that fault in `out`.
template <class Visit> void for_each_row(const Batch& in, Batch& out, Visit visit) {
  size_t at = 0;
  try {
    for (; at < in.rows.size(); ++at) visit(in.rows[at]);
  } catch (Fault& fault) {
    out.stop(std::move(fault), in.rows[at]);
  }
}

// A converter's result as a row of its own. No converter means the row itself.
struct Converted {
  Convert convert;
  Buffer scratch;

  explicit Converted(Convert convert) : convert(std::move(convert)) {}
  DSCLI_INLINE Row operator()(const Row& row) {
    if (!convert) return row;
    scratch.clear();
    scratch.room(1);
    convert(row, scratch);
    return row.holding(scratch.data(), checked_size(scratch.size()));
  }
};

// The SplitMix64 finaliser: a bijection, so distinct inputs never tie.
DSCLI_INLINE u64 mix64(u64 x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31);
}

}  // namespace dscli
