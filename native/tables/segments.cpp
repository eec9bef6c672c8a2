#include "tables/segments.h"

#include <cstring>
#include <stdexcept>
#include <string>

namespace feedline::tables {
namespace {

constexpr size_t kRowsAhead = 24;

}  // namespace

Segments::Segments(size_t segment_rows, size_t row_bytes)
    : segment_rows_(segment_rows), row_bytes_(row_bytes) {
  if (segment_rows == 0 || row_bytes == 0 || segment_rows > SIZE_MAX / row_bytes) {
    throw std::invalid_argument("a segment cannot have this size");
  }
  shift_ = (segment_rows & (segment_rows - 1)) == 0 ? __builtin_ctzll(segment_rows) : -1;
}

void Segments::extend(const std::vector<uint8_t*>& starts) {
  starts_.insert(starts_.end(), starts.begin(), starts.end());
}

void Segments::throw_out_of_range(int64_t row) const {
  throw std::out_of_range("row " + std::to_string(row) + " is out of range for a variable of " +
                          std::to_string(size()) + " rows");
}

void Segments::gather(const int64_t* rows, size_t count, uint8_t* out) const {
  for (size_t i = 0; i < count; ++i, out += row_bytes_) {
    if (i + kRowsAhead < count) {
      prefetch(rows[i + kRowsAhead]);
      prefetch_bytes(out + kRowsAhead * row_bytes_);
    }
    std::memcpy(out, at(checked(rows[i])), row_bytes_);
  }
}

void Segments::scatter(const int64_t* rows, size_t count, const uint8_t* values) const {
  for (size_t i = 0; i < count; ++i) checked(rows[i]);
  for (size_t i = 0; i < count; ++i, values += row_bytes_) {
    if (i + kRowsAhead < count) prefetch(rows[i + kRowsAhead]);
    std::memmove(at(checked(rows[i])), values, row_bytes_);
  }
}

}  // namespace feedline::tables
