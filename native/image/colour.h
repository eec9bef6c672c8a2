// Colour changes, on a scale from 0 to 1. Bytes are scaled to that and back.
#pragma once

#include <cstddef>
#include <optional>

namespace feedline::image {

// Those that are given are made in this order. The last two need RGB.
struct ColourChange {
  std::optional<float> brightness;  // Is added.
  std::optional<float> contrast;    // Scales each channel's distance from its mean.
  std::optional<float> saturation;  // A factor.
  std::optional<float> hue;         // A fraction of the colour wheel.
  bool clips = false;               // To [0, 1], after each.
};

template <typename Sample>
void change_colours(const Sample* in, size_t pixels, size_t channels, const ColourChange& change,
                    Sample* out);

}  // namespace feedline::image
