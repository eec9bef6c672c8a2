// Rows of one size, kept in equal blocks of memory that never move.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::tables {

class Segments {
 public:
  Segments(size_t segment_rows, size_t row_bytes);

  size_t size() const { return starts_.size() * segment_rows_; }
  size_t row_bytes() const { return row_bytes_; }
  size_t segment_bytes() const { return segment_rows_ * row_bytes_; }

  // Adds all of the blocks or none. The caller keeps them alive.
  void extend(const std::vector<uint8_t*>& starts);

  // `row` must be below size().
  uint8_t* at(size_t row) const {
    const size_t segment = shift_ >= 0 ? row >> shift_ : row / segment_rows_;
    return starts_[segment] + (row - segment * segment_rows_) * row_bytes_;
  }
  float* floats(size_t row) const { return reinterpret_cast<float*>(at(row)); }

  // Throws std::out_of_range unless `row` exists.
  size_t checked(int64_t row) const {
    if (static_cast<uint64_t>(row) >= size()) throw_out_of_range(row);
    return row;
  }

  // Starts loading a row, if it exists. Always inlined: GCC drops calls that only prefetch.
  __attribute__((always_inline)) void prefetch(int64_t row) const {
    if (static_cast<uint64_t>(row) < size()) prefetch_bytes(at(row));
  }

  void gather(const int64_t* rows, size_t count, uint8_t* out) const;
  // Writes nothing if any row is out of range. The last of equal rows wins.
  void scatter(const int64_t* rows, size_t count, const uint8_t* values) const;

 private:
  __attribute__((always_inline)) void prefetch_bytes(const uint8_t* row) const {
    for (size_t i = 0; i < row_bytes_ && i < 512; i += 64) __builtin_prefetch(row + i);
  }
  [[noreturn]] void throw_out_of_range(int64_t row) const;

  size_t segment_rows_;
  size_t row_bytes_;
  int shift_;  // log2(segment_rows_) where that is whole, else -1.
  std::vector<uint8_t*> starts_;
};

}  // namespace feedline::tables
