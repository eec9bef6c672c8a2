#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::image {

// Each row's samples are adjacent; rows may lie anywhere, so that a crop needs no copy.
template <typename Sample>
struct Picture {
  Sample* data;
  size_t height, width, channels;
  ptrdiff_t row_stride;

  size_t row_size() const { return width * channels; }
  Sample* row(size_t y) const { return data + ptrdiff_t(y) * row_stride; }
};

// Clipped to the range of a byte. NaN gives zero.
inline uint8_t truncated_byte(float value) {
  value = value > 0 ? value : 0;
  return int32_t(value < 255 ? value : 255);
}

}  // namespace feedline::image
