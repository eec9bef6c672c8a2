// Values at any alignment, in the processor's byte order, and a mixer of their bits.
#pragma once

#include <cstdint>
#include <cstring>

namespace feedline {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernels assume little-endian words");

template <typename Word = uint64_t>
Word load(const void* from, size_t size = sizeof(Word)) {
  Word word{};
  std::memcpy(&word, from, size);
  return word;
}

template <typename Word>
void store(void* to, Word word) {
  std::memcpy(to, &word, sizeof word);
}

// The finalizer of SplitMix64, a bijection. Seeded orders and stored tables depend on every bit.
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
inline uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace feedline
