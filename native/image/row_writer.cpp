#include "image/row_writer.h"

#include "cpu/vectors.h"
#include "precision.h"

namespace feedline::image {

RowWriter::RowWriter(void* out, size_t row_size, SampleType type)
    : out_(static_cast<uint8_t*>(out)),
      size_(row_size),
      type_(type),
      stride_(row_size * sample_bytes(type)),
      scratch_(type == SampleType::kFloat32 ? 0 : row_size) {}

void RowWriter::normalize_by(const float* means, const float* deviations, size_t count) {
  means_.resize(size_), deviations_.resize(size_);
  for (size_t i = 0; i < size_; ++i) {
    means_[i] = i < count ? means[i] : means_[i - count];
    deviations_[i] = i < count ? deviations[i] : deviations_[i - count];
  }
}

void RowWriter::finish_row() {
  cpu::vectorized([&] {
    float* __restrict values = row();
    const float *means = means_.data(), *deviations = deviations_.data();
    for (size_t i = 0, size = means_.size(); i < size; ++i) {
      values[i] = (values[i] - means[i]) / deviations[i];
    }
    if (type_ == SampleType::kUint8) {
      uint8_t* const out = out_;
      for (size_t i = 0, size = size_; i < size; ++i) out[i] = truncated_byte(values[i] + 0.5f);
    } else if (type_ != SampleType::kFloat32) {
      const bool is_half = type_ == SampleType::kFloat16;
      narrow_to_nearest(is_half ? Precision::kFloat16 : Precision::kBfloat16, values, size_, out_);
    }
  });
  out_ += stride_;
}

template <typename Sample>
void RowWriter::copy(const Picture<const Sample>& in) {
  for (size_t y = 0; y < in.height; ++y) {
    cpu::vectorized([&] { std::copy_n(in.row(y), size_, row()); });
    finish_row();
  }
}

template void RowWriter::copy(const Picture<const uint8_t>&);
template void RowWriter::copy(const Picture<const float>&);

}  // namespace feedline::image
