// A counting Bloom filter that keeps all the counters of a key in one cache line.
#pragma once

#include <algorithm>

#include "tables/keys.h"

namespace feedline::tables {

constexpr size_t kBloomBlockBytes = 64;

// Counts every key and only then writes each one's estimate, so their order does not matter.
// `blocks` is from 1 to 2^32, and `changed` has a flag for each.
inline void bloom_count(const Keys& keys, uint8_t* counters, bool* changed, size_t blocks,
                        int64_t* estimates) {
  const KeyHash hasher(0);
  const auto for_each_counter = [&](size_t i, auto visit) {
    const uint64_t hash = keys.hash(i, hasher);
    const size_t block = ((hash >> 32) * blocks) >> 32;
    changed[block] = true;
    // One counter from each quarter of the block, so that none is visited twice.
    for (int quarter = 0; quarter < 4; ++quarter) {
      visit(counters[block * kBloomBlockBytes + 16 * quarter + ((hash >> (4 * quarter)) & 15)]);
    }
  };
  for (size_t i = 0; i < keys.size; ++i) {
    for_each_counter(i, [](uint8_t& counter) { counter += counter < UINT8_MAX; });
  }
  for (size_t i = 0; i < keys.size; ++i) {
    uint8_t least = UINT8_MAX;
    for_each_counter(i, [&](uint8_t counter) { least = std::min(least, counter); });
    estimates[i] = least;
  }
}

}  // namespace feedline::tables
