// What the bindings of tables share.
#pragma once

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "module.h"
#include "tables/keys.h"
#include "tables/segments.h"

namespace feedline::tables {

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

void bind_arithmetic(nb::module_& module);

}  // namespace feedline::tables
