// Passes over values of Thrift's compact protocol. Parquet's footer has some for each column of
// each row group, which are too many for Python.
#pragma once

#include <array>
#include <stdexcept>

#include "rows/base.hpp"

namespace dscli {

class ThriftWalker {
 public:
  using Path = std::vector<u64>;  // the ids of nested fields
  // A path's position among the wanted ones, where its number starts and stops, and that number.
  // A wanted struct has one for its start.
  using Mark = std::array<u64, 4>;

  size_t at;
  Buffer marks;

  ThriftWalker(Chunk data, size_t start, std::vector<Path> wanted)
      : at(start), data_(data), wanted_(std::move(wanted)) {}

  void skip(u8 kind, size_t depth = 0) {
    if (depth > MOST_DEPTH) throw std::invalid_argument("a value is nested too deeply");
    const size_t start = at;
    if (kind < BYTE) {  // a field's header holds a bool
      mark(start - 1, kind == YES);
    } else if (kind >= SHORT && kind <= LONG) {
      const u64 zigzag = varint();
      mark(start, zigzag >> 1 ^ -(zigzag & 1));
    } else if (kind == FIELDS) {
      mark(start, 0);
      path_.push_back(0);
      while (const u8 header = byte()) {
        path_.back() = header > 15 ? path_.back() + (header >> 4) : varint() >> 1;
        skip(header & 15, depth + 1);
      }
      path_.pop_back();
    } else if (kind == ITEMS || kind == SET) {
      const u8 header = byte();
      for (u64 count = header >> 4 == 15 ? varint() : header >> 4; count; --count)
        skip(std::max<u8>(header & 15, BYTE), depth + 1);  // here a bool takes a byte
    } else if (kind == BYTE || kind == DOUBLE || kind == BINARY) {
      advance(kind == BINARY ? varint() : kind == DOUBLE ? 8 : 1);
    } else {
      throw std::invalid_argument("a value is of no known type");
    }
  }

 private:
  enum : u8 { YES = 1, BYTE = 3, SHORT, LONG = 6, DOUBLE, BINARY, ITEMS, SET, FIELDS = 12 };
  static constexpr size_t MOST_DEPTH = 64;
  Chunk data_;
  std::vector<Path> wanted_;
  Path path_;

  void advance(u64 size) {
    if (at > data_.size || size > data_.size - at)
      throw std::out_of_range("a value passes the end");
    at += size;
  }

  u8 byte() { return advance(1), data_.data[at - 1]; }

  u64 varint() {
    u64 number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const u8 next = byte();
      number |= u64(next & 127) << shift;
      if (next < 128) return number;
    }
    throw std::invalid_argument("a number is too long");
  }

  void mark(size_t start, u64 number) {
    for (size_t position = 0; position < wanted_.size(); ++position)
      if (wanted_[position] == path_) marks.put(Mark{position, start, at, number});
  }
};

}  // namespace dscli
