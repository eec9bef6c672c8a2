#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

#include "cpu/vectors.h"
#include "image/png.h"
#include "words.h"

namespace feedline::image {
namespace {

enum Filter { kNone, kSub, kUp, kAverage, kPaeth };

// `Lanes` is one sample, or a vector of them wider than 8 bits.
template <Filter filter, typename Lanes>
Lanes predict(Lanes left, Lanes above, Lanes corner) {
  if constexpr (filter == kNone) return Lanes{};
  if constexpr (filter == kSub) return left;
  if constexpr (filter == kUp) return above;
  if constexpr (filter == kAverage) return (left + above) >> 1;
  // Paeth takes whichever of the three is nearest to left + above - corner. With the distances
  // written out, that comes to two comparisons with one bound.
  const Lanes low = left < above ? left : above, high = left < above ? above : left;
  const Lanes bound = (corner + corner + corner - above) - left;
  const Lanes unless_high = high > bound ? corner : low;
  return bound > low ? unless_high : high;
}

// A byte depends on the pixel to its left, so only the bytes of one pixel share a vector.
template <Filter filter>
void unfilter_pixels(const uint8_t* in, const uint8_t* above, size_t size, size_t step,
                     uint8_t* out) {
  using Bytes = uint8_t __attribute__((vector_size(8)));
  using Lanes = int16_t __attribute__((vector_size(16)));
  const auto load = [](const uint8_t* from) {
    return __builtin_convertvector(feedline::load<Bytes>(from), Lanes);
  };
  size_t i = 0;
  for (Lanes left{}, corner{}; i + sizeof(Bytes) <= size; i += step) {
    const Lanes up = load(above + i);
    left = (load(in + i) + predict<filter>(left, up, corner)) & 0xFF;
    corner = up;
    const Bytes bytes = __builtin_convertvector(left, Bytes);
    std::memcpy(out + i, &bytes, sizeof bytes);
  }
  for (; i < size; ++i) {
    const int left = i < step ? 0 : out[i - step], corner = i < step ? 0 : above[i - step];
    out[i] = in[i] + predict<filter, int>(left, above[i], corner);
  }
}

template <Filter filter>
void unfilter(const uint8_t* in, const uint8_t* above, size_t size, size_t step, uint8_t* out) {
  cpu::vectorized([&] { unfilter_pixels<filter>(in, above, size, step, out); });
}

// Filters a row, and returns the sum of its bytes' magnitudes: the usual guess at its entropy.
template <Filter filter>
size_t filter_pixels(const uint8_t* __restrict row, const uint8_t* __restrict above, size_t size,
                     size_t step, uint8_t* __restrict out) {
  for (size_t i = 0; i < step; ++i) out[i] = row[i] - predict<filter, int16_t>(0, above[i], 0);
  for (size_t i = step; i < size; ++i) {
    out[i] = row[i] - predict<filter, int16_t>(row[i - step], above[i], above[i - step]);
  }
  uint32_t cost = 0;  // It wraps only in a row of 32 MB, and then just picks a worse filter.
  for (size_t i = 0; i < size; ++i) cost += std::min<uint8_t>(out[i], -out[i]);
  return cost;
}

template <Filter filter>
size_t apply(const uint8_t* row, const uint8_t* above, size_t size, size_t step, uint8_t* out) {
  size_t cost;
  cpu::vectorized([&] { cost = filter_pixels<filter>(row, above, size, step, out); });
  return cost;
}

}  // namespace

void unfilter_row(int filter, const uint8_t* in, const uint8_t* above, size_t size,
                  size_t pixel_bytes, uint8_t* out) {
  switch (filter) {
    case kNone:
      std::memcpy(out, in, size);
      return;
    case kSub:
      return unfilter<kSub>(in, above, size, pixel_bytes, out);
    case kUp:
      for (size_t i = 0; i < size; ++i) out[i] = in[i] + above[i];
      return;
    case kAverage:
      return unfilter<kAverage>(in, above, size, pixel_bytes, out);
    case kPaeth:
      return unfilter<kPaeth>(in, above, size, pixel_bytes, out);
  }
  throw std::invalid_argument("a row has the unknown filter " + std::to_string(filter));
}

void filter_rows(const uint8_t* rows, size_t height, size_t row_bytes, size_t pixel_bytes,
                 uint8_t* out) {
  constexpr decltype(&apply<kNone>) kFilters[] = {apply<kNone>, apply<kSub>, apply<kUp>,
                                                  apply<kAverage>, apply<kPaeth>};
  const std::vector<uint8_t> zeros(row_bytes);
  std::vector<uint8_t> trial(row_bytes);
  for (size_t y = 0; y < height; ++y, rows += row_bytes, out += 1 + row_bytes) {
    const uint8_t* above = y ? rows - row_bytes : zeros.data();
    size_t lowest = SIZE_MAX;
    for (int filter = kNone; filter <= kPaeth; ++filter) {
      const size_t cost = kFilters[filter](rows, above, row_bytes, pixel_bytes, trial.data());
      if (cost >= lowest) continue;
      lowest = cost;
      out[0] = filter;
      std::copy(trial.begin(), trial.end(), out + 1);
    }
  }
}

}  // namespace feedline::image
