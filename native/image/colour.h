// Colour changes on float32 pixels.
#pragma once

#include <cstddef>

namespace feedline::image {

// `turns` is a fraction of the colour wheel. These two take RGB.
void adjust_hue(const float* in, size_t pixels, float turns, float* out);
void adjust_saturation(const float* in, size_t pixels, float factor, float* out);

// Scales each channel's distance from its mean.
void adjust_contrast(const float* in, size_t pixels, size_t channels, float factor, float* out);

}  // namespace feedline::image
