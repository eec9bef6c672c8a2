// Resampling of one [height, width, channels] image.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "image/picture.h"
#include "image/row_writer.h"

namespace feedline::image {

// Where along one axis each output lies: `fraction` of the way from input `low` to input `high`.
struct Positions {
  std::vector<size_t> low, high;
  std::vector<float> fraction;

  void add(float position, size_t input_size);
  size_t size() const { return low.size(); }
};

Positions half_pixel_positions(size_t input_size, size_t output_size, bool is_reversed = false);

// Output `i` along one axis is the sum over `k` of weights[i * count + k] * input[starts[i] + k].
struct Taps {
  size_t count = 0;
  std::vector<size_t> starts;
  std::vector<float> weights;
};

// `method` is one of TensorFlow's names. Throws std::invalid_argument for any other.
Taps taps_of(std::string_view method, bool antialias, size_t input_size, size_t output_size);

// Bilinear sampling in TensorFlow's order of operations, so that a flat area stays exactly flat.
template <typename Sample>
void interpolate(const Picture<const Sample>& in, const Positions& rows, const Positions& columns,
                 RowWriter& out);

template <typename Sample>
void convolve(const Picture<const Sample>& in, const Taps& rows, const Taps& columns,
              RowWriter& out);

// `box` is (top, left, bottom, right), from 0 at the first pixel's centre to 1 at the last's.
template <typename Sample>
void crop_and_resize(const Picture<const Sample>& in, const float* box, bool nearest, float outside,
                     const Picture<float>& out);

// What lies around an image: one pixel, or the image's own pixels again.
enum class Surround { kConstant, kNearest, kReflect, kWrap };

// With the eight numbers of `transform` as a to h, output (x, y) is the input at
// (ax + by + c, dx + ey + f) / (gx + hy + 1). `outside` is the constant pixel.
template <typename Sample>
void warp(const Picture<const Sample>& in, const float* transform, bool nearest, Surround surround,
          const Sample* outside, const Picture<Sample>& out);

// Copies the pixel at (rows[y], columns[x]) to each (y, x). Channels are a pixel's bytes.
void pick_pixels(const Picture<const uint8_t>& in, const int64_t* rows, const int64_t* columns,
                 const Picture<uint8_t>& out);

// Copies the window of `out`'s size whose corner is (top, left), with zeros where it lies outside
// the image, and with its own left and right swapped if `is_mirrored`. Channels are a pixel's
// bytes.
void copy_window(const Picture<const uint8_t>& in, int64_t top, int64_t left, bool is_mirrored,
                 const Picture<uint8_t>& out);

}  // namespace feedline::image
