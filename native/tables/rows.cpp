#include "tables/rows.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "cpu/portable.h"
#include "tables/keys.h"

namespace feedline::tables {
namespace {

constexpr size_t kNone = SIZE_MAX;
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

// The places at which each distinct row occurs: first[g], then along `next` until kNone.
struct Groups {
  std::vector<size_t> first;
  std::vector<size_t> next;

  Groups(const int64_t* rows, size_t count, bool skip_absent) : next(count, kNone) {
    size_t capacity = 16;
    while (capacity < 2 * count) capacity *= 2;
    std::vector<size_t> latest(capacity, kNone);
    for (size_t i = 0; i < count; ++i) {
      if (skip_absent && rows[i] == -1) continue;
      size_t at = mix(rows[i]) & (capacity - 1);
      while (latest[at] != kNone && rows[latest[at]] != rows[i]) at = (at + 1) & (capacity - 1);
      if (latest[at] == kNone) {
        first.push_back(i);
      } else {
        next[latest[at]] = i;
      }
      latest[at] = i;
    }
  }

  void sum(size_t group, const float* values, size_t dim, float* out) const {
    std::copy_n(values + first[group] * dim, dim, out);
    for (size_t i = next[first[group]]; i != kNone; i = next[i]) {
      for (size_t j = 0; j < dim; ++j) out[j] += values[i * dim + j];
    }
  }
};

size_t slot_count(Rule rule) { return rule == Rule::kSgd ? 0 : rule == Rule::kAdagrad ? 1 : 2; }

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

}  // namespace

void fill_uniform(uint64_t hash, float scale, float* row, size_t dim) {
#ifdef __x86_64__
  static const bool has_avx512 =
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (has_avx512 && dim >= 16 && cpu::extensions_allowed())
    return fill_row_avx512(hash, scale, row, dim);
#endif
  fill_row(hash, scale, row, dim);
}

void pool(const float* values, const float* weights, size_t count, size_t dim,
          const int64_t* splits, size_t bags, float* out) {
  for (size_t bag = 0; bag < bags; ++bag, out += dim) {
    const uint64_t start = splits[bag], stop = splits[bag + 1];
    if (start > stop || stop > count) throw std::invalid_argument("row splits are out of order");
    std::fill_n(out, dim, 0.0f);
    for (size_t i = start; i < stop; ++i) {
      const float weight = weights[i];
      for (size_t j = 0; j < dim; ++j) out[j] += weight * values[i * dim + j];
    }
  }
}

size_t sum_by_key(const int64_t* keys, size_t count, const float* values, size_t dim,
                  int64_t* firsts, float* sums) {
  const Groups groups(keys, count, false);
  for (size_t group = 0; group < groups.first.size(); ++group) {
    firsts[group] = groups.first[group];
    groups.sum(group, values, dim, sums + group * dim);
  }
  return groups.first.size();
}

void apply_gradients(Rule rule, const Constants& constants,
                     const std::vector<const Segments*>& variables, const int64_t* rows,
                     size_t count, const float* gradients, size_t dim) {
  if (variables.size() != 1 + slot_count(rule)) throw std::invalid_argument("wrong slot count");
  const Groups groups(rows, count, true);
  for (const Segments* variable : variables) {
    if (variable->row_bytes() != dim * sizeof(float)) throw std::invalid_argument("wrong row size");
    for (const size_t i : groups.first) variable->checked(rows[i]);
  }
  std::vector<float> buffer(dim);
  float* sum = buffer.data();
  const Step step{constants, dim, sum};
  for (size_t group = 0; group < groups.first.size(); ++group) {
    if (group + kRowsAhead < groups.first.size()) {
      const int64_t coming = rows[groups.first[group + kRowsAhead]];
      for (const Segments* variable : variables) variable->prefetch(coming);
    }
    const size_t first = groups.first[group];
    groups.sum(group, gradients, dim, sum);
    const auto row = [&](size_t variable) { return variables[variable]->floats(rows[first]); };
    switch (rule) {
      case Rule::kSgd:
        step.sgd(row(0));
        break;
      case Rule::kAdagrad:
        step.adagrad(row(0), row(1));
        break;
      case Rule::kAdam:
        step.adam(row(0), row(1), row(2));
        break;
      case Rule::kFtrl:
        step.ftrl(row(0), row(1), row(2));
        break;
    }
  }
}

}  // namespace feedline::tables
