#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "module.h"
#include "tables/bloom.h"
#include "tables/key_index.h"
#include "tables/rows.h"
#include "tables/segments.h"

namespace feedline::tables {
namespace {

// Releases the GIL for all but small jobs, where taking it back would cost more than the work.
struct Unlocked : ReleaseIf {
  explicit Unlocked(size_t rows, size_t bytes = 0) : ReleaseIf(rows >= 256 || bytes >= 65536) {}
};

// Keys, and the buffers that they point into.
struct PackedKeys {
  explicit PackedKeys(Int64s integers)
      : numbers(integers), keys{numbers.data(), nullptr, numbers.size(), false} {}

  PackedKeys(Int64s offsets, nb::bytes joined)
      : numbers(offsets), text(joined), keys{numbers.data(), joined.c_str(), 0, true} {
    const int64_t* start = numbers.data();
    const int64_t* stop = start + numbers.size();
    require(start != stop && *start >= 0 && std::is_sorted(start, stop) &&
                static_cast<uint64_t>(stop[-1]) <= joined.size(),
            "key offsets are out of order");
    keys.size = numbers.size() - 1;
  }

  Int64s numbers;
  nb::object text;
  Keys keys;
};

// Segments, the arrays that own their memory, and a lock that lets them grow beside readers.
struct SharedSegments {
  SharedSegments(size_t segment_rows, size_t row_bytes) : segments(segment_rows, row_bytes) {}

  void extend(const std::vector<Array<uint8_t>>& blocks) {
    std::vector<uint8_t*> starts;
    for (const auto& block : blocks) {
      require(block.size() == segments.segment_bytes(), "a segment has the wrong size");
      starts.push_back(block.data());
    }
    // Readers give up the lock before they ask for the GIL, so waiting here is safe.
    const std::unique_lock lock(growth);
    owners.insert(owners.end(), blocks.begin(), blocks.end());
    segments.extend(starts);
  }

  void check_bytes(size_t rows, size_t bytes) const {
    require(bytes / segments.row_bytes() == rows, "rows and values differ in number");
  }

  Segments segments;
  std::vector<Array<uint8_t>> owners;
  std::shared_mutex growth;
};

// A table's variables grow only under the table's own lock, so they need no other.
std::vector<const Segments*> unwrap(const std::vector<SharedSegments*>& shared) {
  std::vector<const Segments*> variables;
  for (const SharedSegments* variable : shared) {
    require(variable != nullptr, "a variable is missing");
    variables.push_back(&variable->segments);
  }
  return variables;
}

void insert(KeyIndex& index, const PackedKeys& packed, Array<int64_t> rows,
            const std::vector<SharedSegments*>& shared, const std::vector<float>& fills,
            uint64_t seed, float scale) {
  const Keys& keys = packed.keys;
  const auto variables = unwrap(shared);
  require(rows.size() == keys.size, "keys and rows differ in number");
  require(fills.size() == variables.size(), "variables and fills differ in number");
  for (const Segments* variable : variables) {
    require(variable->size() >= std::max(index.extent(), index.size() + keys.size),
            "a variable has no room for these keys");
  }
  const Unlocked unlocked(keys.size);
  const KeyHash hasher(seed);
  index.insert(keys, rows.data(), [&](size_t i, size_t row) {
    for (size_t v = 0; v < variables.size(); ++v) {
      variables[v]->prefetch(row + 8);  // New rows mostly come in order.
      const size_t dim = variables[v]->row_bytes() / sizeof(float);
      if (v == 0 && scale != 0) {
        fill_uniform(keys.hash(i, hasher), scale, variables[v]->floats(row), dim);
      } else {
        std::fill_n(variables[v]->floats(row), dim, fills[v]);
      }
    }
  });
}

// A method that writes `read(entry)` for each of the given rows.
template <class T, class Read>
auto column(Read read) {
  return [read](const KeyIndex& index, Int64s rows, Array<T> out) {
    require(rows.size() == out.size(), "rows and values differ in number");
    const Unlocked unlocked(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) out(i) = read(index.live_entry(rows(i)));
  };
}

void bind_segments(nb::module_& module) {
  nb::class_<SharedSegments>(module, "Segments")
      .def(nb::init<size_t, size_t>())
      .def("__len__",
           [](SharedSegments& self) {
             const std::shared_lock lock(self.growth);
             return self.segments.size();
           })
      .def("extend", &SharedSegments::extend, "blocks"_a.noconvert())
      .def(
          "gather",
          [](SharedSegments& self, Int64s rows, Array<uint8_t> out, bool allow_absent) {
            self.check_bytes(rows.size(), out.size());
            const Unlocked unlocked(rows.size(), out.size());
            const std::shared_lock lock(self.growth);
            self.segments.gather(rows.data(), rows.size(), allow_absent, out.data());
          },
          "rows"_a, "out"_a.noconvert(), "allow_absent"_a = false)
      .def("scatter", [](SharedSegments& self, Int64s rows, Array<const uint8_t> values) {
        self.check_bytes(rows.size(), values.size());
        const Unlocked unlocked(rows.size(), values.size());
        const std::shared_lock lock(self.growth);
        self.segments.scatter(rows.data(), rows.size(), values.data());
      });
}

void bind_index(nb::module_& module) {
  nb::class_<KeyIndex>(module, "KeyIndex")
      .def(nb::init<bool, uint64_t>())
      .def("__len__", &KeyIndex::size)
      .def_prop_ro("extent", &KeyIndex::extent)
      .def("find",
           [](const KeyIndex& self, const PackedKeys& packed, Array<int64_t> rows) {
             require(rows.size() == packed.keys.size, "keys and rows differ in number");
             const Unlocked unlocked(rows.size());
             self.find(packed.keys, rows.data());
           })
      .def("insert", &insert)
      .def("touch",
           [](KeyIndex& self, Int64s rows, int64_t clock) {
             const Unlocked unlocked(rows.size());
             self.touch(rows.data(), rows.size(), clock);
           })
      .def("remove",
           [](KeyIndex& self, Int64s rows) {
             const Unlocked unlocked(rows.size());
             for (size_t i = 0; i < rows.size(); ++i) self.remove(rows(i));
           })
      .def("mark_changed",
           [](KeyIndex& self, Int64s rows) {
             const Unlocked unlocked(rows.size());
             for (size_t i = 0; i < rows.size(); ++i) {
               if (rows(i) >= 0) self.live_entry(rows(i)).changed = 1;
             }
           })
      .def("mark_saved", &KeyIndex::mark_saved, nb::call_guard<GilRelease>())
      .def("live_rows",
           [](const KeyIndex& self, size_t start, bool only_changed, Array<int64_t> out) {
             const Unlocked unlocked(out.size());
             const auto rows = self.live_rows(start, start + out.size(), only_changed);
             std::copy(rows.begin(), rows.end(), out.data());
             return rows.size();
           })
      .def("set_usage",
           [](KeyIndex& self, Int64s rows, Int64s counts, Int64s last_seen) {
             require(counts.size() == rows.size() && last_seen.size() == rows.size(),
                     "rows and values differ in number");
             const Unlocked unlocked(rows.size());
             for (size_t i = 0; i < rows.size(); ++i) {
               Entry& entry = self.live_entry(rows(i));
               entry.count = counts(i);
               entry.last_seen = last_seen(i);
               entry.changed = 1;
             }
           })
      .def("counts", column<int64_t>([](const Entry& entry) -> int64_t { return entry.count; }))
      .def("last_seen", column<int64_t>([](const Entry& entry) { return entry.last_seen; }))
      .def("were_saved", column<bool>([](const Entry& entry) -> bool { return entry.saved; }))
      .def("integers",
           [](const KeyIndex& self, Int64s rows, Array<int64_t> out) {
             require(!self.holds_strings(), "wrong kind of key");
             column<int64_t>([](const Entry& entry) { return entry.number; })(self, rows, out);
           })
      .def("strings", [](const KeyIndex& self, Int64s rows) {
        require(self.holds_strings(), "wrong kind of key");
        nb::list keys;
        for (size_t i = 0; i < rows.size(); ++i)
          keys.append(bytes_of(self.live_entry(rows(i)).text()));
        return keys;
      });
}

void bind_arithmetic(nb::module_& module) {
  nb::enum_<Rule>(module, "Rule")
      .value("SGD", Rule::kSgd)
      .value("ADAGRAD", Rule::kAdagrad)
      .value("ADAM", Rule::kAdam)
      .value("FTRL", Rule::kFtrl);
  module.def("apply_gradients",
             [](Rule rule, const Constants& constants, const std::vector<SharedSegments*>& shared,
                Int64s rows, Array<const float, 2> gradients) {
               require(gradients.shape(0) == rows.size(), "rows and gradients differ in number");
               const Unlocked unlocked(rows.size(), gradients.nbytes());
               apply_gradients(rule, constants, unwrap(shared), rows.data(), rows.size(),
                               gradients.data(), gradients.shape(1));
             });
  module.def("sum_by_key", [](Int64s keys, Array<const float, 2> values, Array<int64_t> firsts,
                              Array<float, 2> sums) {
    require(values.shape(0) == keys.size() && firsts.size() == keys.size() &&
                sums.shape(0) == keys.size() && sums.shape(1) == values.shape(1),
            "keys, values and sums do not match");
    const Unlocked unlocked(keys.size(), values.nbytes());
    return sum_by_key(keys.data(), keys.size(), values.data(), values.shape(1), firsts.data(),
                      sums.data());
  });
  module.def("pool", [](Array<const float, 2> values, Array<const float> weights, Int64s splits,
                        Array<float, 2> out) {
    require(weights.size() == values.shape(0) && splits.size() == out.shape(0) + 1 &&
                out.shape(1) == values.shape(1),
            "values, weights and row splits do not match");
    const Unlocked unlocked(weights.size(), values.nbytes());
    pool(values.data(), weights.data(), weights.size(), values.shape(1), splits.data(),
         out.shape(0), out.data());
  });
}

Submodule submodule("tables", [](nb::module_& module) {
  nb::class_<PackedKeys>(module, "PackedKeys")
      .def(nb::init<Int64s>())
      .def(nb::init<Int64s, nb::bytes>());
  module.def("hash_keys", [](const PackedKeys& packed, Array<uint64_t> out) {
    require(out.size() == packed.keys.size, "keys and hashes differ in number");
    const Unlocked unlocked(out.size());
    const KeyHash hasher(0);
    for (size_t i = 0; i < out.size(); ++i) out(i) = packed.keys.hash(i, hasher);
  });
  module.def("bloom_count", [](const PackedKeys& packed, Array<uint8_t, 2> counters,
                               Array<bool> changed, Array<int64_t> estimates) {
    const size_t blocks = counters.shape(0);
    require(blocks >= 1 && blocks <= size_t{1} << 32 && counters.shape(1) == kBloomBlockBytes &&
                changed.size() == blocks && estimates.size() == packed.keys.size,
            "the filter's arrays do not match");
    const Unlocked unlocked(estimates.size());
    bloom_count(packed.keys, counters.data(), changed.data(), blocks, estimates.data());
  });
  bind_segments(module);
  bind_index(module);
  bind_arithmetic(module);
});

}  // namespace
}  // namespace feedline::tables
