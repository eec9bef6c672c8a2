#include "examples/writer.h"

#include <algorithm>
#include <utility>

#include "examples/varints.h"

namespace feedline::examples {
namespace {

size_t varint_size(uint64_t value) { return ((63 - __builtin_clzll(value | 1)) * 9 + 73) / 64; }

size_t field_size(size_t payload) { return 1 + varint_size(payload) + payload; }

// Needs room for ten bytes. Returns the end of the varint.
inline char* put_varint(char* at, uint64_t value) {
  const size_t size = varint_size(value);
  if (size <= 8) {
    const uint64_t word = split_septets(value) | kContinuationBits >> 8 >> (64 - 8 * size);
    std::memcpy(at, &word, 8);
  } else {
    const uint64_t word = split_septets(value << 8 >> 8) | kContinuationBits;
    std::memcpy(at, &word, 8);
    at[8] = static_cast<char>(value >> 56);  // The top bit doubles as the continuation bit.
    at[9] = 1;
  }
  return at + size;
}

void append_entry_start(Bytes key, size_t value_size, Output& out) {
  out.append_header(1, field_size(key.size()) + field_size(value_size));
  out.append_header(1, key.size());
  out.append(key);
  out.append_header(2, value_size);
}

}  // namespace

void Output::append(Bytes bytes) {
  if (bytes.empty()) return;
  std::memcpy(room(bytes.size()), bytes.data(), bytes.size());
  size_ += bytes.size();
}

void Output::append_header(int number, size_t size) {
  char* at = room(1 + kMaxVarintBytes);
  *at++ = delimited_tag(number);
  end_at(put_varint(at, size));
}

void Output::grow(size_t extra) {
  capacity_ = std::max({size_ + extra, 2 * capacity_, size_t{1000}});
  std::unique_ptr<char[]> larger(new char[capacity_]);
  if (size_) std::memcpy(larger.get(), data_.get(), size_);
  data_ = std::move(larger);
}

NumberEntries::NumberEntries(const Source& source) {
  if (source.width != 1 || !source.kindless.empty() || source.key.size() > kShortKey) return;
  numbers_ = source.numbers;
  prefix_size_ = kBeforeKey + source.key.size() + kAfterKey;
  is_float_ = source.kind == Kind::kFloat;
  write_scalar_prefix(prefix_, source.key, source.kind, is_float_ ? 4 : 0);
}

inline char* NumberEntries::write(size_t row, char* entry) const {
  // Copies of a fixed size need no call. What they write past the prefix is overwritten.
  constexpr size_t kHead = 32;
  const size_t prefix_size = prefix_size_;
  std::memcpy(entry, prefix_, kHead);
  if (prefix_size > kHead) std::memcpy(entry + kHead, prefix_ + kHead, kPrefixRoom - kHead);
  char* const run = entry + prefix_size;
  const char* const number = numbers_ + (is_float_ ? 4 : 8) * row;
  // A processor follows only a few columns at once by itself.
  __builtin_prefetch(reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(number) + 128));
  if (is_float_) {
    std::memcpy(run, number, 4);
    return run + 4;
  }
  const size_t size = put_varint(run, load(number)) - run;
  // The sizes of the entry, the Feature, its list and the packed run.
  entry[1] = prefix_size - 2 + size;
  run[-5] = size + 4;
  run[-3] = size + 2;
  run[-1] = size;
  return run + size;
}

void Writer::write_features(size_t row, Output& out) {
  // The end is kept in a register, and there is always room for all of the numbers.
  const size_t most = numbers_.size() * (NumberEntries::kPrefixRoom + kMaxVarintBytes);
  char* at = out.room(most);
  for (const NumberEntries& numbers : numbers_) {
    if (numbers) {
      at = numbers.write(row, at);
      continue;
    }
    const Source& source = features_[&numbers - numbers_.data()];
    out.end_at(at);
    append_entry_start(source.key, measure(source, row), out);
    write_measured(source, out);
    at = out.room(most);
  }
  out.end_at(at);
}

void Writer::write_feature_list(const Source& source, Output& out) {
  steps_.clear();
  for (size_t row = 0; row < source.rows; ++row) {
    steps_.append_header(1, measure(source, row));
    write_measured(source, steps_);
  }
  append_entry_start(source.key, steps_.size(), out);
  out.append(steps_.bytes());
}

// Returns the size of the row's Feature. Integers are read once and kept encoded, so that the
// size holds even if another thread changes the array.
size_t Writer::measure(const Source& source, size_t row) {
  kind_ = !source.kindless.empty() && source.kindless[row] ? Kind::kNone : source.kind;
  if (kind_ == Kind::kNone) return 0;
  begin_ = source.splits.empty() ? row * source.width : source.splits[row];
  end_ = source.splits.empty() ? begin_ + source.width : source.splits[row + 1];
  list_size_ = 0;
  if (kind_ == Kind::kBytes) {
    for (size_t i = begin_; i < end_; ++i) list_size_ += field_size(source.strings[i].size());
  } else if (begin_ < end_) {
    if (kind_ == Kind::kFloat) {
      run_ = {source.numbers + 4 * begin_, 4 * (end_ - begin_)};
    } else {
      varints_.clear();
      char* at = varints_.room(kMaxVarintBytes * (end_ - begin_));
      const char* const last = source.numbers + 8 * end_;
      for (const char* number = source.numbers + 8 * begin_; number != last; number += 8) {
        at = put_varint(at, load(number));
      }
      varints_.end_at(at);
      run_ = varints_.bytes();
    }
    list_size_ = field_size(run_.size());
  }
  return field_size(list_size_);
}

void Writer::write_measured(const Source& source, Output& out) {
  if (kind_ == Kind::kNone) return;
  out.append_header(static_cast<int>(kind_), list_size_);
  if (kind_ == Kind::kBytes) {
    for (size_t i = begin_; i < end_; ++i) {
      out.append_header(1, source.strings[i].size());
      out.append(source.strings[i]);
    }
  } else if (begin_ < end_) {
    out.append_header(1, run_.size());
    out.append(run_);
  }
}

}  // namespace feedline::examples
