#if defined(__x86_64__)
#include "image/jpeg_pixels.h"

#include <immintrin.h>

#include <algorithm>
#include <cmath>

#define AVX2 __attribute__((target("avx2")))
#define AVX2_INLINE __attribute__((target("avx2"), always_inline)) inline

namespace feedline::image {
namespace {

// Unsigned, so that sums wrap.
using Words = uint16_t __attribute__((vector_size(32)));

AVX2_INLINE __m256i load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

AVX2_INLINE void store(void* to, __m256i value) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), value);
}

AVX2_INLINE Words high_product(Words value, int16_t factor) {
  return Words(_mm256_mulhi_epi16(__m256i(value), _mm256_set1_epi16(factor)));
}

AVX2_INLINE Words times(Words value, int in_256ths) {
  return high_product(value << 2, in_256ths * 64);
}

// One dimension of the transform, on sixteen columns at once.
AVX2_INLINE void transform_columns(Words (&v)[8]) {
  const Words sum04 = v[0] + v[4], gap04 = v[0] - v[4], sum26 = v[2] + v[6];
  const Words turned26 = times(v[2] - v[6], 362) - sum26;
  const Words even[4] = {sum04 + sum26, gap04 + turned26, gap04 - turned26, sum04 - sum26};
  const Words sum17 = v[1] + v[7], gap17 = v[1] - v[7], sum53 = v[5] + v[3], gap53 = v[5] - v[3];
  const Words shared = times(gap53 + gap17, 473);
  Words odd[4];
  odd[0] = sum17 + sum53;
  odd[1] = times(gap53, -413) - gap53 + shared - odd[0];
  odd[2] = times(sum17 - sum53, 362) - odd[1];
  odd[3] = shared - times(gap17, 277) - odd[2];
  for (int i = 0; i < 4; ++i) v[i] = even[i] + odd[i], v[7 - i] = even[i] - odd[i];
}

// Transposes the two 8 x 8 blocks in the halves of eight registers, by three perfect shuffles.
AVX2_INLINE void transpose(Words (&v)[8]) {
  for (int round = 0; round < 3; ++round) {
    Words mixed[8];
    for (int i = 0; i < 4; ++i) {
      mixed[2 * i] = Words(_mm256_unpacklo_epi16(__m256i(v[i]), __m256i(v[i + 4])));
      mixed[2 * i + 1] = Words(_mm256_unpackhi_epi16(__m256i(v[i]), __m256i(v[i + 4])));
    }
    for (int i = 0; i < 8; ++i) v[i] = mixed[i];
  }
}

// The same for two blocks of bytes, in four registers.
AVX2_INLINE void transpose(__m256i (&v)[4]) {
  for (int round = 0; round < 3; ++round) {
    const __m256i mixed[4] = {_mm256_unpacklo_epi8(v[0], v[2]), _mm256_unpackhi_epi8(v[0], v[2]),
                              _mm256_unpacklo_epi8(v[1], v[3]), _mm256_unpackhi_epi8(v[1], v[3])};
    for (int i = 0; i < 4; ++i) v[i] = mixed[i];
  }
}

AVX2_INLINE void store_two_rows(__m128i rows, uint8_t* to, size_t stride) {
  _mm_storel_pi(reinterpret_cast<__m64*>(to), __m128(rows));
  _mm_storeh_pi(reinterpret_cast<__m64*>(to + stride), __m128(rows));
}

// value * factor / 32768, rounded.
AVX2_INLINE Words rounded_product(Words value, int16_t factor) {
  return Words(_mm256_mulhrs_epi16(__m256i(value), _mm256_set1_epi16(factor)));
}

AVX2_INLINE __m256i green_offset(__m256i cb_cr_pairs) {
  const __m256i factors = _mm256_set1_epi32(18734 << 16 | uint16_t(-22554));
  const __m256i sums = _mm256_madd_epi16(cb_cr_pairs, factors);
  return _mm256_srai_epi32(_mm256_add_epi32(sums, _mm256_set1_epi32(32768)), 16);
}

// kSpread[third][channel] moves sixteen samples to their places in that third of 48 RGB bytes.
constexpr auto kSpread = [] {
  std::array<std::array<std::array<uint8_t, 32>, 3>, 3> masks{};
  for (int third = 0; third < 3; ++third) {
    for (int channel = 0; channel < 3; ++channel) {
      for (int i = 0; i < 32; ++i) {
        const int byte = 16 * third + i % 16;
        masks[third][channel][i] = byte % 3 == channel ? byte / 3 : 0x80;
      }
    }
  }
  return masks;
}();

// A step's pixels: 0 to 7 and 16 to 23 in one half, and 8 to 15 and 24 to 31 in the other.
struct Step {
  Words half[2];
};

AVX2_INLINE Step widen(const uint8_t* from) {
  const __m256i bytes = load(from), zero = _mm256_setzero_si256();
  return {{Words(_mm256_unpacklo_epi8(bytes, zero)), Words(_mm256_unpackhi_epi8(bytes, zero))}};
}

// The triangle filter that doubles chroma, for a step that starts at an even or an odd column.
// Each pixel weighs two adjacent samples of each of two rows, in sixteenths.
struct Triangle {
  uint8_t places[2][32], near_weights[32], far_weights[32];
  int16_t biases[2][16];  // Without and with doubling the height. They also centre on zero.
};

constexpr auto kTriangles = [] {
  std::array<Triangle, 2> triangles{};
  for (int start = 0; start < 2; ++start) {
    Triangle& triangle = triangles[start];
    for (int i = 0; i < 32; ++i) {
      const int column = start + i % 16 / 2, odd = column % 2, second = i % 2;
      triangle.places[0][i] = (column + 1) / 2 + second;
      triangle.places[1][i] = triangle.places[0][i] + 4;
      triangle.far_weights[i] = odd == second ? 1 : 3;
      triangle.near_weights[i] = 3 * triangle.far_weights[i];
      triangle.biases[0][i / 2] = (odd ? 8 : 4) - 16 * 128;
      triangle.biases[1][i / 2] = (odd ? 7 : 8) - 16 * 128;
    }
  }
  return triangles;
}();

AVX2_INLINE Words weighed(const uint8_t* samples, const uint8_t* places, const uint8_t* weights) {
  const __m256i bytes = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(samples + 8),
                                            reinterpret_cast<const __m128i*>(samples));
  return Words(_mm256_maddubs_epi16(_mm256_shuffle_epi8(bytes, load(places)), load(weights)));
}

// One half of the step that starts at column `x`, centred on zero.
template <bool kDoubled>
AVX2_INLINE Words chroma_at(const ChromaRows& rows, int c, size_t x, int half) {
  if (!kDoubled) return widen(rows.near[c] + x).half[half] - 128;
  const Triangle& triangle = kTriangles[x % 2];
  const Words sum =
      weighed(rows.near[c] + x / 2 - 1, triangle.places[half], triangle.near_weights) +
      weighed(rows.far[c] + x / 2 - 1, triangle.places[half], triangle.far_weights) +
      Words(load(triangle.biases[rows.down - 1]));
  return Words(_mm256_srai_epi16(__m256i(sum), 4));
}

// JFIF's factors, less the whole numbers that keep them within 16 bits.
template <bool kDoubled>
AVX2_INLINE void convert_line(const uint8_t* y, const ChromaRows chroma, size_t left, size_t count,
                              uint8_t* out) {
  for (size_t start = 0; start < count; start += kPixelStep) {
    const size_t done = std::min(start, count - kPixelStep);  // The last step may overlap.
    const size_t x = left + done;
    Words rgb[3][2];
    for (int half = 0; half < 2; ++half) {
      const Words luma = widen(y + x).half[half];
      const Words blue = chroma_at<kDoubled>(chroma, 0, x, half);
      const Words red = chroma_at<kDoubled>(chroma, 1, x, half);
      const __m256i green =
          _mm256_packs_epi32(green_offset(_mm256_unpacklo_epi16(__m256i(blue), __m256i(red))),
                             green_offset(_mm256_unpackhi_epi16(__m256i(blue), __m256i(red))));
      rgb[0][half] = luma + red + rounded_product(red, 13173);
      rgb[1][half] = luma - red + Words(green);
      rgb[2][half] = luma + blue + blue + rounded_product(blue, -7471);
    }
    for (int third = 0; third < 3; ++third) {
      __m256i mixed = _mm256_setzero_si256();
      for (int c = 0; c < 3; ++c) {
        const __m256i channel = _mm256_packus_epi16(__m256i(rgb[c][0]), __m256i(rgb[c][1]));
        mixed |= _mm256_shuffle_epi8(channel, load(kSpread[third][c].data()));
      }
      auto* to = reinterpret_cast<__m128i*>(out + 3 * done) + third;
      _mm256_storeu2_m128i(to + 3, to, mixed);
    }
  }
}

}  // namespace

Multipliers::Multipliers(std::string_view quantization) {
  static const auto kScales = [] {
    const auto scale = [](int k) { return k ? std::cos(k * M_PI / 16) * M_SQRT2 : 1; };
    std::array<int, 64> scales;
    for (int i = 0; i < 64; ++i) scales[i] = std::lround(16384 * scale(i / 8) * scale(i % 8));
    return scales;
  }();
  for (int k = 0; k < 64; ++k) {
    values[kZigzag[k]] = (uint8_t(quantization[k]) * kScales[kZigzag[k]] + 2048) >> 12;
  }
}

AVX2 void inverse_dct(BlockPair& blocks, const Multipliers& multipliers, uint8_t* first,
                      uint8_t* second, size_t stride) {
  Words v[8];
  for (int row = 0; row < 8; ++row) {
    const auto* factors = reinterpret_cast<const __m128i*>(multipliers.values + 8 * row);
    v[row] = Words(load(blocks.values + 16 * row)) * Words(_mm256_broadcastsi128_si256(*factors));
    store(blocks.values + 16 * row, _mm256_setzero_si256());
  }
  transform_columns(v);
  transpose(v);
  transform_columns(v);
  __m256i centred[4];
  for (int i = 0; i < 4; ++i) {
    centred[i] = _mm256_packs_epi16(_mm256_srai_epi16(__m256i(v[2 * i]), 5),
                                    _mm256_srai_epi16(__m256i(v[2 * i + 1]), 5));
  }
  transpose(centred);
  for (int row = 0; row < 8; row += 2) {
    const __m256i samples = _mm256_xor_si256(centred[row / 2], _mm256_set1_epi8(-128));
    store_two_rows(_mm256_castsi256_si128(samples), first + row * stride, stride);
    store_two_rows(_mm256_extracti128_si256(samples, 1), second + row * stride, stride);
  }
}

AVX2 void ycbcr_to_rgb(const uint8_t* luma, const ChromaRows& chroma, size_t left, size_t count,
                       uint8_t* out) {
  if (chroma.across == 1) return convert_line<false>(luma, chroma, left, count, out);
  convert_line<true>(luma, chroma, left, count, out);
}

}  // namespace feedline::image
#endif
