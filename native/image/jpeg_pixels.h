// From coefficients to RGB, with vectors. Every shift, rounding and overflow is the one that
// libjpeg-turbo makes on x86-64, since models were trained on TensorFlow's pixels.
#pragma once

#include "image/jpeg_huffman.h"

namespace feedline::image {

// Rows are read in steps of at most this many pixels, and up to a step beyond either end.
constexpr size_t kPixelStep = 32;

// A quantization table with the scale factors of the Arai-Agui-Nakajima DCT folded in.
struct alignas(16) Multipliers {
  Multipliers() = default;
  explicit Multipliers(std::string_view quantization);

  int16_t values[64];
};

// Writes the 8 x 8 samples of two blocks, and leaves zeros in `blocks`.
void inverse_dct(BlockPair& blocks, const Multipliers& multipliers, uint8_t* first, uint8_t* second,
                 size_t stride);

// The rows of Cb and of Cr that a line of pixels takes its colour from.
struct ChromaRows {
  // 1 or 2 pixels to a sample. If 2, each row must have its edge samples repeated beyond its ends.
  size_t across, down;
  const uint8_t *near[2], *far[2];  // The nearest, and if `down` is 2 the second nearest.
};

// Writes exactly `count` pixels, which must be at least kPixelStep, from column `left` on.
void ycbcr_to_rgb(const uint8_t* luma, const ChromaRows& chroma, size_t left, size_t count,
                  uint8_t* out);

}  // namespace feedline::image
