// Crops a JPEG without decoding it, so that the decoder works on the crop alone. No library that
// has wheels does that. Every code of the file is still read, at a fifth of a decoder's cost.
#pragma once

#include <numeric>

#include "images/huffman.hpp"

namespace dscli {

struct Region {
  size_t left, top, right, bottom;
};

// It takes only a sound, sequential JPEG of one scan, and leaves any other to the decoder to judge.
class JpegCropper {
 public:
  // Widens the region to whole units of blocks, and appends a JPEG of it to `out`.
  bool crop(Chunk file, Region& region, Buffer& out) {
    const u8 *at = file.data, *end = at + file.size;
    if (!read_header(at, end, out)) return false;
    if (region.left >= std::min(region.right, width_)) return false;
    if (region.top >= std::min(region.bottom, height_)) return false;
    const Region units{region.left / unit_width_, region.top / unit_height_,
                       (std::min(region.right, width_) - 1) / unit_width_ + 1,
                       (std::min(region.bottom, height_) - 1) / unit_height_ + 1};
    if (!read_scan(at, end) || !copy_units(units)) return false;
    region = {units.left * unit_width_, units.top * unit_height_,
              std::min(units.right * unit_width_, width_),
              std::min(units.bottom * unit_height_, height_)};
    store(out.data() + size_at_, __builtin_bswap16(region.bottom - region.top));
    store(out.data() + size_at_ + 2, __builtin_bswap16(region.right - region.left));
    write_scan(out);
    return true;
  }

 private:
  enum Marker : u8 { BASELINE = 0xC0, EXTENDED, TABLES = 0xC4, RESTART = 0xD0, START = 0xD8 };
  enum : u8 { END = 0xD9, SCAN, QUANTIZATION, INTERVAL = 0xDD, APP = 0xE0 };
  struct Block {
    size_t component;
    const HuffmanTable *dc, *ac;
  };

  size_t width_ = 0, height_ = 0, unit_width_ = 8, unit_height_ = 8, size_at_ = 0, interval_ = 0;
  Chunk components_{};                       // three bytes each: id, sampling, quantization
  std::unique_ptr<HuffmanTable> tables_[8];  // four for DC, and four for AC
  std::vector<Block> blocks_;                // of one unit
  Buffer scan_;
  std::vector<size_t> ends_;  // of the intervals between restarts, in `scan_`
  BitWriter kept_;

  static size_t number_at(const u8* at) { return at[0] << 8 | at[1]; }

  // Copies all but the interval, since the crop has no restarts.
  bool read_header(const u8*& at, const u8* end, Buffer& out) {
    if (end - at < 2 || number_at(at) != (0xFF00 | START)) return false;
    out.append(std::exchange(at, at + 2), 2);
    for (u8 marker = 0; marker != SCAN;) {
      if (end - at < 4 || at[0] != 0xFF) return false;
      const size_t size = number_at(at + 2);
      if (size < 2 || size + 2 > size_t(end - at)) return false;
      const Chunk body{at + 4, size - 2};
      bool is_known = true;
      switch (marker = at[1]) {
        case BASELINE:
        case EXTENDED: size_at_ = out.size() + 5, is_known = read_frame(body); break;
        case TABLES: is_known = read_tables(body); break;
        case SCAN: is_known = read_blocks(body); break;
        case INTERVAL:
          if ((is_known = body.size == 2)) interval_ = number_at(body.data);
          break;
        default: is_known = marker == QUANTIZATION || (marker >= APP && marker != 0xFF);
      }
      if (!is_known) return false;
      if (marker != INTERVAL) out.append(at, size + 2);
      at += size + 2;
    }
    return true;
  }

  bool read_frame(Chunk body) {
    const u8* at = body.data;
    if (components_.size || (body.size != 9 && body.size != 15) || at[0] != 8) return false;
    height_ = number_at(at + 1), width_ = number_at(at + 3), components_ = {at + 6, body.size - 6};
    return components_.size == 3u * at[5];
  }

  bool read_tables(Chunk body) {
    for (const u8 *at = body.data, *end = at + body.size; at < end;) {
      if (end - at < 17 || (*at & ~0x13)) return false;
      const int size = std::accumulate(at + 1, at + 17, 17), is_ac = *at >> 4;
      auto& table = tables_[4 * is_ac + *at % 4] = std::make_unique<HuffmanTable>();
      if (size > end - at || !table->define(at + 1, is_ac)) return false;
      at += size;
    }
    return true;
  }

  bool read_blocks(Chunk body) {
    const size_t count = components_.size / 3;
    if (!count || body.size != 2 * count + 4 || body.data[0] != count) return false;
    for (size_t at = 0; at < count; ++at) {
      const u8 *component = components_.data + 3 * at, *choice = body.data + 1 + 2 * at;
      if (choice[0] != component[0] || (choice[1] & ~0x33)) return false;
      const Block block{at, tables_[choice[1] >> 4].get(), tables_[4 + choice[1] % 4].get()};
      const size_t across = count > 1 ? component[1] >> 4 : 1;
      const size_t down = count > 1 ? component[1] % 16 : 1;
      if (!block.dc || !block.ac || across - 1 > 1 || down - 1 > 1) return false;
      blocks_.insert(blocks_.end(), across * down, block);
      unit_width_ = std::max(unit_width_, 8 * across);
      unit_height_ = std::max(unit_height_, 8 * down);
    }
    return true;
  }

  // Drops the zero after each 0xFF, and the restarts. Only the end of the image may follow.
  bool read_scan(const u8* at, const u8* end) {
    scan_.room(end - at + BitReader::PADDING);
    while (true) {
      const u8* mark = static_cast<const u8*>(std::memchr(at, 0xFF, end - at));
      if (!mark || mark + 1 == end) return false;
      scan_.append(at, mark - at + !mark[1]);
      at = mark + 2;
      if (!mark[1]) continue;
      ends_.push_back(scan_.size());
      if (mark[1] == END) return scan_.zeros(BitReader::PADDING), true;
      if (mark[1] != RESTART + (ends_.size() - 1) % 8) return false;
    }
  }

  void write_scan(Buffer& out) {
    kept_.finish();
    const u8 *at = kept_.bytes.data(), *end = at + kept_.bytes.size();
    while (const u8* mark = static_cast<const u8*>(std::memchr(at, 0xFF, end - at))) {
      out.append(at, mark + 1 - at), out.push(0);
      at = mark + 1;
    }
    out.append(at, end - at), out.push(0xFF), out.push(END);
  }

  bool copy_units(const Region& wanted) {
    const size_t across = (width_ - 1) / unit_width_ + 1;
    const size_t total = across * ((height_ - 1) / unit_height_ + 1);
    const size_t interval = interval_ ? interval_ : total;
    if (ends_.size() != (total - 1) / interval + 1) return false;
    i64 written[3] = {};
    for (size_t part = 0, unit = 0; part < ends_.size(); ++part) {
      const size_t last = std::min(unit + interval, total), limit = 8 * ends_[part];
      size_t bit = part ? 8 * ends_[part - 1] : 0;
      i64 dc[3] = {};
      // Each turn takes the units up to an edge of the crop, of the image, or of the interval.
      for (size_t count; unit < last; unit += count) {
        const size_t x = unit % across, y = unit / across;
        const size_t edge = x < wanted.left    ? wanted.left
                            : x < wanted.right ? wanted.right
                                               : across;
        count = std::min(edge - x, last - unit);
        if (y < wanted.top || y >= wanted.bottom || x < wanted.left || x >= wanted.right) {
          if (!skip(count, bit, limit, dc)) return false;
          continue;
        }
        if (!copy_after_gap(bit, limit, dc, written)) return false;
        const size_t start = bit;
        if (!skip(count - 1, bit, limit, dc)) return false;
        kept_.copy(scan_.data(), start, bit);
        std::copy_n(dc, 3, written);
      }
      if (limit - bit >= 8) return false;
    }
    return true;
  }

  __attribute__((noinline)) bool skip(size_t units, size_t& bit, size_t limit, i64* dc) const {
    BitReader in(scan_.data(), bit);
    while (units--)
      for (const Block& block : blocks_)
        if (!block.dc->add_dc(in, dc[block.component]) || !block.ac->skip_ac(in) ||
            in.position() > limit)
          return false;
    bit = in.position();
    return true;
  }

  // One unit, whose differences must now be from the last unit that was kept.
  bool copy_after_gap(size_t& bit, size_t limit, i64* dc, i64* written) {
    BitReader in(scan_.data(), bit);
    for (const auto& [component, dc_table, ac_table] : blocks_) {
      if (!dc_table->add_dc(in, dc[component])) return false;
      const size_t start = in.position();
      if (!ac_table->skip_ac(in) || (bit = in.position()) > limit) return false;
      if (!dc_table->put_dc(kept_, dc[component] - written[component])) return false;
      written[component] = dc[component];
      kept_.copy(scan_.data(), start, bit);
    }
    return true;
  }
};

}  // namespace dscli
