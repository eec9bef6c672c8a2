#include <algorithm>
#include <cmath>
#include <type_traits>

#include "cpu/lanes.h"
#include "image/resize.h"

namespace feedline::image {
namespace {

using namespace cpu;

template <typename Value, typename Fraction>
Value lerp(Value from, Value to, Fraction fraction) {
  return from + (to - from) * fraction;
}

void blend_rows(const float* top, const float* bottom, float fraction, size_t size, float* out) {
  const auto blend = [=] {
#pragma GCC unroll 4
    for (size_t i = 0; i < size; ++i) out[i] = lerp(top[i], bottom[i], fraction);
  };
  has_fast_wide_floats() ? vectorized(blend) : blend();
}

#ifdef VECTOR_CODE
// Stretches RGB pixels from `x` on, in groups that make three vectors of `kBytes`, and returns
// where it stopped. The eight bytes at each offset hold a pixel and the one after it.
template <size_t kBytes>
VECTOR_CODE size_t stretch_rgb(const uint8_t* row, const size_t* offsets, const float* fractions,
                               size_t x, size_t count, float* out) {
  using namespace lanes;
  using lanes::load, lanes::store;
  using Longs = Vector<uint64_t, kBytes>;
  using Ints = Vector<int32_t, kBytes>;
  using Floats = Vector<float, kBytes>;
  using Bytes = Vector<uint8_t, kBytes>;
  // A part's four samples belong to two pixels, whose bytes it holds.
  static constexpr uint64_t kPixelOfLane[] = {0, 1, 1, 2, 2, 3, 4, 5, 5, 6, 6, 7};
  static constexpr int32_t kPlaces[] = {0, 1, 2, 8, 1, 2, 8, 9, 2, 8, 9, 10,
                                        0, 1, 2, 8, 1, 2, 8, 9, 2, 8, 9, 10};
  constexpr size_t kPixels = kBytes / 4, kLongs = kBytes / 8;
  for (; x + kPixels <= count; x += kPixels) {
    Longs pixels[kPixels];
    for (size_t i = 0; i < kPixels; ++i) pixels[i] = Longs{} + load<uint64_t>(row + offsets[x + i]);
#pragma GCC unroll 3
    for (size_t i = 0; i < 3; ++i) {
      const uint64_t* owners = kPixelOfLane + kLongs * i;
      Longs bytes = pixels[owners[0]];
      for (uint64_t pixel = owners[0] + 1; pixel <= owners[kLongs - 1]; ++pixel) {
        bytes = load<Longs>(owners) == pixel ? pixels[pixel] : bytes;
      }
      const Ints places = load<Ints>(kPlaces + kPixels * i) | int32_t(0x80808000);
      const auto left = __builtin_convertvector(Ints(pick(Bytes(bytes), Bytes(places))), Floats);
      const auto right =
          __builtin_convertvector(Ints(pick(Bytes(bytes), Bytes(places + 3))), Floats);
      const size_t at = 3 * x + kPixels * i;
      store(out + at, left + (right - left) * load<Floats>(fractions + at));
    }
  }
  return x;
}
#endif

// Stretches rows of the input to the width of the output.
template <typename Sample>
class RowStretcher {
 public:
  // Vectors read and write up to this many floats past the end of a row.
  static constexpr size_t kSlack = 4;

  RowStretcher(const Picture<const Sample>& in, const Positions& columns)
      : channels_(in.channels), columns_(columns) {
#ifdef VECTOR_CODE
    if (std::is_same_v<Sample, uint8_t> && channels_ == 3 && has_vectors()) plan_rgb(in.row_size());
#endif
    first_sample_ = in.row_size();
    for (size_t x = 0; x < columns.size(); ++x) {
      if (x - rgb_start_ < rgb_offsets_.size()) continue;
      first_sample_ = std::min(first_sample_, columns.low[x] * channels_);
      end_sample_ = std::max(end_sample_, (columns.high[x] + 1) * channels_);
    }
    floats_.resize(in.row_size() + kSlack);
  }

  // Goes from left to right, since a column may write into the next one.
  void operator()(const Sample* __restrict row, float* __restrict out) {
    float* __restrict floats = floats_.data();
    for (size_t i = first_sample_, end = end_sample_; i < end; ++i) floats[i] = row[i];
    stretch_floats(0, rgb_start_, out);
#ifdef VECTOR_CODE
    if constexpr (std::is_same_v<Sample, uint8_t>) {
      const size_t *offsets = rgb_offsets_.data(), count = rgb_offsets_.size();
      const float* fractions = rgb_fractions_.data();
      float* const to = out + 3 * rgb_start_;
      size_t x = 0;
      if (count && has_fast_wide_floats()) {
        x = stretch_rgb<lanes::kVectorBytes>(row, offsets, fractions, x, count, to);
      }
      if (x < count) stretch_rgb<16>(row, offsets, fractions, x, count, to);
    }
#endif
    stretch_floats(rgb_start_ + rgb_offsets_.size(), columns_.size(), out);
  }

 private:
  void stretch_floats(size_t x, size_t end, float* __restrict out) const {
    const float *floats = floats_.data(), *fraction = columns_.fraction.data();
    const size_t *low = columns_.low.data(), *high = columns_.high.data(), channels = channels_;
    for (; x < end; ++x) {
      const float *left = floats + low[x] * channels, *right = floats + high[x] * channels;
      for (size_t c = 0; c < channels; c += 4) {
        store<Float4>(out + x * channels + c,
                      lerp(load<Float4>(left + c), load<Float4>(right + c), fraction[x]));
      }
    }
  }

  // Takes columns in fours, but not those near the row's end, which have no eight bytes. Those
  // come first if the image is mirrored.
  void plan_rgb(size_t row_size) {
    const auto has_eight = [&](size_t x) { return columns_.low[x] * 3 + 8 <= row_size; };
    size_t start = 0, end = columns_.size();
    while (start < end && !has_eight(start)) ++start;
    while (start < end && !has_eight(end - 1)) --end;
    // What is left over from the fours joins its neighbours at the row's end.
    if (start) start += (end - start) % 4;
    rgb_start_ = start;
    rgb_offsets_.resize((end - start) / 4 * 4);
    rgb_fractions_.resize(3 * rgb_offsets_.size());
    for (size_t i = 0, x = start; i < rgb_offsets_.size(); ++i, ++x) {
      rgb_offsets_[i] = columns_.low[x] * 3;
      const bool between = columns_.high[x] != columns_.low[x];
      std::fill_n(&rgb_fractions_[3 * i], 3, between ? columns_.fraction[x] : 0.f);
    }
  }

  const size_t channels_;
  const Positions& columns_;
  size_t rgb_start_ = 0;
  std::vector<size_t> rgb_offsets_;
  std::vector<float> rgb_fractions_;  // One for each sample.
  // The other columns read this stretch of the row, as floats.
  size_t first_sample_ = 0, end_sample_ = 0;
  std::vector<float> floats_;
};

// The positions of a box's outputs that fall inside the image, and the first such output.
std::pair<Positions, size_t> box_positions(float from, float to, size_t input_size,
                                           size_t output_size, bool nearest) {
  const float last = input_size - 1;
  const float step = output_size > 1 ? (to - from) * last / (output_size - 1) : 0;
  Positions positions;
  size_t first = 0;
  for (size_t i = 0; i < output_size; ++i) {
    const float position = output_size > 1 ? from * last + i * step : 0.5 * (from + to) * last;
    if (!(position >= 0 && position <= last)) continue;
    if (!positions.size()) first = i;
    positions.add(nearest ? std::round(position) : position, input_size);
  }
  return {positions, first};
}

}  // namespace

void Positions::add(float position, size_t input_size) {
  const auto clamped = [&](float index) {
    return std::min(size_t(std::max(index, 0.f)), input_size - 1);
  };
  low.push_back(clamped(std::floor(position)));
  high.push_back(clamped(std::ceil(position)));
  fraction.push_back(position - std::floor(position));
}

Positions half_pixel_positions(size_t input_size, size_t output_size, bool is_reversed) {
  const float scale = float(input_size) / float(output_size);
  Positions positions;
  for (size_t i = 0; i < output_size; ++i) {
    positions.add(((is_reversed ? output_size - 1 - i : i) + 0.5f) * scale - 0.5f, input_size);
  }
  return positions;
}

template <typename Sample>
void interpolate(const Picture<const Sample>& in, const Positions& rows, const Positions& columns,
                 RowWriter& out) {
  RowStretcher<Sample> stretch(in, columns);
  const size_t size = columns.size() * in.channels;
  // A row and the one below it never share a slot, and each is stretched once.
  std::vector<float> slots(2 * (size + stretch.kSlack));
  size_t held[2] = {SIZE_MAX, SIZE_MAX};
  const auto stretched = [&](size_t y) {
    float* slot = slots.data() + y % 2 * (size + stretch.kSlack);
    if (held[y % 2] != y) stretch(in.row(y), slot);
    held[y % 2] = y;
    return slot;
  };
  for (size_t y = 0; y < rows.size(); ++y) {
    out.prefetch_row();
    const float *top = stretched(rows.low[y]), *bottom = stretched(rows.high[y]);
    blend_rows(top, bottom, rows.fraction[y], size, out.row());
    out.finish_row();
  }
}

template <typename Sample>
void crop_and_resize(const Picture<const Sample>& in, const float* box, bool nearest, float outside,
                     const Picture<float>& out) {
  const auto [rows, top] = box_positions(box[0], box[2], in.height, out.height, nearest);
  const auto [columns, left] = box_positions(box[1], box[3], in.width, out.width, nearest);
  if (rows.size() < out.height || columns.size() < out.width) {
    for (size_t y = 0; y < out.height; ++y) std::fill_n(out.row(y), out.row_size(), outside);
  }
  const Picture<float> inside{out.row(top) + left * out.channels, rows.size(), columns.size(),
                              out.channels, out.row_stride};
  if (!nearest) {
    RowWriter writer(inside);
    return interpolate(in, rows, columns, writer);
  }
  for (size_t y = 0; y < inside.height; ++y) {
    float* to = inside.row(y);
    for (const size_t x : columns.low) {
      to = std::copy_n(in.row(rows.low[y]) + x * in.channels, in.channels, to);
    }
  }
}

template void interpolate(const Picture<const uint8_t>&, const Positions&, const Positions&,
                          RowWriter&);
template void interpolate(const Picture<const float>&, const Positions&, const Positions&,
                          RowWriter&);
template void crop_and_resize(const Picture<const uint8_t>&, const float*, bool, float,
                              const Picture<float>&);
template void crop_and_resize(const Picture<const float>&, const float*, bool, float,
                              const Picture<float>&);

}  // namespace feedline::image
