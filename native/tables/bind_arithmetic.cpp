#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <set>

#include "tables/bind.h"
#include "tables/pooling.h"

namespace feedline::tables {
namespace {

// A table's variables grow only under the table's own lock, so they need no other.
struct HeldTable {
  HeldTable(nb::object index, nb::object rows, Precision precision, std::vector<nb::object> slots,
            std::vector<float> fills, uint64_t seed, float scale)
      : table{nb::cast<KeyIndex*>(index), &segments_of(rows), precision, {}, fills, seed, scale},
        owners(slots) {
    require(fills.size() == slots.size(), "slots and fills differ in number");
    require(table.rows->row_bytes() % value_bytes(precision) == 0, "wrong row size");
    for (const nb::object& slot : slots) table.slots.push_back(&segments_of(slot));
    owners.insert(owners.end(), {index, rows});
  }

  static const Segments& segments_of(const nb::object& variable) {
    return nb::cast<SharedSegments&>(variable).segments;
  }

  Table table;
  std::vector<nb::object> owners;
};

// The first key and the number of keys, row splits, factors, a matrix and its first column.
template <typename Value>
using FeatureArguments = std::tuple<size_t, size_t, std::optional<Int64s>,
                                    std::optional<Array<const float>>, Array<Value, 2>, size_t>;
template <typename Value>
using Features = std::vector<FeatureArguments<Value>>;
using ThreadArguments = std::pair<size_t, std::vector<unsigned>>;

template <typename Value>
std::vector<Feature<Value>> checked(const Features<Value>& given, const Keys& keys, size_t dim) {
  std::vector<Feature<Value>> features;
  for (const auto& [first, count, splits, factors, values, column] : given) {
    const size_t bags = values.shape(0), width = values.shape(1);
    require(first <= keys.size && count <= keys.size - first, "a feature lies outside the keys");
    require(splits ? splits->size() == bags + 1 : count == bags, "bags and rows differ in number");
    require(!factors || factors->size() == count, "keys and factors differ in number");
    require(column <= width && dim <= width - column, "a feature lies outside its matrix");
    features.push_back({first, count, bags, splits ? splits->data() : nullptr,
                        factors ? factors->data() : nullptr,
                        bags ? values.data() + column : nullptr, width});
  }
  return features;
}

const Keys& keys_in(const PackedKeys* packed) {
  require(packed != nullptr, "keys are missing");
  return packed->keys;
}

// Tables are worked on side by side, so none may come twice.
const Table& once(const HeldTable* held, std::set<const Segments*>& seen) {
  require(held && seen.insert(held->table.rows).second, "a table is missing or repeated");
  return held->table;
}

void look_up_all(
    const std::vector<std::tuple<HeldTable*, PackedKeys*, int64_t, Features<float>>>& given,
    const ThreadArguments& threads) {
  std::vector<Lookup> lookups;
  std::set<const Segments*> seen;
  size_t count = 0;
  for (const auto& [held, packed, clock, features] : given) {
    const Table& table = once(held, seen);
    const Keys& keys = keys_in(packed);
    require(table.index || !keys.are_strings, "wrong kind of key");
    lookups.push_back({&table, keys, clock, checked(features, keys, table.dim())});
    count += keys.size * std::max<size_t>(1, table.dim() / 64);
  }
  const Unlocked unlocked(count);
  look_up(lookups, {threads.first, threads.second});
}

std::vector<std::pair<size_t, double>> sum_all(
    const std::vector<
        std::tuple<PackedKeys*, Features<const float>, Array<int64_t>, Array<float, 2>>>& given,
    const ThreadArguments& threads) {
  std::vector<Sums> tables;
  size_t count = 0, bytes = 0;
  for (const auto& [packed, features, firsts, sums] : given) {
    const Keys& keys = keys_in(packed);
    const size_t dim = sums.shape(1);
    tables.push_back({keys, dim, checked(features, keys, dim), firsts.data(), sums.data()});
    size_t most = 0;
    for (const auto& feature : tables.back().features) most += feature.keys;
    require(firsts.size() >= most && sums.shape(0) >= most, "the sums have no room");
    count += most;
    bytes += sums.nbytes();
  }
  const Unlocked unlocked(count, bytes);
  sum_by_key(tables, {threads.first, threads.second});
  std::vector<std::pair<size_t, double>> results;
  for (const Sums& table : tables) results.emplace_back(table.count, table.squares);
  return results;
}

void apply_all(const std::vector<std::tuple<HeldTable*, PackedKeys*, Array<const float, 2>, Rule,
                                            Constants, float, float, float, uint64_t>>& given,
               const ThreadArguments& threads) {
  std::vector<Update> updates;
  std::set<const Segments*> seen;
  size_t count = 0, bytes = 0;
  for (const auto& [held, packed, sums, rule, constants, scale, l2, shrink, number] : given) {
    const Table& table = once(held, seen);
    const Keys& keys = keys_in(packed);
    require(table.index != nullptr, "the table has no keys");
    require(sums.shape(0) == keys.size && sums.shape(1) == table.dim(),
            "keys and gradients do not match");
    updates.push_back({&table, keys, sums.data(), rule, constants, scale, l2, shrink, number});
    count += keys.size;
    bytes += sums.nbytes();
  }
  const Unlocked unlocked(count, bytes);
  apply(updates, {threads.first, threads.second});
}

void check_sizes(Precision precision, size_t values, size_t bytes) {
  require(bytes == values * value_bytes(precision), "values and bytes differ in number");
}

}  // namespace

void bind_arithmetic(nb::module_& module) {
  nb::enum_<Rule>(module, "Rule")
      .value("SGD", Rule::kSgd)
      .value("ADAGRAD", Rule::kAdagrad)
      .value("ADAM", Rule::kAdam)
      .value("FTRL", Rule::kFtrl)
      .value("ROW_WISE_ADAGRAD", Rule::kRowWiseAdagrad);
  nb::enum_<Precision>(module, "Precision")
      .value("float32", Precision::kFloat32)
      .value("float16", Precision::kFloat16)
      .value("bfloat16", Precision::kBfloat16);
  nb::class_<HeldTable>(module, "Table")
      .def(nb::init<nb::object, nb::object, Precision, std::vector<nb::object>, std::vector<float>,
                    uint64_t, float>(),
           "index"_a.none(), "rows"_a, "precision"_a, "slots"_a, "fills"_a, "seed"_a, "scale"_a)
      .def("insert", [](const HeldTable& self, const PackedKeys& packed, Array<int64_t> rows) {
        require(self.table.index != nullptr, "the table has no keys");
        require(rows.size() == packed.keys.size, "keys and rows differ in number");
        const Unlocked unlocked(rows.size());
        self.table.insert(packed.keys, rows.data());
      });
  module.def("look_up", &look_up_all, "lookups"_a.noconvert(), "threads"_a);
  module.def("sum_by_key", &sum_all, "tables"_a.noconvert(), "threads"_a);
  module.def("apply", &apply_all);
  module.def("number_keys", [](const PackedKeys& packed, Array<int64_t> numbers) {
    require(numbers.size() == packed.keys.size, "keys and numbers differ in number");
    const Unlocked unlocked(numbers.size());
    number_keys(packed.keys, numbers.data());
  });
  module.def("widen", [](Precision precision, Array<const uint8_t> stored, Array<float> out) {
    check_sizes(precision, out.size(), stored.size());
    const Unlocked unlocked(0, out.nbytes());
    if (out.size()) widen(precision, stored.data(), out.size(), out.data());
  });
  module.def("narrow", [](Precision precision, Array<const float> values, Array<uint8_t> out) {
    check_sizes(precision, values.size(), out.size());
    const Unlocked unlocked(0, values.nbytes());
    if (out.size()) narrow_to_nearest(precision, values.data(), values.size(), out.data());
  });
}

}  // namespace feedline::tables
