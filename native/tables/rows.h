// Arithmetic on rows of floats: first values, sums and optimizer steps.
#pragma once

#include <array>
#include <vector>

#include "tables/segments.h"

namespace feedline::tables {

// Fills a row with values uniform in [-scale, scale) that depend on `hash` alone.
void fill_uniform(uint64_t hash, float scale, float* row, size_t dim);

// out[b] is the sum of weights[i] * values[i] over splits[b] <= i < splits[b + 1].
void pool(const float* values, const float* weights, size_t count, size_t dim,
          const int64_t* splits, size_t bags, float* out);

// Each comment lists the rule's slots, then its constants.
enum class Rule {
  kSgd,      // none; rate
  kAdagrad,  // accumulator; rate, epsilon
  kAdam,     // mean, variance; bias-corrected rate, 1 - beta 1, 1 - beta 2, epsilon
  kFtrl,     // accumulator, linear; rate, l1, 2 * l2 + beta / rate
};
using Constants = std::array<float, 4>;

// Sums the gradients of equal rows, in order, then takes one step on each row; skips -1.
// `variables` holds the weights and then the rule's slots.
void apply_gradients(Rule rule, const Constants& constants,
                     const std::vector<const Segments*>& variables, const int64_t* rows,
                     size_t count, const float* gradients, size_t dim);

// For each distinct key, writes its first place and the sum of its values. Returns their number.
// `firsts` and `sums` have room for `count`.
size_t sum_by_key(const int64_t* keys, size_t count, const float* values, size_t dim,
                  int64_t* firsts, float* sums);

}  // namespace feedline::tables
