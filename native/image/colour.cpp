#include "image/colour.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/vectors.h"

namespace feedline::image {
namespace {

using namespace cpu;

constexpr Float4 kZero = {}, kOne = {1, 1, 1, 1};

Float4 lower(Float4 a, Float4 b) { return a < b ? a : b; }
Float4 higher(Float4 a, Float4 b) { return a > b ? a : b; }
Float4 unit_clamp(Float4 value) { return lower(higher(value, kZero), kOne); }
Float4 distance(Float4 value, float from) { return higher(value - from, from - value); }

// Hands `change` the reds, greens and blues of four pixels at a time.
template <typename Change>
void change_pixels(const float* in, size_t pixels, float* out, Change change) {
  const auto change_four = [&](const float* from, float* to) {
    Float4 red = {from[0], from[3], from[6], from[9]};
    Float4 green = {from[1], from[4], from[7], from[10]};
    Float4 blue = {from[2], from[5], from[8], from[11]};
    change(red, green, blue);
    store<Float4>(to, Float4{red[0], green[0], blue[0], red[1]});
    store<Float4>(to + 4, Float4{green[1], blue[1], red[2], green[2]});
    store<Float4>(to + 8, Float4{blue[2], red[3], green[3], blue[3]});
  };
  const size_t whole = pixels / 4 * 12, left_over = pixels * 3 - whole;
  vectorized([&] {
    for (size_t i = 0; i < whole; i += 12) change_four(in + i, out + i);
  });
  float last[12] = {};
  std::copy_n(in + whole, left_over, last);
  change_four(last, last);
  std::copy_n(last, left_over, out + whole);
}

}  // namespace

void adjust_hue(const float* in, size_t pixels, float turns, float* out) {
  const float sixths = 6 * (turns - std::floor(turns));
  change_pixels(in, pixels, out, [sixths](Float4& red, Float4& green, Float4& blue) {
    const Float4 top = higher(red, higher(green, blue)), bottom = lower(red, lower(green, blue));
    const Float4 range = top - bottom;
    const Float4 primary = red == top ? kZero : green == top ? 2 * kOne : 4 * kOne;
    const Float4 lean = red == top ? green - blue : green == top ? blue - red : red - green;
    Float4 hue = primary + lean / (range > 0 ? range : kOne) + sixths;
    hue = hue < 0 ? hue + 6 : hue >= 6 ? hue - 6 : hue;
    const auto level = [&](Float4 share) {
      return share >= 1 ? top : bottom + range * higher(share, kZero);
    };
    red = level(distance(hue, 3) - 1);
    green = level(2 - distance(hue, 2));
    blue = level(2 - distance(hue, 4));
  });
}

void adjust_saturation(const float* in, size_t pixels, float factor, float* out) {
  change_pixels(in, pixels, out, [factor](Float4& red, Float4& green, Float4& blue) {
    const Float4 top = higher(red, higher(green, blue));
    const Float4 range = top - lower(red, lower(green, blue));
    const Float4 saturation = top > 0 ? range / top : kZero;
    const Float4 gain = saturation > 0 ? unit_clamp(saturation * factor) / saturation : kZero;
    red = top - (top - red) * gain;
    green = top - (top - green) * gain;
    blue = top - (top - blue) * gain;
  });
}

void adjust_contrast(const float* in, size_t pixels, size_t channels, float factor, float* out) {
  // A run of whole pixels is long enough for vectors, however few the channels.
  const size_t size = pixels * channels, run = std::min<size_t>(pixels, 64) * channels;
  std::vector<double> sums(run);
  std::vector<float> means(run);
  vectorized([&] {
    for (size_t start = 0; start < size; start += run) {
      const size_t count = std::min(run, size - start);
      for (size_t i = 0; i < count; ++i) sums[i] += in[start + i];
    }
    for (size_t i = channels; i < run; ++i) sums[i % channels] += sums[i];
    for (size_t i = 0; i < run; ++i) means[i] = sums[i % channels] / pixels;
    for (size_t start = 0; start < size; start += run) {
      const size_t count = std::min(run, size - start);
      for (size_t i = 0; i < count; ++i) {
        out[start + i] = (in[start + i] - means[i]) * factor + means[i];
      }
    }
  });
}

}  // namespace feedline::image
