#include <algorithm>
#include <cmath>

#include "cpu/vectors.h"
#include "image/resize.h"

namespace feedline::image {
namespace {

// The position in the image whose pixel shows at `at`. As in TensorFlow, wrapping counts its turns
// by the distance between the outermost pixels, which is one less than the size.
float brought_inside(float at, float size, Surround surround) {
  const float last = size - 1;
  if (!std::isfinite(at) || (at >= 0 && at <= last)) return at;
  if (!last) return 0;
  if (surround == Surround::kReflect) {
    at = std::fmod(at, 2 * size);
    at = at < -size ? at + 2 * size : at < 0 ? -at - 1 : at >= size ? 2 * size - at - 1 : at;
  } else if (surround == Surround::kWrap) {
    at -= size * (std::trunc(at / last) - (at < 0));
  }
  return std::clamp(at, 0.f, last);
}

}  // namespace

template <typename Sample>
void warp(const Picture<const Sample>& in, const float* t, bool nearest, Surround surround,
          const Sample* outside, const Picture<Sample>& out) {
  const size_t channels = in.channels;
  const auto pixel = [&](float y, float x) {
    const bool inside = y >= 0 && x >= 0 && y < double(in.height) && x < double(in.width);
    return inside ? in.row(int64_t(y)) + int64_t(x) * channels : outside;
  };
  cpu::vectorized([&] {
    for (int64_t row = 0; row < int64_t(out.height); ++row) {
      Sample* to = out.row(row);
      for (int64_t column = 0; column < int64_t(out.width); ++column, to += channels) {
        const float depth = t[6] * column + t[7] * row + 1;
        float x = (t[0] * column + t[1] * row + t[2]) / depth;
        float y = (t[3] * column + t[4] * row + t[5]) / depth;
        if (surround != Surround::kConstant) {
          x = brought_inside(x, in.width, surround), y = brought_inside(y, in.height, surround);
        }
        if (nearest || !(std::abs(x) < 0x1p24f && std::abs(y) < 0x1p24f)) {
          const Sample* from = pixel(std::round(y), std::round(x));
          for (size_t c = 0; c < channels; ++c) to[c] = from[c];
          continue;
        }
        const float top = std::floor(y), left = std::floor(x), bottom = top + 1, right = left + 1;
        const Sample *a = pixel(top, left), *b = pixel(top, right);
        const Sample *d = pixel(bottom, left), *e = pixel(bottom, right);
        for (size_t c = 0; c < channels; ++c) {
          const float upper = (right - x) * a[c] + (x - left) * b[c];
          const float lower = (right - x) * d[c] + (x - left) * e[c];
          to[c] = Sample((bottom - y) * upper + (y - top) * lower);
        }
      }
    }
  });
}

template void warp(const Picture<const uint8_t>&, const float*, bool, Surround, const uint8_t*,
                   const Picture<uint8_t>&);
template void warp(const Picture<const float>&, const float*, bool, Surround, const float*,
                   const Picture<float>&);

}  // namespace feedline::image
