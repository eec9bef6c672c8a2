// The entry of a short key with a single number, which is what tabular records are made of.
#pragma once

#include <string>

#include "examples/feature.h"
#include "examples/varints.h"

namespace feedline::examples {

// With a key no longer than this, every size in such an entry takes one byte.
constexpr size_t kShortKey = 100;

// The tags and sizes before the key (of the entry and the key) and after it (of the Feature, its
// list and the packed run).
constexpr size_t kBeforeKey = 4, kAfterKey = 6;

// Writes what comes before the number, which takes `run_size` bytes.
inline void write_scalar_prefix(char* at, Bytes key, Kind kind, size_t run_size) {
  const uint32_t before = delimited_tag(1) | (2 + key.size() + kAfterKey + run_size) << 8 |
                          delimited_tag(1) << 16 | key.size() << 24;
  const uint64_t after = delimited_tag(2) | 4 << 8 | delimited_tag(static_cast<int>(kind)) << 16 |
                         uint64_t{2} << 24 | uint64_t{delimited_tag(1)} << 32;
  const uint64_t sized = after + run_size * 0x010001000100;
  std::memcpy(at, &before, kBeforeKey);
  std::memcpy(at + kBeforeKey, key.data(), key.size());
  std::memcpy(at + kBeforeKey + key.size(), &sized, kAfterKey);
}

// Recognises one key's entry by comparing words, with no need to walk its nested messages.
class ScalarEntry {
 public:
  static constexpr size_t kLeastSize = kBeforeKey + 1 + kAfterKey + 1;

  // Matches nothing.
  ScalarEntry() = default;

  // `key` must outlive this.
  ScalarEntry(Bytes key, Kind kind) {
    if (key.empty() || key.size() > kShortKey) return;
    char empty[kBeforeKey + kShortKey + kAfterKey], other[sizeof empty];
    write_scalar_prefix(empty, key, kind, 0);
    write_scalar_prefix(other, key, kind, 1);
    key_ = key.data();
    prefix_size_ = kBeforeKey + key.size() + kAfterKey;
    is_float_ = kind == Kind::kFloat;
    head_ = load_word(empty);
    head_mask_ = ~((load_word(other) - head_) * 0xff);
    tail_ = load_word(empty + prefix_size_ - 8);
  }

  // If the `size` bytes at `entry` match, stores their number as `numbers[index]`.
  // `size` must be what the entry's second byte states, plus two.
  __attribute__((always_inline)) bool decode(const char* entry, size_t size, char* numbers,
                                             size_t index) const {
    const size_t run_size = size - prefix_size_;
    if (run_size - 1 >= kMaxVarintBytes) return false;
    if (load_word(entry + prefix_size_ - 8) != tail_ + run_size * 0x0100010001000000 ||
        ((load_word(entry) ^ head_) & head_mask_)) {
      return false;
    }
    // The head covers the key's first four bytes, and the tail its last two.
    if (prefix_size_ > 16 && !has_key(entry + kBeforeKey)) return false;

    const uint64_t last = load_word(entry + size - 8);
    if (is_float_) {
      const uint32_t bits = last >> 32;
      if (run_size != 4) return false;
      std::memcpy(numbers + 4 * index, &bits, 4);
      return true;
    }
    uint64_t value;
    if (run_size <= 8) {
      const uint64_t word = last >> (64 - 8 * run_size);
      if ((word & kContinuationBits) != kContinuations[run_size]) return false;
      value = join_septets(word);
    } else {
      const uint64_t low = load_word(entry + prefix_size_), high = last >> 8 * (16 - run_size);
      if ((~low & kContinuationBits) || (high & 0x8080) != (run_size - 9) << 7) return false;
      value = join_septets(low) | (high & 0x7f) << 56 | high >> 8 << 63;
    }
    std::memcpy(numbers + 8 * index, &value, 8);
    return true;
  }

 private:
  static constexpr uint64_t kContinuations[] = {
      0, 0, 0x80, 0x8080, 0x808080, 0x80808080, 0x8080808080, 0x808080808080, 0x80808080808080};

  // For a key of seven bytes or more.
  bool has_key(const char* key) const {
    const size_t size = prefix_size_ - kBeforeKey - kAfterKey;
    if (size == 7) return key[4] == key_[4];
    for (size_t at = 4; at + 8 < size; at += 8) {
      if (load_word(key + at) != load_word(key_ + at)) return false;
    }
    return load_word(key + size - 8) == load_word(key_ + size - 8);
  }

  uint64_t head_ = 0, head_mask_ = 0, tail_ = 0;
  const char* key_ = nullptr;
  uint32_t prefix_size_ = UINT32_MAX;
  bool is_float_ = false;
};

}  // namespace feedline::examples
