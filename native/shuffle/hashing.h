// The source of all of a pipeline's randomness. Saved states and seeded orders depend on every
// bit of it, so none of this may change.
#pragma once

#include "words.h"

namespace feedline::shuffle {

inline uint64_t fold(uint64_t key, uint64_t value) { return mix(mix(key + kGoldenRatio) ^ value); }

// Scales a draw to [0, bound).
inline uint64_t below(uint64_t draw, uint64_t bound) {
  return static_cast<uint64_t>((static_cast<unsigned __int128>(draw) * bound) >> 64);
}

// A permutation of [0, size) in constant memory: a Feistel network over the next power of two,
// applied again until the result is in range.
class Permutation {
 public:
  Permutation(uint64_t key, uint64_t size) : size_(size) {
    int bits = kMinBits;
    while (bits < 64 && (uint64_t{1} << bits) < size) ++bits;
    low_bits_ = bits / 2;
    low_mask_ = (uint64_t{1} << low_bits_) - 1;
    high_mask_ = (uint64_t{1} << (bits - low_bits_)) - 1;
    for (int round = 0; round < kRounds; ++round) keys_[round] = fold(key, round);
  }

  uint64_t operator()(uint64_t index) const {
    do {
      uint64_t low = index & low_mask_, high = index >> low_bits_;
      for (int round = 0; round < kRounds; round += 2) {
        low ^= mix(keys_[round] ^ high) & low_mask_;
        high ^= mix(keys_[round + 1] ^ low) & high_mask_;
      }
      index = high << low_bits_ | low;
    } while (index >= size_);
    return index;
  }

 private:
  // Narrower networks reach too few of the orders of a small set, and unevenly.
  static constexpr int kMinBits = 8;
  static constexpr int kRounds = 8;

  uint64_t size_, low_mask_, high_mask_;
  int low_bits_;
  uint64_t keys_[kRounds];
};

}  // namespace feedline::shuffle
