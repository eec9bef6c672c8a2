// The last step of a kernel: rows of floats are normalised and rounded on their way to the output.
#pragma once

#include <cstdint>
#include <vector>

#include "image/picture.h"

namespace feedline::image {

enum class SampleType { kFloat32, kFloat16, kBfloat16, kUint8 };

inline size_t sample_bytes(SampleType type) {
  return type == SampleType::kFloat32 ? 4 : type == SampleType::kUint8 ? 1 : 2;
}

// Takes rows one after another, of one image or of a contiguous batch.
class RowWriter {
 public:
  RowWriter(void* out, size_t row_size, SampleType type);
  explicit RowWriter(const Picture<float>& out)
      : RowWriter(out.data, out.row_size(), SampleType::kFloat32) {
    stride_ = out.row_stride * sizeof(float);
  }

  // Makes each sample (sample - mean) / deviation. The `count` of them repeat along a row.
  void normalize_by(const float* means, const float* deviations, size_t count);

  // Where the next row is to be put. For floats that is the output itself.
  float* row() { return scratch_.empty() ? reinterpret_cast<float*>(out_) : scratch_.data(); }
  void finish_row();

  // A new image is seldom in the cache, so its row is fetched while the inputs are read.
  void prefetch_row() const {
    for (size_t i = 0; i < size_ * sample_bytes(type_); i += 64) __builtin_prefetch(out_ + i, 1, 2);
  }

  template <typename Sample>
  void copy(const Picture<const Sample>& in);

 private:
  uint8_t* out_;
  const size_t size_;
  const SampleType type_;
  size_t stride_;  // In bytes.
  std::vector<float> scratch_, means_, deviations_;
};

}  // namespace feedline::image
