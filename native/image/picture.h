#pragma once

#include <cstddef>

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

}  // namespace feedline::image
