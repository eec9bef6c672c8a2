// Bags of keys, pooled into rows, and the gradients of those rows summed by key.
#pragma once

#include "tables/rows.h"

namespace feedline::tables {

// Bags of a run of keys, and the columns of a matrix that has a row for each bag.
template <typename Value>
struct Feature {
  size_t first_key, keys, bags;
  const int64_t* splits;  // With none, each key is a bag.
  const float* factors;   // One for each key, or none.
  Value* values;
  size_t stride;
};

struct Lookup {
  const Table* table;
  Keys keys;
  int64_t clock;  // Unless it is 0, keys are added and counted.
  std::vector<Feature<float>> features;
};

// Writes the weighted sum of each bag's rows. Keys with no row add nothing.
void look_up(const std::vector<Lookup>& lookups, const Threads& threads);

struct Sums {
  Keys keys;
  size_t dim;
  std::vector<Feature<const float>> features;
  // For each distinct key, its first place and its sum. Both have room for all of the features'.
  int64_t* firsts;
  float* sums;
  size_t count = 0;
  double squares = 0;
};

// Adds in the order of the features and their keys.
void sum_by_key(std::vector<Sums>& tables, const Threads& threads);

// Numbers the distinct keys in order of their first use.
void number_keys(const Keys& keys, int64_t* numbers);

}  // namespace feedline::tables
