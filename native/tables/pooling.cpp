#include "tables/pooling.h"

#include <stdexcept>

#include "cpu/vectors.h"
#include "prefetch.h"

namespace feedline::tables {
namespace {

constexpr size_t kBagsInTask = 1024;
constexpr size_t kKeysAhead = 16;
constexpr size_t kBagsAhead = 6;

template <typename Value>
std::pair<size_t, size_t> keys_of(const Feature<Value>& feature, size_t bag) {
  if (!feature.splits) return {bag, bag + 1};
  const uint64_t start = feature.splits[bag], stop = feature.splits[bag + 1];
  if (start > stop || stop > feature.keys)
    throw std::invalid_argument("row splits are out of order");
  return {start, stop};
}

template <typename Value>
__attribute__((always_inline)) inline void prefetch_later_bag(const Feature<Value>& feature,
                                                              size_t bag, size_t dim) {
  if (bag + kBagsAhead >= feature.bags) return;
  const float* later = feature.values + (bag + kBagsAhead) * feature.stride;
  for (size_t j = 0; j < std::min<size_t>(dim, 128); j += 16) __builtin_prefetch(later + j);
}

inline void add(bool is_first, float factor, const float* row, size_t dim, float* __restrict sum) {
  if (is_first) {
    for (size_t j = 0; j < dim; ++j) sum[j] = factor * row[j];
  } else {
    for (size_t j = 0; j < dim; ++j) sum[j] += factor * row[j];
  }
}

struct Pooling {
  const Table* table;
  const Feature<float>* feature;
  const int64_t* rows;
  size_t first_bag;

  void run() const {
    const Segments& held = *table->rows;
    const size_t dim = table->dim();
    const bool is_narrow = table->precision != Precision::kFloat32;
    std::vector<float> wide(is_narrow ? dim : 0);
    for (size_t bag = first_bag; bag < std::min(first_bag + kBagsInTask, feature->bags); ++bag) {
      prefetch_later_bag(*feature, bag, dim);
      float* const sum = feature->values + bag * feature->stride;
      bool is_empty = true;
      for (auto [i, stop] = keys_of(*feature, bag); i < stop; ++i) {
        if (i + kKeysAhead < feature->keys) held.prefetch(rows[i + kKeysAhead]);
        if (rows[i] == -1) continue;
        const size_t row = held.checked(rows[i]);
        if (is_narrow) widen(table->precision, held.at(row), dim, wide.data());
        const float factor = feature->factors ? feature->factors[i] : 1;
        add(is_empty, factor, is_narrow ? wide.data() : held.floats(row), dim, sum);
        is_empty = false;
      }
      if (is_empty) std::fill_n(sum, dim, 0.0f);
    }
  }
};

// Finds where a key first stood among those that it was shown.
class FirstPlaces {
 public:
  FirstPlaces(const Keys& keys, size_t most) : keys_(keys) {
    if (most >= kNone || keys.size >= kNone) throw std::length_error("too many keys in one call");
    size_t capacity = 16;
    while (capacity < 2 * most) capacity *= 2;
    slots_.assign(capacity, kNone);
    firsts.reserve(most);
  }

  // The number of key i among the distinct keys. A new key gets the next.
  size_t number(size_t i) {
    const size_t mask = slots_.size() - 1;
    size_t at = keys_.hash(i, hasher_) & mask;
    for (; slots_[at] != kNone; at = (at + 1) & mask) {
      const size_t other = firsts[slots_[at]];
      if (keys_.are_strings ? keys_.string(other) == keys_.string(i)
                            : keys_.numbers[other] == keys_.numbers[i]) {
        return slots_[at];
      }
    }
    firsts.push_back(i);
    return slots_[at] = firsts.size() - 1;
  }

  std::vector<uint32_t> firsts;

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  const Keys keys_;
  const KeyHash hasher_{1};
  std::vector<uint32_t> slots_;
};

void sum_one(Sums& table) {
  const size_t dim = table.dim;
  size_t most = 0, filled = 0;
  for (const auto& feature : table.features) most += feature.keys;
  FirstPlaces places(table.keys, most);
  for (const auto& feature : table.features) {
    std::vector<uint32_t> numbers(feature.keys);
    for (size_t i = 0; i < feature.keys; ++i) numbers[i] = places.number(feature.first_key + i);
    for (size_t bag = 0; bag < feature.bags; ++bag) {
      prefetch_later_bag(feature, bag, dim);
      const float* const gradient = feature.values + bag * feature.stride;
      for (auto [i, stop] = keys_of(feature, bag); i < stop; ++i) {
        if (i + kKeysAhead < feature.keys) {
          const float* later = table.sums + numbers[i + kKeysAhead] * dim;
          prefetch_to_read(reinterpret_cast<const char*>(later), dim * sizeof(float));
        }
        const bool is_first = numbers[i] == filled;
        filled += is_first;
        add(is_first, feature.factors ? feature.factors[i] : 1, gradient, dim,
            table.sums + numbers[i] * dim);
      }
    }
  }
  if (filled != places.firsts.size()) throw std::invalid_argument("row splits leave out keys");
  std::copy(places.firsts.begin(), places.firsts.end(), table.firsts);
  double squares = 0;
  for (size_t at = 0; at < filled; ++at) squares += sum_of_squares(table.sums + at * dim, dim);
  table.count = filled;
  table.squares = squares;
}

}  // namespace

void look_up(const std::vector<Lookup>& lookups, const Threads& threads) {
  std::vector<std::vector<int64_t>> rows(lookups.size());
  threads.run(lookups.size(), [&](size_t t) {
    const auto& [table, keys, clock, features] = lookups[t];
    rows[t].resize(keys.size);
    if (!table->index) {
      std::copy_n(keys.numbers, keys.size, rows[t].data());
    } else if (clock) {
      table->insert(keys, rows[t].data());
      table->index->touch(rows[t].data(), keys.size, clock);
    } else {
      table->index->find(keys, rows[t].data());
    }
  });
  std::vector<Pooling> tasks;
  for (size_t t = 0; t < lookups.size(); ++t) {
    for (const auto& feature : lookups[t].features) {
      for (size_t bag = 0; bag < feature.bags; bag += kBagsInTask) {
        tasks.push_back({lookups[t].table, &feature, rows[t].data() + feature.first_key, bag});
      }
    }
  }
  threads.run(tasks.size(), [&](size_t task) { cpu::vectorized([&] { tasks[task].run(); }); });
}

void sum_by_key(std::vector<Sums>& tables, const Threads& threads) {
  threads.run(tables.size(), [&](size_t t) { cpu::vectorized([&] { sum_one(tables[t]); }); });
}

void number_keys(const Keys& keys, int64_t* numbers) {
  FirstPlaces places(keys, keys.size);
  for (size_t i = 0; i < keys.size; ++i) numbers[i] = places.number(i);
}

}  // namespace feedline::tables
