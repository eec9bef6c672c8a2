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

AVX2_INLINE Words widen(const uint8_t* from) {
  return Words(_mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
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

AVX2_INLINE void store_two_rows(__m128i rows, uint8_t* to, size_t stride) {
  std::memcpy(to, &rows, 8);
  std::memcpy(to + stride, reinterpret_cast<const char*>(&rows) + 8, 8);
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
  transpose(v);
  for (int row = 0; row < 8; row += 2) {
    const __m256i centred = _mm256_packs_epi16(_mm256_srai_epi16(__m256i(v[row]), 5),
                                               _mm256_srai_epi16(__m256i(v[row + 1]), 5));
    const __m256i samples = _mm256_xor_si256(centred, _mm256_set1_epi8(-128));
    store_two_rows(_mm256_castsi256_si128(samples), first + row * stride, stride);
    store_two_rows(_mm256_extracti128_si256(samples, 1), second + row * stride, stride);
  }
}

AVX2 void upsample(const uint8_t* near, const uint8_t* far, size_t from, size_t to, size_t width,
                   int16_t* scratch, uint8_t* out) {
  const uint16_t left_bias = far ? 8 : 4, right_bias = far ? 7 : 8;
  if (!far) far = near;
  for (size_t x = from ? from - 1 : 0; x <= to; x += 16) {
    store(scratch + x, __m256i(3 * widen(near + x) + widen(far + x)));
  }
  scratch[-1] = scratch[0];
  scratch[width] = scratch[width - 1];
  for (size_t x = from; x < to; x += 16) {
    const Words own = 3 * Words(load(scratch + x));
    const Words left = (own + Words(load(scratch + x - 1)) + left_bias) >> 4;
    const Words right = (own + Words(load(scratch + x + 1)) + right_bias) >> 4;
    store(out + 2 * x, __m256i(left | right << 8));
  }
}

// JFIF's factors in 65536ths, less the whole numbers that keep them within 16 bits.
AVX2 void ycbcr_to_rgb(const uint8_t* y, const uint8_t* cb, const uint8_t* cr, size_t count,
                       uint8_t* out) {
  const __m256i zero = _mm256_setzero_si256();
  for (size_t start = 0; start < count; start += kPixelStep) {
    const size_t x = std::min(start, count - kPixelStep);  // The last step may overlap.
    const __m256i bytes[3] = {load(y + x), load(cb + x), load(cr + x)};
    Words rgb[3][2];
    for (int half = 0; half < 2; ++half) {
      Words in[3];
      for (int c = 0; c < 3; ++c) {
        in[c] = Words(half ? _mm256_unpackhi_epi8(bytes[c], zero)
                           : _mm256_unpacklo_epi8(bytes[c], zero));
      }
      const Words luma = in[0], blue = in[1] - 128, red = in[2] - 128;
      const __m256i green =
          _mm256_packs_epi32(green_offset(_mm256_unpacklo_epi16(__m256i(blue), __m256i(red))),
                             green_offset(_mm256_unpackhi_epi16(__m256i(blue), __m256i(red))));
      rgb[0][half] = luma + red + rounded_product(red, 13173);
      rgb[1][half] = luma - red + Words(green);
      rgb[2][half] = luma + blue + blue + rounded_product(blue, -7471);
    }
    for (int third = 0; third < 3; ++third) {
      __m256i mixed = zero;
      for (int c = 0; c < 3; ++c) {
        const __m256i channel = _mm256_packus_epi16(__m256i(rgb[c][0]), __m256i(rgb[c][1]));
        mixed |= _mm256_shuffle_epi8(channel, load(kSpread[third][c].data()));
      }
      auto* to = reinterpret_cast<__m128i*>(out + 3 * x) + third;
      _mm256_storeu2_m128i(to + 3, to, mixed);
    }
  }
}

}  // namespace feedline::image
#endif
