#include "tables/bind.h"

#include "tables/bloom.h"
#include "tables/key_index.h"

namespace feedline::tables {
namespace {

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
          [](SharedSegments& self, Int64s rows, Array<uint8_t> out) {
            self.check_bytes(rows.size(), out.size());
            const Unlocked unlocked(rows.size(), out.size());
            const std::shared_lock lock(self.growth);
            self.segments.gather(rows.data(), rows.size(), out.data());
          },
          "rows"_a, "out"_a.noconvert())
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
      .def("insert",
           [](KeyIndex& self, const PackedKeys& packed, Array<int64_t> rows) {
             require(rows.size() == packed.keys.size, "keys and rows differ in number");
             const Unlocked unlocked(rows.size());
             self.insert(packed.keys, rows.data(), [](size_t, size_t) {});
           })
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
