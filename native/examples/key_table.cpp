#include "examples/key_table.h"

#include <utility>

namespace feedline::examples {

KeyTable::KeyTable(std::vector<std::string> keys) : keys_(std::move(keys)) {
  int bits = 3;
  while (size_t{1} << bits < 8 * keys_.size()) ++bits;
  shift_ = 64 - bits;

  constexpr int kAttempts = 32;
  uint64_t best = 0;
  size_t fewest = SIZE_MAX;
  for (int attempt = 0; attempt < kAttempts && fewest > 0; ++attempt) {
    multiplier_ = (multiplier_ * 6364136223846793005 + 0x9e3779b97f4a7c15) | 1;
    if (const size_t collisions = fill(); collisions < fewest) {
      fewest = collisions;
      best = multiplier_;
    }
  }
  multiplier_ = best;
  fill();
}

// Places the keys and returns how many extra probes finding them all takes.
size_t KeyTable::fill() {
  // Probes run on past the last home instead of wrapping, and always meet an empty bucket.
  buckets_.assign((size_t{1} << (64 - shift_)) + keys_.size(), {});
  size_t collisions = 0;
  for (uint32_t number = 0; number < keys_.size(); ++number) {
    const std::string& key = keys_[number];
    size_t at = home(digest(key));
    for (; buckets_[at].number != kAbsent; ++at) ++collisions;
    buckets_[at] = {digest(key), static_cast<uint32_t>(key.size()), number};
  }
  return collisions;
}

}  // namespace feedline::examples
