// From coefficients to RGB with AVX2. Every shift, rounding and overflow is the one that
// libjpeg-turbo makes on x86-64, since TensorFlow's pixels are the ones that models were trained
// on.
#pragma once

#include "image/jpeg_huffman.h"

namespace feedline::image {

// Row functions work on whole steps of this many pixels, and may touch as many more on either side.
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

// Doubles the width of chroma by a triangle filter. Samples `from` to `to` give outputs `2 * from`
// on; the row has `width`. `far` is the second nearest row, or null if the height is not doubled.
void upsample(const uint8_t* near, const uint8_t* far, size_t from, size_t to, size_t width,
              int16_t* scratch, uint8_t* out);

// Touches exactly `count` pixels, which must be at least kPixelStep.
void ycbcr_to_rgb(const uint8_t* y, const uint8_t* cb, const uint8_t* cr, size_t count,
                  uint8_t* out);

}  // namespace feedline::image
