// A weight of zero is skipped, so that a NaN or an infinity spreads no further than its kernel.
#include <algorithm>
#include <type_traits>

#include "cpu/vectors.h"
#include "image/resize.h"

namespace feedline::image {
namespace {

using namespace cpu;

template <typename Sample>
void mix_rows(const Picture<const Sample>& in, size_t start, const float* weights, size_t count,
              float* __restrict out) {
  const size_t size = in.row_size();
  std::fill_n(out, size, 0.f);
  for (size_t k = 0; k < count; ++k) {
    if (weights[k] == 0) continue;
    const Sample* __restrict row = in.row(start + k);
    const float weight = weights[k];
    if (k + 1 < count && weights[k + 1] != 0) {
      const Sample* __restrict next = in.row(start + ++k);
      const float next_weight = weights[k];
      for (size_t i = 0; i < size; ++i) out[i] = out[i] + row[i] * weight + next[i] * next_weight;
    } else {
      for (size_t i = 0; i < size; ++i) out[i] += row[i] * weight;
    }
  }
}

// Takes several rows at once: they share each weight, and their sums do not wait for one another.
template <size_t kRows, bool kFinite>
void mix_columns(const float* in, size_t in_stride, size_t channels, const Taps& taps, float* out,
                 size_t out_stride) {
  const size_t count = taps.count;
  const float* weights = taps.weights.data();
  for (const size_t start : taps.starts) {
    for (size_t c = 0; c < channels; c += 4) {
      Float4 sums[kRows] = {};
      const float* pixel = in + start * channels + c;
      for (size_t k = 0; k < count; ++k, pixel += channels) {
        if (!kFinite && weights[k] == 0) continue;
        for (size_t r = 0; r < kRows; ++r)
          sums[r] += load<Float4>(pixel + r * in_stride) * weights[k];
      }
      for (size_t r = 0; r < kRows; ++r) store<Float4>(out + r * out_stride + c, sums[r]);
    }
    weights += count;
    out += channels;
  }
}

}  // namespace

template <typename Sample>
void convolve(const Picture<const Sample>& in, const Taps& rows, const Taps& columns,
              RowWriter& out) {
  constexpr size_t kRows = 4, kSlack = 4;
  const size_t height = rows.starts.size(), size = columns.starts.size() * in.channels;
  const size_t wide_stride = in.row_size() + kSlack, done_stride = size + kSlack;
  std::vector<float> wide(kRows * wide_stride), done(kRows * done_stride);
  const auto work = [&] {
    for (size_t top = 0; top < height; top += kRows) {
      const size_t count = std::min(kRows, height - top);
      for (size_t r = 0, y = top; r < count; ++r, ++y) {
        mix_rows(in, rows.starts[y], &rows.weights[y * rows.count], rows.count,
                 &wide[r * wide_stride]);
      }
      mix_columns<kRows, std::is_integral_v<Sample>>(wide.data(), wide_stride, in.channels, columns,
                                                     done.data(), done_stride);
      for (size_t r = 0; r < count; ++r) {
        std::copy_n(&done[r * done_stride], size, out.row());
        out.finish_row();
      }
    }
  };
  vectorized(work);
}

template void convolve(const Picture<const uint8_t>&, const Taps&, const Taps&, RowWriter&);
template void convolve(const Picture<const float>&, const Taps&, const Taps&, RowWriter&);

}  // namespace feedline::image
