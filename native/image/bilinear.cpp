#include <algorithm>
#include <cmath>
#include <type_traits>

#include "image/resize.h"
#include "image/vectors.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline::image {
namespace {

template <typename Value, typename Fraction>
Value lerp(Value from, Value to, Fraction fraction) {
  return from + (to - from) * fraction;
}

// Stretches rows of the input to the width of the output.
template <typename Sample>
class RowStretcher {
 public:
  // Vectors read and write up to this many floats past the end of a row.
  static constexpr size_t kSlack = 8;

  RowStretcher(const Picture<const Sample>& in, const Positions& columns,
               [[maybe_unused]] bool portable)
      : channels_(in.channels), columns_(columns) {
#if defined(__x86_64__)
    if (std::is_same_v<Sample, uint8_t> && channels_ == 3 && !portable && has_avx2()) {
      plan_rgb(in.row_size());
    }
#endif
    first_sample_ = in.row_size();
    for (size_t x = rgb_offsets_.size(); x < columns.size(); ++x) {
      first_sample_ = std::min(first_sample_, columns.low[x] * channels_);
      end_sample_ = std::max(end_sample_, (columns.high[x] + 1) * channels_);
    }
    floats_.resize(in.row_size() + kSlack);
  }

  void operator()(const Sample* __restrict row, float* __restrict out) {
#if defined(__x86_64__)
    if constexpr (std::is_same_v<Sample, uint8_t>) {
      if (!rgb_offsets_.empty()) stretch_rgb(row, out);
    }
#endif
    float* __restrict floats = floats_.data();
    const size_t channels = channels_, end = end_sample_, width = columns_.size();
    for (size_t i = first_sample_; i < end; ++i) floats[i] = row[i];
    const size_t *low = columns_.low.data(), *high = columns_.high.data();
    const float* fraction = columns_.fraction.data();
    for (size_t x = rgb_offsets_.size(); x < width; ++x) {
      const float *left = floats + low[x] * channels, *right = floats + high[x] * channels;
      for (size_t c = 0; c < channels; c += 4) {
        store4(out + x * channels + c, lerp(load4(left + c), load4(right + c), fraction[x]));
      }
    }
  }

 private:
#if defined(__x86_64__)
  // Eight bytes hold a pixel and the one after it. The columns near the row's end have no eight.
  void plan_rgb(size_t row_size) {
    size_t count = 0;
    while (count < columns_.size() && columns_.low[count] * 3 + 8 <= row_size) ++count;
    for (size_t x = 0; x < count / 2 * 2; ++x) {
      rgb_offsets_.push_back(columns_.low[x] * 3);
      const bool between = columns_.high[x] != columns_.low[x];
      rgb_fractions_.insert(rgb_fractions_.end(), 4, between ? columns_.fraction[x] : 0.f);
    }
  }

  // Two output pixels a step, one in each half of the register.
  __attribute__((target("avx2"))) void stretch_rgb(const uint8_t* row, float* out) const {
    constexpr int kZeroExtend = int(0x80808000);
    const __m256i lefts =
        _mm256_or_si256(_mm256_set1_epi32(kZeroExtend), _mm256_setr_epi32(0, 1, 2, 2, 0, 1, 2, 2));
    const __m256i rights = _mm256_add_epi32(lefts, _mm256_set1_epi32(3));
    const __m256i packed = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7);
    const size_t *offset = rgb_offsets_.data(), *end = offset + rgb_offsets_.size();
    for (const float* fractions = rgb_fractions_.data(); offset != end;
         offset += 2, fractions += 8, out += 6) {
      long long first, second;
      std::memcpy(&first, row + offset[0], 8);
      std::memcpy(&second, row + offset[1], 8);
      const __m256i bytes =
          _mm256_blend_epi32(_mm256_set1_epi64x(first), _mm256_set1_epi64x(second), 0xF0);
      const __m256 left = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, lefts));
      const __m256 right = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, rights));
      const __m256 value = left + (right - left) * _mm256_loadu_ps(fractions);
      _mm256_storeu_ps(out, _mm256_permutevar8x32_ps(value, packed));
    }
  }
#endif

  const size_t channels_;
  const Positions& columns_;
  std::vector<size_t> rgb_offsets_;
  std::vector<float> rgb_fractions_;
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

Positions half_pixel_positions(size_t input_size, size_t output_size) {
  const float scale = float(input_size) / float(output_size);
  Positions positions;
  for (size_t i = 0; i < output_size; ++i) positions.add((i + 0.5f) * scale - 0.5f, input_size);
  return positions;
}

template <typename Sample>
void interpolate(const Picture<const Sample>& in, const Positions& rows, const Positions& columns,
                 const Picture<float>& out, bool portable) {
  RowStretcher<Sample> stretch(in, columns, portable);
  const size_t size = out.row_size();
  // A row and the one below it never share a slot, and each is stretched once.
  std::vector<float> slots(2 * (size + stretch.kSlack));
  size_t held[2] = {SIZE_MAX, SIZE_MAX};
  const auto stretched = [&](size_t y) {
    float* slot = slots.data() + y % 2 * (size + stretch.kSlack);
    if (held[y % 2] != y) stretch(in.row(y), slot);
    held[y % 2] = y;
    return slot;
  };
  const auto work = [&] {
    for (size_t y = 0; y < out.height; ++y) {
      const float *top = stretched(rows.low[y]), *bottom = stretched(rows.high[y]);
      const float fraction = rows.fraction[y];
      float* __restrict row = out.row(y);
      for (size_t i = 0; i < size; ++i) row[i] = lerp(top[i], bottom[i], fraction);
    }
  };
  vectorized(work, portable);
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
  interpolate(in, rows, columns, inside, false);
}

template void interpolate(const Picture<const uint8_t>&, const Positions&, const Positions&,
                          const Picture<float>&, bool);
template void interpolate(const Picture<const float>&, const Positions&, const Positions&,
                          const Picture<float>&, bool);
template void crop_and_resize(const Picture<const uint8_t>&, const float*, bool, float,
                              const Picture<float>&);
template void crop_and_resize(const Picture<const float>&, const float*, bool, float,
                              const Picture<float>&);

}  // namespace feedline::image
