#include "tables/rows.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "cpu/vectors.h"

namespace feedline::tables {
namespace {

constexpr size_t kKeysInTask = 1024;
constexpr size_t kRowsAhead = 6;

// One row's step. The compiler makes vectors of these loops.
struct Step {
  Constants constants;
  size_t dim;
  const float* gradient;

  void sgd(float* __restrict weight) const {
    const float rate = constants[0];
    for (size_t j = 0; j < dim; ++j) weight[j] -= rate * gradient[j];
  }

  void adagrad(float* __restrict weight, float* __restrict accumulator) const {
    const float rate = constants[0], epsilon = constants[1];
    for (size_t j = 0; j < dim; ++j) {
      accumulator[j] += gradient[j] * gradient[j];
      weight[j] -= rate * (gradient[j] / (std::sqrt(accumulator[j]) + epsilon));
    }
  }

  void row_wise_adagrad(float* __restrict weight, float* accumulator) const {
    *accumulator += sum_of_squares(gradient, dim) / static_cast<float>(dim);
    const float rate = constants[0] / (std::sqrt(*accumulator) + constants[1]);
    for (size_t j = 0; j < dim; ++j) weight[j] -= rate * gradient[j];
  }

  void adam(float* __restrict weight, float* __restrict mean, float* __restrict variance) const {
    const auto [rate, mean_share, variance_share, epsilon] = constants;
    for (size_t j = 0; j < dim; ++j) {
      mean[j] += (gradient[j] - mean[j]) * mean_share;
      variance[j] += (gradient[j] * gradient[j] - variance[j]) * variance_share;
      weight[j] -= rate * (mean[j] / (std::sqrt(variance[j]) + epsilon));
    }
  }

  void ftrl(float* __restrict weight, float* __restrict accumulator,
            float* __restrict linear) const {
    const float rate = constants[0], l1 = constants[1], ridge = constants[2];
    for (size_t j = 0; j < dim; ++j) {
      const float old_root = std::sqrt(accumulator[j]);
      const float root = std::sqrt(accumulator[j] += gradient[j] * gradient[j]);
      linear[j] += gradient[j] - (root - old_root) / rate * weight[j];
      const float clipped = std::min(std::max(linear[j], -l1), l1);
      weight[j] = (clipped - linear[j]) / (root / rate + ridge);
    }
  }
};

void check_slots(const Update& update) {
  const Table& table = *update.table;
  const bool is_row_wise = update.rule == Rule::kRowWiseAdagrad;
  const bool has_one = is_row_wise || update.rule == Rule::kAdagrad;
  if (table.slots.size() != (update.rule == Rule::kSgd ? 0 : has_one ? 1 : 2)) {
    throw std::invalid_argument("wrong slot count");
  }
  for (const Segments* slot : table.slots) {
    if (slot->row_bytes() != (is_row_wise ? 1 : table.dim()) * sizeof(float)) {
      throw std::invalid_argument("wrong row size");
    }
  }
}

void apply_from(const Update& update, size_t first) {
  const Table& table = *update.table;
  const size_t dim = table.dim();
  Keys keys = update.keys;
  keys.numbers += first;
  keys.size = std::min(kKeysInTask, keys.size - first);
  int64_t rows[kKeysInTask];
  table.index->find(keys, rows);
  const bool is_narrow = table.precision != Precision::kFloat32;
  const float scale = update.scale, l2 = update.l2, shrink = update.shrink;
  const KeyHash chance(mix(table.seed) + update.number);
  std::vector<float> wide(dim), changed(dim);
  for (size_t i = 0; i < keys.size; ++i) {
    if (i + kRowsAhead < keys.size) {
      table.rows->prefetch(rows[i + kRowsAhead]);
      for (const Segments* slot : table.slots) slot->prefetch(rows[i + kRowsAhead]);
    }
    if (rows[i] < 0) continue;
    table.index->live_entry(rows[i]).changed = 1;
    const size_t row = table.rows->checked(rows[i]);
    float* const weight = is_narrow ? wide.data() : table.rows->floats(row);
    if (is_narrow) widen(table.precision, table.rows->at(row), dim, weight);
    Step step{update.constants, dim, update.gradients + (first + i) * dim};
    if (scale != 1 || l2 != 0) {
      for (size_t j = 0; j < dim; ++j) changed[j] = scale * step.gradient[j];
      for (size_t j = 0; l2 != 0 && j < dim; ++j) changed[j] += l2 * weight[j];
      step.gradient = changed.data();
    }
    for (size_t j = 0; shrink != 1 && j < dim; ++j) weight[j] *= shrink;
    const auto slot = [&](size_t s) {
      return table.slots[s]->floats(table.slots[s]->checked(row));
    };
    switch (update.rule) {
      case Rule::kSgd:
        step.sgd(weight);
        break;
      case Rule::kAdagrad:
        step.adagrad(weight, slot(0));
        break;
      case Rule::kAdam:
        step.adam(weight, slot(0), slot(1));
        break;
      case Rule::kFtrl:
        step.ftrl(weight, slot(0), slot(1));
        break;
      case Rule::kRowWiseAdagrad:
        step.row_wise_adagrad(weight, slot(0));
        break;
    }
    if (is_narrow) {
      narrow_by_chance(table.precision, weight, dim, table.rows->at(row), keys.hash(i, chance));
    }
  }
}

__attribute__((always_inline)) inline void fill_row(uint64_t hash, float scale, float* row,
                                                    size_t dim) {
  const auto value = [scale](uint64_t bits) {
    return static_cast<float>(static_cast<int32_t>(bits & 0xffffff) - 0x800000) * 0x1p-23f * scale;
  };
  for (size_t pair = 0; pair < dim / 2; ++pair) {
    const uint64_t bits = mix(hash += kGoldenRatio);
    row[2 * pair] = value(bits >> 40);
    row[2 * pair + 1] = value(bits >> 8);
  }
  if (dim % 2) row[dim - 1] = value(mix(hash + kGoldenRatio) >> 40);
}

#ifdef __x86_64__
// The same loop, where 64-bit multiplication has a vector instruction.
__attribute__((target("avx512dq,avx512vl"))) void fill_row_avx512(uint64_t hash, float scale,
                                                                  float* row, size_t dim) {
  fill_row(hash, scale, row, dim);
}
#endif

void fill_uniform(uint64_t hash, float scale, float* row, size_t dim) {
#ifdef __x86_64__
  static const bool has_avx512 =
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (has_avx512 && dim >= 16 && cpu::extensions_allowed())
    return fill_row_avx512(hash, scale, row, dim);
#endif
  fill_row(hash, scale, row, dim);
}

}  // namespace

void Table::insert(const Keys& keys, int64_t* numbers) const {
  const size_t needed = std::max(index->extent(), index->size() + keys.size);
  const auto is_short = [needed](const Segments* variable) { return variable->size() < needed; };
  if (is_short(rows) || std::any_of(slots.begin(), slots.end(), is_short)) {
    throw std::invalid_argument("a variable has no room for these keys");
  }
  const KeyHash hasher(seed);
  const size_t width = dim();
  std::vector<float> wide(precision == Precision::kFloat32 ? 0 : width);
  index->insert(keys, numbers, [&](size_t i, size_t row) {
    rows->prefetch(row + 8);  // New rows mostly come in order.
    float* const fresh = wide.empty() ? rows->floats(row) : wide.data();
    if (scale != 0) {
      fill_uniform(keys.hash(i, hasher), scale, fresh, width);
    } else {
      std::fill_n(fresh, width, 0.0f);
    }
    if (!wide.empty()) narrow_to_nearest(precision, fresh, width, rows->at(row));
    for (size_t s = 0; s < slots.size(); ++s) {
      slots[s]->prefetch(row + 8);
      std::fill_n(slots[s]->floats(row), slots[s]->row_bytes() / sizeof(float), fills[s]);
    }
  });
}

void apply(const std::vector<Update>& updates, const Threads& threads) {
  std::vector<std::pair<const Update*, size_t>> tasks;
  for (const Update& update : updates) {
    check_slots(update);
    for (size_t i = 0; i < update.keys.size; i += kKeysInTask) tasks.emplace_back(&update, i);
  }
  threads.run(tasks.size(), [&](size_t task) {
    cpu::vectorized([&] { apply_from(*tasks[task].first, tasks[task].second); });
  });
}

}  // namespace feedline::tables
