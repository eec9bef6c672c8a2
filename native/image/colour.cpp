// The loops are plain and have no branches, so that the compiler makes vectors of them.
#include "image/colour.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "cpu/vectors.h"
#include "image/picture.h"

namespace feedline::image {
namespace {

// Each step goes over this many pixels while they are in the cache.
constexpr size_t kRunPixels = 64;

float lower(float a, float b) { return a < b ? a : b; }
float higher(float a, float b) { return a > b ? a : b; }
float distance(float value, float from) { return std::abs(value - from); }

// NaN stays what it is.
struct Clip {
  explicit Clip(bool clips) : least(clips ? 0 : -INFINITY), most(clips ? 1 : INFINITY) {}
  float operator()(float value) const { return lower(most, higher(least, value)); }
  float least, most;
};

struct Planes {
  float red[kRunPixels], green[kRunPixels], blue[kRunPixels];
};

void turn_hue(Planes& rgb, float turns, Clip clip) {
  const float sixths = 6 * (turns - std::floor(turns));
  for (size_t i = 0; i < kRunPixels; ++i) {
    const float red = rgb.red[i], green = rgb.green[i], blue = rgb.blue[i];
    const float top = higher(red, higher(green, blue)), bottom = lower(red, lower(green, blue));
    const float range = top - bottom;
    float primary = green == top ? 2 : 4, lean = green == top ? blue - red : red - green;
    primary = red == top ? 0 : primary, lean = red == top ? green - blue : lean;
    float hue = primary + lean / (range > 0 ? range : 1) + sixths;
    hue += (hue < 0 ? 6.f : 0.f) - (hue >= 6 ? 6.f : 0.f);
    const auto level = [&](float share) {
      return clip(share >= 1 ? top : bottom + range * higher(share, 0));
    };
    rgb.red[i] = level(distance(hue, 3) - 1);
    rgb.green[i] = level(2 - distance(hue, 2));
    rgb.blue[i] = level(2 - distance(hue, 4));
  }
}

void saturate(Planes& rgb, float factor, Clip clip) {
  for (size_t i = 0; i < kRunPixels; ++i) {
    const float red = rgb.red[i], green = rgb.green[i], blue = rgb.blue[i];
    const float top = higher(red, higher(green, blue));
    const float saturation = (top - lower(red, lower(green, blue))) / top;
    const float ratio = lower(higher(saturation * factor, 0), 1) / saturation;
    const float gain = ((top > 0) & (saturation > 0)) ? ratio : 0;
    rgb.red[i] = clip(top - (top - red) * gain);
    rgb.green[i] = clip(top - (top - green) * gain);
    rgb.blue[i] = clip(top - (top - blue) * gain);
  }
}

void change_rgb(float* __restrict run, const ColourChange& change) {
  Planes rgb;
  for (size_t i = 0; i < kRunPixels; ++i) {
    rgb.red[i] = run[3 * i], rgb.green[i] = run[3 * i + 1], rgb.blue[i] = run[3 * i + 2];
  }
  if (change.saturation) saturate(rgb, *change.saturation, Clip(change.clips));
  if (change.hue) turn_hue(rgb, *change.hue, Clip(change.clips));
  for (size_t i = 0; i < kRunPixels; ++i) {
    run[3 * i] = rgb.red[i], run[3 * i + 1] = rgb.green[i], run[3 * i + 2] = rgb.blue[i];
  }
}

float scaled(float sample) { return sample; }
float scaled(uint8_t sample) { return sample * float(1 / 255.); }

template <typename Sample>
void read_run(const Sample* in, size_t count, const ColourChange& change, float* __restrict run) {
  if (!change.brightness) {
    for (size_t i = 0; i < count; ++i) run[i] = scaled(in[i]);
    return;
  }
  const Clip clip(change.clips);
  const float delta = *change.brightness;
  for (size_t i = 0; i < count; ++i) run[i] = clip(scaled(in[i]) + delta);
}

}  // namespace

template <typename Sample>
void change_colours(const Sample* in, size_t pixels, size_t channels, const ColourChange& change,
                    Sample* out) {
  const size_t size = pixels * channels;
  const size_t run_size = channels == 3 ? 3 * kRunPixels : std::min(size, kRunPixels * channels);
  std::vector<float> floats(2 * run_size);
  std::vector<double> sums(change.contrast ? run_size : 0);
  cpu::vectorized([&] {
    float* __restrict run = floats.data(), * __restrict means = run + run_size;
    if (change.contrast) {
      for (size_t start = 0; start < size; start += run_size) {
        const size_t count = std::min(run_size, size - start);
        read_run(in + start, count, change, run);
        for (size_t i = 0; i < count; ++i) sums[i] += run[i];
      }
      for (size_t i = channels; i < run_size; ++i) sums[i % channels] += sums[i];
      for (size_t i = 0; i < run_size; ++i) means[i] = sums[i % channels] / pixels;
    }
    for (size_t start = 0; start < size; start += run_size) {
      const size_t count = std::min(run_size, size - start);
      read_run(in + start, count, change, run);
      if (change.contrast) {
        const Clip clip(change.clips);
        const float factor = *change.contrast;
        for (size_t i = 0; i < count; ++i) run[i] = clip((run[i] - means[i]) * factor + means[i]);
      }
      if (change.saturation || change.hue) change_rgb(run, change);
      Sample* __restrict to = out + start;
      for (size_t i = 0; i < count; ++i) {
        if constexpr (std::is_same_v<Sample, float>) {
          to[i] = run[i];
        } else {
          to[i] = truncated_byte(run[i] * 255.5f);
        }
      }
    }
  });
}

template void change_colours(const uint8_t*, size_t, size_t, const ColourChange&, uint8_t*);
template void change_colours(const float*, size_t, size_t, const ColourChange&, float*);

}  // namespace feedline::image
