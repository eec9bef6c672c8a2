// A table's rows: their first values and optimizer steps.
#pragma once

#include <array>
#include <vector>

#include "precision.h"
#include "tables/key_index.h"
#include "tables/segments.h"
#include "tables/threads.h"

namespace feedline::tables {

struct Table {
  KeyIndex* index;  // With none, keys are row numbers.
  const Segments* rows;
  Precision precision;
  std::vector<const Segments*> slots;
  std::vector<float> fills;  // The first value of each slot.
  uint64_t seed;
  float scale;

  size_t dim() const { return rows->row_bytes() / value_bytes(precision); }
  // Writes each key's row. A new one is uniform in [-scale, scale), by the seed and the key alone.
  void insert(const Keys& keys, int64_t* numbers) const;
};

// Each comment lists the rule's slots, then its constants.
enum class Rule {
  kSgd,             // none; rate
  kAdagrad,         // accumulator; rate, epsilon
  kAdam,            // mean, variance; bias-corrected rate, 1 - beta 1, 1 - beta 2, epsilon
  kFtrl,            // accumulator, linear; rate, l1, 2 * l2 + beta / rate
  kRowWiseAdagrad,  // accumulator, of one value; rate, epsilon
};
using Constants = std::array<float, 4>;

// One step on the rows of distinct keys. Keys with no row are skipped.
struct Update {
  const Table* table;
  Keys keys;
  const float* gradients;
  Rule rule;
  Constants constants;
  // A gradient is multiplied by `scale` and gains `l2` times its row, which then shrinks.
  float scale, l2, shrink;
  uint64_t number;  // With the key, it decides how 16-bit rows are rounded.
};

void apply(const std::vector<Update>& updates, const Threads& threads);

// In eight lanes, so that the bits are the same with and without vectors.
inline float sum_of_squares(const float* values, size_t dim) {
  float lanes[8] = {}, sum = 0;
  size_t j = 0;
  for (; j + 8 <= dim; j += 8) {
    for (size_t lane = 0; lane < 8; ++lane) lanes[lane] += values[j + lane] * values[j + lane];
  }
  for (; j < dim; ++j) sum += values[j] * values[j];
  return sum + (((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) +
                ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7])));
}

}  // namespace feedline::tables
