// Recognises the entry of a short key with a single number by comparing it whole, with no need to
// walk its nested messages: given its key, kind and size, only the number's bits can vary.
#pragma once

#include <vector>

#include "examples/scalar_entry.h"
#include "examples/varints.h"

namespace feedline::examples {

// Some bytes of an entry, and which of their bits are fixed.
struct alignas(64) Pattern {
  static constexpr size_t kSize = 32, kWords = kSize / 8;

  uint64_t bits[kWords], fixed[kWords];
};

struct PortableBits {
  static bool fit(const Pattern& pattern, const char* at) {
    using Words = uint64_t __attribute__((vector_size(16)));
    Words found[2], bits[2], fixed[2];
    std::memcpy(found, at, sizeof found);
    std::memcpy(bits, pattern.bits, sizeof bits);
    std::memcpy(fixed, pattern.fixed, sizeof fixed);
    const Words differences = ((found[0] ^ bits[0]) & fixed[0]) | ((found[1] ^ bits[1]) & fixed[1]);
    return (differences[0] | differences[1]) == 0;
  }

  // The septets at the end of `word`, which are the bits that are not `fixed`.
  static uint64_t join(uint64_t word, uint64_t fixed) {
    return join_septets(word >> __builtin_ctzll(~fixed));
  }
};

class ScalarMatcher {
 public:
  static constexpr size_t kLeastSize = kBeforeKey + 1 + kAfterKey + 1;

  // Matches nothing.
  ScalarMatcher() = default;

  // Keeps its patterns in `storage`, which must outlive this and its copies.
  ScalarMatcher(Bytes key, Kind kind, std::vector<Pattern>& storage);

  // If the `size` bytes at `entry` match, stores their number as `numbers[index]`. `size` must be
  // what the entry's second byte states, plus two. Reads Pattern::kSize bytes up to their end.
  template <typename Bits>
  bool decode(const char* entry, size_t size, char* numbers, size_t index) const {
    const size_t extra_bytes = size - least_size_;
    if (extra_bytes >= sizes_) return false;
    const Pattern& last = patterns_[extra_bytes];
    const char* const end = entry + size;
    if (!Bits::fit(last, end - Pattern::kSize)) return false;
    if (__builtin_expect(size > Pattern::kSize, 0)) {
      const Pattern* next = patterns_ + sizes_;
      for (const char* at = entry; at + Pattern::kSize < end; at += Pattern::kSize) {
        if (!Bits::fit(*next++, at)) return false;
      }
    }
    if (sizes_ == 1) {
      std::memcpy(numbers + sizeof(float) * index, end - sizeof(float), sizeof(float));
      return true;
    }
    uint64_t value = Bits::join(load(end - 8), last.fixed[3]);
    if (__builtin_expect(extra_bytes >= 8, 0)) {
      value = value << 7 * (extra_bytes - 7) | Bits::join(load(end - 16), last.fixed[2]);
    }
    std::memcpy(numbers + sizeof value * index, &value, sizeof value);
    return true;
  }

 private:
  // The entry's end at each of its sizes, and then its key from the start.
  const Pattern* patterns_ = nullptr;
  size_t least_size_ = 0;
  size_t sizes_ = 0;  // A float has one.
};

// A column's matcher, and where its numbers go.
struct Scalar {
  ScalarMatcher matcher;
  char* numbers = nullptr;
  size_t slot = 0;
};

// Decodes the entries from `at` for as long as they match the scalars from `next`, which is moved
// past them, and returns where it stopped. The Pattern::kSize - kLeastSize bytes before `at` must
// be readable, and the scalars must end in one that matches nothing.
const char* decode_in_order(const char* at, const char* end, const Scalar*& next, size_t index);

}  // namespace feedline::examples
