// The state in which NumPy starts a PCG64 generator for a 64-bit seed. NumPy keeps it the same in
// every release, but takes longer to compute it than most functions take to use the generator.
#pragma once

#include <cstdint>
#include <utility>

namespace feedline::shuffle {

using Wide = unsigned __int128;

// Each call multiplies by another constant.
struct Scrambler {
  uint32_t factor, growth;
  uint32_t operator()(uint32_t word) {
    word ^= factor;
    word *= factor *= growth;
    return word ^ word >> 16;
  }
};

inline std::pair<Wide, Wide> pcg_start(uint64_t seed) {
  Scrambler absorb{0x43b0d7e5, 0x931e8875}, squeeze{0x8b51f9dd, 0x58f38ded};
  uint32_t pool[4] = {absorb(seed), absorb(seed >> 32), absorb(0), absorb(0)};
  for (int from = 0; from < 4; ++from) {
    for (int to = 0; to < 4; ++to) {
      if (to == from) continue;
      const uint32_t blend = 0xca01f9dd * pool[to] - 0x4973f715 * absorb(pool[from]);
      pool[to] = blend ^ blend >> 16;
    }
  }
  Wide halves[2] = {};
  for (Wide& half : halves) {
    for (int word = 0; word < 4; ++word) half |= Wide{squeeze(pool[word])} << 32 * (word ^ 2);
  }
  const Wide multiplier = Wide{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645;
  const Wide increment = halves[1] << 1 | 1;
  return {(increment + halves[0]) * multiplier + increment, increment};
}

}  // namespace feedline::shuffle
