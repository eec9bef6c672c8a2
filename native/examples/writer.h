// Encodes the maps of Examples as protobuf does: key, then value, with numbers in one packed run.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "examples/feature.h"

namespace feedline::examples {

// A growing run of bytes.
class Output {
 public:
  Bytes bytes() const { return {data_.get(), size_}; }
  size_t size() const { return size_; }
  void clear() { size_ = 0; }

  // Returns the end, after which `size` bytes may be written and then kept with `end_at`.
  char* room(size_t size) {
    if (size > capacity_ - size_) grow(size);
    return data_.get() + size_;
  }
  void end_at(const char* end) { size_ = end - data_.get(); }

  void append(Bytes bytes);
  // Starts a delimited field of `size` bytes.
  void append_header(int number, size_t size);

 private:
  void grow(size_t extra);

  std::unique_ptr<char[]> data_;
  size_t size_ = 0, capacity_ = 0;
};

// The values of one key, in rows: one a record, or one a step.
struct Source {
  Bytes key;
  Kind kind = Kind::kNone;
  const char* numbers = nullptr;
  std::vector<Bytes> strings;
  size_t rows = 0;
  size_t width = 0;             // Values in each row, if there are no splits.
  std::vector<int64_t> splits;  // Ascending, from 0 to the number of values.
  Bytes kindless;               // If not empty, a non-zero byte marks a row with no kind.
};

class Writer {
 public:
  // Appends an entry of Features that holds one row.
  void write_feature(const Source& source, size_t row, Output& out);

  // Appends an entry of FeatureLists that holds every row.
  void write_feature_list(const Source& source, Output& out);

 private:
  size_t measure(const Source& source, size_t row);
  void write_measured(const Source& source, Output& out);

  // The row that was last measured.
  Kind kind_ = Kind::kNone;
  size_t begin_ = 0, end_ = 0, list_size_ = 0;
  Bytes run_;

  Output varints_, steps_;
};

}  // namespace feedline::examples
