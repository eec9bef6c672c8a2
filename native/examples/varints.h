// Packed runs of varints.
#pragma once

#include "examples/wire.h"

namespace feedline::examples {

constexpr uint64_t kContinuationBits = 0x8080808080808080;

// Joins the low seven bits of each of a word's bytes.
inline uint64_t join_septets(uint64_t word) {
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  return (word & 0x000000000fffffff) | (word >> 32) << 28;
}

// The inverse, for a value below 2^56.
inline uint64_t split_septets(uint64_t value) {
  value = (value & 0x000000000fffffff) | (value >> 28) << 32;
  value = (value & 0x00003fff00003fff) | (value & 0x0fffc0000fffc000) << 2;
  return (value & 0x007f007f007f007f) | (value & 0x3f803f803f803f80) << 1;
}

// Throws if the last varint is unfinished.
size_t count_varints(Bytes run);

// Writes `count_varints(run)` values and returns their end. Throws if one is too long.
int64_t* decode_varints(Bytes run, int64_t* out);

}  // namespace feedline::examples
