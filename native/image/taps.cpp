// The weights of each method. Positions are rounded to float32 where TensorFlow rounds them.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <string>

#include "image/resize.h"

namespace feedline::image {
namespace {

struct Kernel {
  float radius;
  float (*weight)(float distance);
};

float triangle(float x) { return x < 1 ? 1 - x : 0; }

float keys_cubic(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-0.5f * x + 2.5f) * x - 4) * x + 2 : (1.5f * x - 2.5f) * x * x + 1;
}

float mitchell_cubic(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7.f / 18 * x + 2) * x - 10.f / 3) * x + 16.f / 9
                : (7.f / 6 * x - 2) * x * x + 8.f / 9;
}

float gaussian(float x) { return x < 1.5f ? std::exp(-2.0 * x * x) : 0; }

template <int radius>
float lanczos(float x) {
  if (x > radius) return 0;
  if (x <= 1e-3f) return 1;
  const double angle = 3.141592653589793 * x;
  return radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

Kernel kernel_of(std::string_view method) {
  if (method == "bilinear") return {1, triangle};
  if (method == "bicubic") return {2, keys_cubic};
  if (method == "mitchellcubic") return {2, mitchell_cubic};
  if (method == "gaussian") return {1.5f, gaussian};
  if (method == "lanczos3") return {3, lanczos<3>};
  if (method == "lanczos5") return {5, lanczos<5>};
  throw std::invalid_argument("there is no resize method '" + std::string(method) + "'");
}

// The inputs that one output reads, before they are cut to the image.
struct Span {
  int64_t first, last;
};

template <typename SpanOf, typename Weight>
Taps weighed_taps(size_t input_size, size_t output_size, SpanOf span_of, Weight weight) {
  const auto inside = [&](size_t i) {
    const Span span = span_of(i);
    const int64_t end = input_size - 1, first = std::clamp<int64_t>(span.first, 0, end);
    return std::pair<size_t, size_t>(first, std::clamp(span.last, first, end));
  };
  Taps taps;
  for (size_t i = 0; i < output_size; ++i) {
    const auto [first, last] = inside(i);
    taps.count = std::max(taps.count, last - first + 1);
  }
  taps.weights.resize(output_size * taps.count);
  for (size_t i = 0; i < output_size; ++i) {
    const auto [first, last] = inside(i);
    taps.starts.push_back(std::min(first, input_size - taps.count));
    float* weights = &taps.weights[i * taps.count + first - taps.starts[i]];
    for (size_t k = first; k <= last; ++k) weights[k - first] = weight(i, k);
  }
  return taps;
}

// Makes each output's weights sum to one, also where the image's edge cuts its kernel.
Taps normalized(Taps taps) {
  for (auto first = taps.weights.begin(); first != taps.weights.end(); first += taps.count) {
    const float total = std::accumulate(first, first + taps.count, 0.f);
    if (total == 0) continue;
    for (size_t k = 0; k < taps.count; ++k) first[k] *= 1 / total;
  }
  return taps;
}

Taps area_taps(size_t input_size, size_t output_size) {
  const float scale = float(input_size) / float(output_size);
  return weighed_taps(
      input_size, output_size,
      [&](size_t i) { return Span{int64_t(i * scale), int64_t(std::ceil((i + 1) * scale)) - 1}; },
      [&](size_t i, size_t k) {
        const float end = (i + 1) * scale;
        if (k < i * scale && end < k + 1) return 1.f;
        const float covered_to = k + 1 == input_size ? end : std::min(k + 1.f, end);
        return (covered_to - std::max(float(k), i * scale)) / scale;
      });
}

// Without antialiasing, TensorFlow's bicubic method rounds each position to 1/1024 of a pixel.
Taps stepped_cubic_taps(size_t input_size, size_t output_size) {
  const float scale = float(input_size) / float(output_size);
  const auto position = [&](size_t i) { return (i + 0.5f) * scale - 0.5f; };
  return normalized(weighed_taps(
      input_size, output_size,
      [&](size_t i) {
        const int64_t pixel = std::floor(position(i));
        return Span{pixel - 1, pixel + 2};
      },
      [&](size_t i, float k) {
        const float pixel = std::floor(position(i));
        const float fraction = std::nearbyint((position(i) - pixel) * 1024) / 1024;
        return keys_cubic(std::abs(k - pixel - fraction));
      }));
}

}  // namespace

Taps taps_of(std::string_view method, bool antialias, size_t input_size, size_t output_size) {
  if (method == "area") return area_taps(input_size, output_size);
  if (method == "bicubic" && !antialias) return stepped_cubic_taps(input_size, output_size);
  const Kernel kernel = kernel_of(method);
  const float scale = 1.0 / (float(output_size) / float(input_size));
  const float widening = antialias ? std::max(scale, 1.f) : 1, reach = kernel.radius * widening;
  const auto centre = [&](size_t i) { return (i + 0.5f) * scale; };
  return normalized(weighed_taps(
      input_size, output_size,
      [&](size_t i) {
        return Span{int64_t(std::ceil(centre(i) - reach - 0.5f)),
                    int64_t(std::floor(centre(i) + reach - 0.5f))};
      },
      [&](size_t i, float k) {
        return kernel.weight(std::abs((k + 0.5f - centre(i)) * (1 / widening)));
      }));
}

}  // namespace feedline::image
