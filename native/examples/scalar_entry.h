// The entry of a short key with a single number, which is what tabular records are made of.
#pragma once

#include <string>

#include "examples/feature.h"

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

}  // namespace feedline::examples
