// Finds a record's key among the wanted ones.
#pragma once

#include <string>
#include <vector>

#include "examples/wire.h"

namespace feedline::examples {

// A hash table sparse enough that a lookup nearly always takes one probe.
class KeyTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // Numbers the keys, which must be distinct, in order.
  explicit KeyTable(std::vector<std::string> keys = {});

  size_t size() const { return keys_.size(); }

  uint32_t find(Bytes key) const { return find(key, digest(key)); }

  // The same for a key that is not empty and whose first eight bytes may be read.
  uint32_t find_padded(Bytes key) const {
    if (key.size() > 8) return find(key, long_digest(key));
    return find(key, load(key.data()) << (64 - 8 * key.size()));
  }

 private:
  struct Bucket {
    uint64_t digest = 0;
    uint32_t size = 0;
    uint32_t number = kAbsent;
  };

  // Together with its size, the digest of a key of up to eight bytes is the key itself.
  static uint64_t digest(Bytes key) {
    if (key.size() > 8) return long_digest(key);
    uint64_t word = 0;
    for (const char byte : key) word = word >> 8 | uint64_t{static_cast<uint8_t>(byte)} << 56;
    return word;
  }

  static uint64_t long_digest(Bytes key) {
    uint64_t mixed = 0;
    for (size_t at = 0; at + 8 < key.size(); at += 8) {
      mixed = (mixed ^ load(key.data() + at)) * 0x9e3779b97f4a7c15;
      mixed ^= mixed >> 32;
    }
    return mixed ^ load(key.data() + key.size() - 8);
  }

  // Compares the words that `long_digest` mixes. Equal digests then leave the last word equal too.
  static bool has_same_start(const char* known, Bytes key) {
    for (size_t at = 0; at + 8 < key.size(); at += 8) {
      if (load(known + at) != load(key.data() + at)) return false;
    }
    return true;
  }

  size_t home(uint64_t digest) const { return (digest ^ digest >> 32) * multiplier_ >> shift_; }

  uint32_t find(Bytes key, uint64_t digest) const {
    for (const Bucket* bucket = &buckets_[home(digest)];; ++bucket) {
      if (bucket->digest == digest && bucket->size == key.size() &&
          (key.size() <= 8 || has_same_start(keys_[bucket->number].data(), key))) {
        return bucket->number;
      }
      if (bucket->number == kAbsent) return kAbsent;
    }
  }

  size_t fill();

  std::vector<std::string> keys_;
  std::vector<Bucket> buckets_;
  uint64_t multiplier_ = 0;
  int shift_ = 0;
};

}  // namespace feedline::examples
