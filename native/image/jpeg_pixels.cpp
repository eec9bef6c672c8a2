#include "image/jpeg_pixels.h"

#include <algorithm>
#include <cmath>

#include "cpu/lanes.h"

#ifdef VECTOR_CODE
namespace feedline::image {
namespace {

using namespace cpu::lanes;
using cpu::lanes::load, cpu::lanes::store;

VECTOR_INLINE Words shifted_down(Words value, int bits) { return Words(Shorts(value) >> bits); }

VECTOR_INLINE Words times(Words value, int in_256ths) {
  return high_product(value << 2, in_256ths * 64);
}

// One dimension of the transform, on the eight columns of a block in each part.
VECTOR_INLINE void transform_columns(Words (&v)[8]) {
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

// Transposes the 8 x 8 block that each part of the vectors holds, by three perfect shuffles.
template <typename Lanes, int kCount>
VECTOR_INLINE void transpose(Lanes (&v)[kCount]) {
  for (int round = 0; round < 3; ++round) {
    Lanes mixed[kCount];
    for (int i = 0; i < kCount; ++i) mixed[i] = zip(v[i / 2], v[(i + kCount) / 2], i % 2);
    for (int i = 0; i < kCount; ++i) v[i] = mixed[i];
  }
}

// A step is a vector of pixels, whose halves are the first and the last eight of each part.
VECTOR_INLINE Words widen(const uint8_t* from, int half) {
  return Words(zip(load<Octets>(from), Octets{}, half));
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

VECTOR_INLINE Words weighed(const uint8_t* samples, const uint8_t* places, const uint8_t* weights) {
  return weighed_pairs(pick(load_parts<8>(samples), load<Octets>(places)), load<Octets>(weights));
}

// One half of the step that starts at column `x`, centred on zero.
template <bool kDoubled>
VECTOR_INLINE Words chroma_at(const ChromaRows& rows, int c, size_t x, int half) {
  if (!kDoubled) return widen(rows.near[c] + x, half) - 128;
  const Triangle& triangle = kTriangles[x % 2];
  const Words sum =
      weighed(rows.near[c] + x / 2 - 1, triangle.places[half], triangle.near_weights) +
      weighed(rows.far[c] + x / 2 - 1, triangle.places[half], triangle.far_weights) +
      load<Words>(triangle.biases[rows.down - 1]);
  return shifted_down(sum, 4);
}

// JFIF's factors, less the whole numbers that keep them within 16 bits.
template <bool kDoubled>
VECTOR_INLINE void convert_line(const uint8_t* y, const ChromaRows chroma, size_t left,
                                size_t count, uint8_t* out) {
  for (size_t start = 0; start < count; start += kVectorBytes) {
    const size_t done = std::min(start, count - kVectorBytes);  // The last step may overlap.
    const size_t x = left + done;
    Words rgb[3][2];
    for (int half = 0; half < 2; ++half) {
      const Words luma = widen(y + x, half);
      const Words blue = chroma_at<kDoubled>(chroma, 0, x, half);
      const Words red = chroma_at<kDoubled>(chroma, 1, x, half);
      rgb[0][half] = luma + red + rounded_product(red, 13173);
      rgb[1][half] = luma - red + rounded_sum(blue, -22554, red, 18734);
      rgb[2][half] = luma + blue + blue + rounded_product(blue, -7471);
    }
    Octets channels[3];
    for (int c = 0; c < 3; ++c) channels[c] = narrow_unsigned(rgb[c][0], rgb[c][1]);
    store_triples(out + 3 * done, channels);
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

VECTOR_CODE void inverse_dct(BlockPair& blocks, const Multipliers& multipliers, uint8_t* first,
                             uint8_t* second, size_t stride) {
  for (size_t block = 0; block < 2; block += kParts) {
    Words v[8];
    for (int row = 0; row < 8; ++row) {
      int16_t* values = blocks.values + 16 * row + 8 * block;
      v[row] = load<Words>(values) * Words(load_parts<0>(multipliers.values + 8 * row));
      store(values, Words{});
    }
    transform_columns(v);
    transpose(v);
    transform_columns(v);
    Octets centred[4];
    for (int i = 0; i < 4; ++i) {
      centred[i] = narrow_signed(shifted_down(v[2 * i], 5), shifted_down(v[2 * i + 1], 5));
    }
    transpose(centred);
    for (int row = 0; row < 8; row += 2) {
      const auto rows = Vector<double>(centred[row / 2] ^ 128);  // Each part holds two.
      for (size_t i = 0; i < 2 * kParts; ++i) {
        store((block + i / 2 ? second : first) + (row + i % 2) * stride, rows[i]);
      }
    }
  }
}

VECTOR_CODE void ycbcr_to_rgb(const uint8_t* luma, const ChromaRows& chroma, size_t left,
                              size_t count, uint8_t* out) {
  if (chroma.across == 1) return convert_line<false>(luma, chroma, left, count, out);
  convert_line<true>(luma, chroma, left, count, out);
}

}  // namespace feedline::image
#endif
