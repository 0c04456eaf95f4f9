// Bicubic scaling of RGB pixels, with antialiasing. The filter is Pillow's.
#pragma once

#include <cmath>

#include "rows/base.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace dscli {

constexpr int WEIGHT_BITS = 14;

// The old lines that make one new line.
struct Taps {
  size_t first, count;
  const int16_t* weights;  // and then a zero
};

// The taps of each new line, where those cover the old lines from `start` to `stop`.
class Resampling {
 public:
  std::vector<Taps> lines;

  Resampling(size_t old_lines, double start, double stop, size_t count) {
    const double step = (stop - start) / count, stretch = std::max(step, 1.0), shrink = 1 / stretch;
    std::vector<double> sums(size_t(4 * stretch) + 4);
    weights_.resize(count * sums.size());
    for (size_t line = 0; line < count; ++line) {
      const double centre = start + (line + 0.5) * step;
      const size_t first = std::max(centre - 2 * stretch + 0.5, 0.0);
      const size_t taps = std::min<size_t>(centre + 2 * stretch + 0.5, old_lines) - first;
      double sum = 0;
      for (size_t at = 0; at < taps; ++at)
        sums[at] = sum += cubic(std::abs(i64(first + at) + 0.5 - centre) * shrink);
      // It is the running sum that is rounded, so that the weights add up to exactly one.
      int16_t* weights = &weights_[line * sums.size()];
      const double unit = (1 << WEIGHT_BITS) / sum;
      for (int at = 0, before = 0; at < int(taps); ++at) {
        const int rounded = int(sums[at] * unit + (1 << WEIGHT_BITS) + 0.5) - (1 << WEIGHT_BITS);
        weights[at] = rounded - std::exchange(before, rounded);
      }
      lines.push_back({first, taps, weights});
    }
  }

 private:
  std::vector<int16_t> weights_;

  static double cubic(double x) {
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
  }
};

// The count of samples is fixed, so that compilers use vector instructions.
template <size_t COUNT> void blend(const u8* in, size_t stride, const Taps& taps, u8* out) {
  int32_t sums[COUNT];
  for (size_t i = 0; i < COUNT; ++i) sums[i] = 1 << (WEIGHT_BITS - 1);
  for (size_t tap = 0; tap < taps.count; ++tap, in += stride)
    for (size_t i = 0; i < COUNT; ++i) sums[i] += in[i] * taps.weights[tap];
  for (size_t i = 0; i < COUNT; ++i) out[i] = std::clamp(sums[i] >> WEIGHT_BITS, 0, 255);
}

#ifdef __x86_64__
// As `blend<32>` over all the whole blocks, two taps at a time. It gives how many samples it made.
__attribute__((target("avx2"))) inline size_t blend_with_avx2(const u8* in, size_t stride,
                                                              size_t size, Taps taps, u8* out) {
  const __m256i zero = _mm256_setzero_si256();
  size_t at = 0;
  for (; at + 32 <= size; at += 32) {
    __m256i a = _mm256_set1_epi32(1 << (WEIGHT_BITS - 1)), b = a, c = a, d = a;
    for (size_t tap = 0; tap < taps.count; tap += 2) {
      const u8* row = in + at + tap * stride;
      const __m256i one = _mm256_loadu_si256((const __m256i*)row);
      const __m256i two =
          _mm256_loadu_si256((const __m256i*)(row + stride * (tap + 1 < taps.count)));
      const __m256i weights = _mm256_set1_epi32(load<int32_t>(taps.weights + tap));
      const __m256i low = _mm256_unpacklo_epi8(one, two), high = _mm256_unpackhi_epi8(one, two);
      a = _mm256_add_epi32(a, _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), weights));
      b = _mm256_add_epi32(b, _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), weights));
      c = _mm256_add_epi32(c, _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), weights));
      d = _mm256_add_epi32(d, _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), weights));
    }
    a = _mm256_packs_epi32(_mm256_srai_epi32(a, WEIGHT_BITS), _mm256_srai_epi32(b, WEIGHT_BITS));
    c = _mm256_packs_epi32(_mm256_srai_epi32(c, WEIGHT_BITS), _mm256_srai_epi32(d, WEIGHT_BITS));
    _mm256_storeu_si256((__m256i*)(out + at), _mm256_packus_epi16(a, c));
  }
  return at;
}

// Writes eight rows as columns, four at a time, and gives how many. It reads four bytes too far.
__attribute__((target("avx2"))) inline size_t transpose_with_avx2(const u8* in, size_t width,
                                                                  u8* out, size_t stride) {
  const __m256i widen = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1));
  const __m256i narrow = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
  const __m256i join = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0);
  size_t column = 0;
  for (; column + 4 <= width; column += 4, in += 12) {
    __m256i rows[4];
#pragma GCC unroll 4
    for (size_t row = 0; row < 4; ++row)
      rows[row] =
          _mm256_shuffle_epi8(_mm256_loadu2_m128i((const __m128i*)(in + 3 * width * (row + 4)),
                                                  (const __m128i*)(in + 3 * width * row)),
                              widen);
    const __m256i a = _mm256_unpacklo_epi32(rows[0], rows[1]),
                  b = _mm256_unpacklo_epi32(rows[2], rows[3]);
    const __m256i c = _mm256_unpackhi_epi32(rows[0], rows[1]),
                  d = _mm256_unpackhi_epi32(rows[2], rows[3]);
    const __m256i columns[] = {_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b),
                               _mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d)};
#pragma GCC unroll 4
    for (size_t at = 0; at < 4; ++at, out += stride) {
      const __m256i pixels =
          _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(columns[at], narrow), join);
      _mm_storeu_si128((__m128i*)out, _mm256_castsi256_si128(pixels));
      _mm_storel_epi64((__m128i*)(out + 16), _mm256_extracti128_si256(pixels, 1));
    }
  }
  return column;
}
#endif

inline void blend_row(const u8* in, size_t stride, size_t size, const Taps& taps, u8* out) {
  size_t at = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) at = blend_with_avx2(in, stride, size, taps, out);
#endif
  for (; at + 16 <= size; at += 16) blend<16>(in + at, stride, taps, out + at);
  if (at < size && size >= 16) return blend<16>(in + size - 16, stride, taps, out + size - 16);
  for (; at < size; ++at) blend<1>(in + at, stride, taps, out + at);
}

// Blends rows of `width` pixels, of which `in` has those from `top` on. Each result is written as
// a column, so that doing it twice scales both axes.
inline void blend_into_columns(const u8* in, size_t top, size_t stride, size_t width,
                               const std::vector<Taps>& lines, u8* out) {
  constexpr size_t GROUP = 8;
  const size_t size = 3 * width, count = lines.size();
  std::vector<u8> group(std::min(GROUP, count) * size + 4);
  for (size_t start = 0; start < count; start += GROUP) {
    const size_t rows = std::min(GROUP, count - start);
    for (size_t row = 0; row < rows; ++row) {
      const Taps& taps = lines[start + row];
      blend_row(in + (taps.first - top) * stride, stride, size, taps, &group[row * size]);
    }
    size_t column = 0;
#ifdef __x86_64__
    if (rows == GROUP && __builtin_cpu_supports("avx2"))
      column = transpose_with_avx2(group.data(), width, out + 3 * start, 3 * count);
#endif
    for (; column < width; ++column) {
      const u8* from = &group[3 * column];
      u8* to = out + 3 * (column * count + start);
      // A fourth byte makes it one move, and the next pixel overwrites that.
#pragma GCC unroll 8
      for (size_t row = 1; row < rows; ++row, from += size, to += 3) std::memcpy(to, from, 4);
      std::memcpy(to, from, 3);
    }
  }
}

inline void scale(const u8* pixels, size_t width, const std::vector<Taps>& across,
                  const std::vector<Taps>& down, u8* out) {
  size_t left = width, right = 0;
  for (const Taps& taps : across)
    left = std::min(left, taps.first), right = std::max(right, taps.first + taps.count);
  const std::unique_ptr<u8[]> columns(new u8[3 * (right - left) * down.size()]);
  blend_into_columns(pixels + 3 * left, 0, 3 * width, right - left, down, columns.get());
  blend_into_columns(columns.get(), left, 3 * down.size(), down.size(), across, out);
}

}  // namespace dscli
