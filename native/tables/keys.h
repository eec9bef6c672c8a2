// A batch of keys, and the hash that stored tables depend on.
#pragma once

#include <string_view>

#include "words.h"

namespace feedline::tables {

// Seeds new rows and places keys in shards and Bloom filters, so no release may change it.
class KeyHash {
 public:
  explicit KeyHash(uint64_t seed) : start_(mix(seed + kGoldenRatio)) {}

  uint64_t operator()(int64_t key) const { return mix(start_ ^ static_cast<uint64_t>(key)); }

  uint64_t operator()(std::string_view key) const {
    uint64_t hash = mix(start_ ^ key.size());
    for (size_t at = 0; at < key.size(); at += 8) {
      const size_t rest = key.size() - at;
      hash = mix(hash ^ (rest >= 8 ? load(&key[at]) : load(&key[at], rest)));
    }
    return hash;
  }

 private:
  uint64_t start_;
};

// Either `size` integers, or `size` strings with `numbers` holding their size + 1 offsets.
struct Keys {
  const int64_t* numbers;
  const char* text;
  size_t size;
  bool are_strings;

  std::string_view string(size_t i) const {
    return {text + numbers[i], static_cast<size_t>(numbers[i + 1] - numbers[i])};
  }

  uint64_t hash(size_t i, KeyHash hasher) const {
    return are_strings ? hasher(string(i)) : hasher(numbers[i]);
  }
};

}  // namespace feedline::tables
