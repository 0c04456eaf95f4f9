// Takes cells by their positions from Arrow columns of scalars, which lie in any number of chunks.
// pyarrow would join the chunks first, and then wait for each cell's memory in turn.
#pragma once

#include "rows/base.hpp"

namespace dscli {

// Arrow's buffers, in which the array starts at the cell `first`. No `valid` bits mean no nulls.
struct CellsView {
  Text valid, offsets, data;
  u64 first;
};

struct TakenCells {
  Buffer valid, offsets, data;
};

struct CellPlace {
  u32 chunk, row;
};

class ChunkedColumn {
 public:
  // `bits` is the width of a cell, or for text of an offset.
  ChunkedColumn(size_t bits, bool is_text) : bits_(bits), is_text_(is_text) {
    require(is_text ? bits == 32 || bits == 64 : bits == 1 || (bits && bits % 8 == 0),
            "no cell has this width");
  }

  void check(const CellsView& chunk, u64 count) const {
    const u64 end = chunk.first + count;
    const Text cells = is_text_ ? chunk.offsets : chunk.data;
    require(end < u64(1) << 48 && (end + is_text_) * bits_ <= 8 * cells.size() &&
                (chunk.valid.empty() || end <= 8 * chunk.valid.size()),
            "the cells overrun their buffer");
  }

  // One that has been checked.
  void add(const CellsView& chunk) {
    has_nulls_ |= !chunk.valid.empty();
    chunks_.push_back(chunk);
  }

  void take(const std::vector<CellPlace>& places, TakenCells& out) const {
    if (has_nulls_) take_bits(places, &CellsView::valid, out.valid);
    if (is_text_) return bits_ == 32 ? take_text<u32>(places, out) : take_text<u64>(places, out);
    if (bits_ == 1) return take_bits(places, &CellsView::data, out.data);
    if (bits_ == 64) return take_fixed(places, 8, out.data);
    take_fixed(places, bits_ / 8, out.data);
  }

 private:
  static constexpr size_t AHEAD = 24, SHORT_TEXT = 48;
  size_t bits_;
  bool is_text_, has_nulls_ = false;
  std::vector<CellsView> chunks_;

  DSCLI_INLINE const u8* cell(CellPlace place, Text CellsView::* buffer, size_t width) const {
    const CellsView& chunk = chunks_[place.chunk];
    return bytes_of(chunk.*buffer) + (chunk.first + place.row) * width;
  }

  void take_bits(const std::vector<CellPlace>& places, Text CellsView::* buffer,
                 Buffer& out) const {
    out.zeros((places.size() + 7) / 8);
    for (size_t at = 0; at < places.size(); ++at) {
      const CellsView& chunk = chunks_[places[at].chunk];
      const Text bits = chunk.*buffer;
      const u64 row = chunk.first + places[at].row;
      out.data()[at / 8] |= (bits.empty() || u8(bits[row / 8]) >> row % 8 & 1) << at % 8;
    }
  }

  DSCLI_INLINE void take_fixed(const std::vector<CellPlace>& places, size_t width,
                               Buffer& out) const {
    const size_t count = places.size();
    u8* const to = out.extend(count * width);
    for (size_t at = 0; at < count; ++at) {
      __builtin_prefetch(cell(places[std::min(at + AHEAD, count - 1)], &CellsView::data, width));
      copy_bytes(to + at * width, cell(places[at], &CellsView::data, width), width);
    }
  }

  template <class Offset>
  void take_text(const std::vector<CellPlace>& places, TakenCells& out) const {
    constexpr size_t SIZE = sizeof(Offset);
    const size_t count = places.size();
    struct Span {
      const u8* start;
      u32 size, is_short;
    };
    const std::unique_ptr<Span[]> spans(new Span[count]);
    u8* const offsets = out.offsets.extend((count + 1) * SIZE);
    u64 total = 0;
    for (size_t at = 0; at < count; ++at) {
      __builtin_prefetch(cell(places[std::min(at + AHEAD, count - 1)], &CellsView::offsets, SIZE));
      const u8* const bounds = cell(places[at], &CellsView::offsets, SIZE);
      const u64 start = load<Offset>(bounds), stop = load<Offset>(bounds + SIZE);
      const Text data = chunks_[places[at].chunk].data;
      require(start <= stop && stop <= data.size() && !((stop - start) >> 32),
              "the offsets overrun the buffer");
      spans[at] = {bytes_of(data) + start, u32(stop - start),
                   stop - start <= SHORT_TEXT && start + SHORT_TEXT <= data.size()};
      store(offsets + at * SIZE, Offset(total));
      total += stop - start;
    }
    require(!(total >> (8 * SIZE - 1)), "the text is too long for its offsets");
    store(offsets + count * SIZE, Offset(total));
    u8* to = out.data.room(total + SHORT_TEXT);
    for (size_t at = 0; at < count; to += spans[at++].size) {
      const Span &soon = spans[std::min(at + AHEAD, count - 1)], &span = spans[at];
      __builtin_prefetch(soon.start), __builtin_prefetch(soon.start + SHORT_TEXT - 1);
      if (span.is_short) std::memcpy(to, span.start, SHORT_TEXT);
      else copy_bytes(to, span.start, span.size);
    }
    out.data.advance_to(to);
  }
};

// Finds the chunk and the row of a position, which counts through all chunks.
class ChunkIndex {
 public:
  void add(u32 count) {
    starts_.push_back(starts_.back() + count);
    while (first_chunks_.size() * STEP < starts_.back())
      first_chunks_.push_back(starts_.size() - 2);
  }

  std::vector<CellPlace> places_of(Chunk positions) const {
    std::vector<CellPlace> places(positions.size / 8);
    for (size_t at = 0; at < places.size(); ++at) {
      const u64 position = load<u64>(positions.data + 8 * at);
      require(position < starts_.back(), "a position is out of range");
      u32 chunk = first_chunks_[position / STEP];
      while (starts_[chunk + 1] <= position) ++chunk;
      places[at] = {chunk, u32(position - starts_[chunk])};
    }
    return places;
  }

 private:
  static constexpr u64 STEP = 256;
  std::vector<u64> starts_{0};
  std::vector<u32> first_chunks_;  // of every STEPth position
};

}  // namespace dscli
