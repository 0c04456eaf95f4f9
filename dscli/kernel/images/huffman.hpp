// The Huffman codes of a sequential JPEG: enough to step over a block, and to copy one.
#pragma once

#include "rows/base.hpp"

namespace dscli {

// It checks no bounds: its bytes have lost their stuffing, and have `PADDING` after them.
class BitReader {
 public:
  static constexpr size_t PADDING = 512;  // more than the longest block

  BitReader(const u8* data, size_t bit) : data_(data), next_(data + bit / 8) {
    peek();
    skip(bit % 8);
  }
  size_t position() const { return 8 * (next_ - data_) - count_; }
  // At least 56 bits, from the highest on.
  DSCLI_INLINE u64 peek() {
    bits_ |= __builtin_bswap64(load<u64>(next_)) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
    return bits_;
  }
  // As `peek` after a code and its value, though only 29 bits. It does not wait for memory.
  u64 rest() const { return bits_; }
  DSCLI_INLINE void skip(u32 count) { count_ -= count, bits_ <<= count; }

 private:
  const u8 *data_, *next_;
  u64 bits_ = 0;
  u32 count_ = 0;
};

class BitWriter {
 public:
  Buffer bytes;

  // From 1 to 56 bits.
  DSCLI_INLINE void put(u64 value, u32 count) {
    bits_ |= value << (64 - (count_ += count));
    u8* to = bytes.room(8);
    store(to, __builtin_bswap64(bits_));
    bytes.advance_to(to + count_ / 8);
    bits_ <<= count_ & 56, count_ &= 7;
  }
  void copy(const u8* data, size_t start, size_t stop) {
    for (u32 count; (count = std::min<size_t>(stop - start, 56)); start += count)
      put(__builtin_bswap64(load<u64>(data + start / 8)) << start % 8 >> (64 - count), count);
  }
  void finish() {
    if (count_) put(0xFF >> count_, 8 - count_);
  }

 private:
  u64 bits_ = 0;
  u32 count_ = 0;
};

class HuffmanTable {
 public:
  // `counts` has how many codes have each length from 1 to 16, and their symbols follow it.
  bool define(const u8* counts, bool is_ac) {
    const u8* symbol = counts + 16;
    for (u32 length = 1, code = 0; length <= 16; ++length, code <<= 1) {
      if (code + counts[length - 1] >= 1u << length) return false;
      for (int left = counts[length - 1]; left--; ++symbol) {
        if (is_ac ? *symbol % 16 > 10 : *symbol > 11) return false;
        const Code& added = codes_.emplace_back(Code{u16(code++), u8(length), *symbol});
        if (length > SHORT) continue;
        std::fill_n(short_ + (added.bits << (SHORT - length)), 1 << (SHORT - length),
                    length << 8 | *symbol);
        first_long_ = codes_.size();
      }
    }
    if (is_ac) plan(strides_, WINDOW, {});
    return true;
  }

  // Adds a block's first coefficient, which is stored as a difference, to `dc`.
  DSCLI_INLINE bool add_dc(BitReader& in, i64& dc) const {
    const u64 bits = in.peek();
    const u32 found = decode(bits), length = found >> 8, size = found & 15;
    const i64 value = bits << length >> 1 >> (63 - size), most = (1 << size) - 1;
    dc += value - most * (2 * value < most);
    in.skip(length + size);
    return found;
  }

  // A table that was made for its image may have no code for the difference.
  bool put_dc(BitWriter& out, i64 difference) const {
    const u32 size = difference ? 64 - __builtin_clzll(std::abs(difference)) : 0;
    for (const Code& code : codes_) {
      if (code.symbol != size) continue;
      const u64 value = difference < 0 ? difference + (1 << size) - 1 : difference;
      out.put(u64(code.bits) << size | value, code.length + size);
      return true;
    }
    return false;
  }

  // Steps over a block's other 63 coefficients, after `add_dc`.
  DSCLI_INLINE bool skip_ac(BitReader& in) const {
    u32 done = 0;
    do {
      Stride stride = strides_[in.rest() >> (64 - WINDOW)];
      const u64 bits = in.peek();
      // A block that is full has no code for its end, so the next block's codes may follow.
      if (__builtin_expect(done + stride.coefficients % END >= 63, 0)) {
        const u32 found = decode(bits);
        if (!found) return false;
        stride = stride_of(found);
      }
      in.skip(stride.bits);
      done += stride.coefficients;
    } while (done < 63);
    return done == 63 || done >= END;
  }

 private:
  static constexpr u32 SHORT = 9, WINDOW = 12, END = 128, UNKNOWN = 63;
  struct Code {
    u16 bits;
    u8 length, symbol;
  };
  // What one or more codes stand for. `END` is added to the coefficients if the block ends.
  struct Stride {
    u8 bits, coefficients;
  };

  std::vector<Code> codes_;
  size_t first_long_ = 0;
  u16 short_[1 << SHORT] = {};   // by the next bits, as `decode` gives it
  Stride strides_[1 << WINDOW];  // by the next bits, for all the codes that lie within them

  // The code's length << 8 | its symbol, or 0 if there is no such code.
  DSCLI_INLINE u32 decode(u64 bits) const {
    if (const u32 found = short_[bits >> (64 - SHORT)]) return found;
    for (size_t at = first_long_; at < codes_.size(); ++at)
      if (const Code& code = codes_[at]; bits >> (64 - code.length) == code.bits)
        return code.length << 8 | code.symbol;
    return 0;
  }

  static Stride stride_of(u32 found) {
    const u32 zeros = found >> 4 & 15, size = found & 15;
    return {u8((found >> 8) + size), u8(size || zeros == 15 ? zeros + 1 : END)};
  }

  // Fills the strides that start with the codes of `before`, and have `left` bits after those.
  void plan(Stride* strides, u32 left, Stride before) {
    size_t filled = 0;
    for (const Code& code : codes_) {
      if (code.length > left || before.coefficients >= 32) break;
      const Stride own = stride_of(code.length << 8 | code.symbol);
      const Stride both{u8(before.bits + own.bits), u8(before.coefficients + own.coefficients)};
      const u32 rest = left - std::min<u32>(left, own.bits);
      plan(strides + filled, rest, both);
      // The code's value does not matter, so the same follows for each.
      for (size_t size = 1 << rest; size < size_t(1) << (left - code.length); size *= 2)
        std::copy_n(strides + filled, size, strides + filled + size);
      filled += 1 << (left - code.length);
    }
    std::fill(strides + filled, strides + (1 << left), before.bits ? before : Stride{0, UNKNOWN});
  }
};

}  // namespace dscli
