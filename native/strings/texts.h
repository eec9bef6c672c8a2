// Many strings end to end, which is how the string kernels take and give them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>
#include <vector>

#include "words.h"

namespace feedline::strings {

// Where each row of a ragged value starts, and where the last one ends.
using Splits = std::vector<int64_t>;

// It is only added to, and not at all once Python has it, so it can be read without the GIL.
class Texts {
 public:
  explicit Texts(size_t count = 0, size_t bytes = 0) {
    bounds_.reserve(count + 1);
    bounds_.push_back(0);
    grow(bytes);
  }

  size_t size() const { return bounds_.size() - 1; }
  const int64_t* bounds() const { return bounds_.data(); }
  std::string_view joined() const { return {data_.get(), used_}; }
  std::string_view operator[](size_t i) const {
    return {data_.get() + bounds_[i], static_cast<size_t>(bounds_[i + 1] - bounds_[i])};
  }

  // Adds to the string that `finish` will end.
  void write(std::string_view text) { copy(text.data(), text.size(), extend(text.size())); }
  char* extend(size_t size) {
    if (size > capacity_ - used_) grow(2 * capacity_ + size);
    used_ += size;
    return data_.get() + used_ - size;
  }
  void finish() { bounds_.push_back(used_); }
  void add(std::string_view text) { write(text), finish(); }

  // The strings from `start` to `stop`, with each byte passed through `change`.
  template <typename Change>
  Texts mapped(size_t start, size_t stop, Change change) const {
    const int64_t first = bounds_[start], bytes = bounds_[stop] - first;
    Texts out(stop - start, bytes);
    const char* from = data_.get() + first;
    std::transform(from, from + bytes, out.extend(bytes), change);
    out.bounds_.assign(bounds() + start, bounds() + stop + 1);
    for (int64_t& bound : out.bounds_) bound -= first;
    return out;
  }

 private:
  struct Free {
    void operator()(char* data) const { std::free(data); }
  };

  // Most strings are words, for which a call of memcpy costs more than the copy.
  static void copy(const char* from, size_t size, char* to) {
    if (size > 16) {
      std::memcpy(to, from, size);
    } else if (size >= 8) {
      store(to, load(from)), store(to + size - 8, load(from + size - 8));
    } else if (size >= 4) {
      store(to, load<uint32_t>(from)), store(to + size - 4, load<uint32_t>(from + size - 4));
    } else if (size) {
      to[0] = from[0], to[size / 2] = from[size / 2], to[size - 1] = from[size - 1];
    }
  }

  void grow(size_t capacity) {
    void* const larger = std::realloc(data_.get(), capacity + 1);
    if (!larger) throw std::bad_alloc();
    static_cast<void>(data_.release());
    data_.reset(static_cast<char*>(larger));
    capacity_ = capacity;
  }

  std::unique_ptr<char, Free> data_;
  size_t used_ = 0, capacity_ = 0;
  std::vector<int64_t> bounds_;
};

// A ragged value.
template <typename Values>
struct Rows {
  Values values;
  Splits splits{0};

  void end_row() { splits.push_back(values.size()); }
};

}  // namespace feedline::strings
