// Encodes the maps of Examples as protobuf does: key, then value, with numbers in one packed run.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "examples/feature.h"
#include "examples/scalar_entry.h"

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

// Writes the entries of a source with a short key and one number a row, from a prefix made once.
class NumberEntries {
 public:
  static constexpr size_t kPrefixRoom = kBeforeKey + kShortKey + kAfterKey;

  explicit NumberEntries(const Source& source);

  // False for any other source.
  explicit operator bool() const { return numbers_; }

  // Needs room for kPrefixRoom and a varint. Returns the end of the entry.
  char* write(size_t row, char* entry) const;

 private:
  const char* numbers_ = nullptr;
  uint8_t prefix_size_ = 0;
  bool is_float_ = false;
  char prefix_[kPrefixRoom] = {};
};

class Writer {
 public:
  // `features` must outlive this.
  explicit Writer(const std::vector<Source>& features)
      : features_(features), numbers_(features.begin(), features.end()) {}

  // Appends the entries of Features that hold one row.
  void write_features(size_t row, Output& out);

  // Appends an entry of FeatureLists that holds every row.
  void write_feature_list(const Source& source, Output& out);

 private:
  size_t measure(const Source& source, size_t row);
  void write_measured(const Source& source, Output& out);

  const std::vector<Source>& features_;
  const std::vector<NumberEntries> numbers_;

  // The row that was last measured.
  Kind kind_ = Kind::kNone;
  size_t begin_ = 0, end_ = 0, list_size_ = 0;
  Bytes run_;

  Output varints_, steps_;
};

}  // namespace feedline::examples
