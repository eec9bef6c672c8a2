// Small records on their way from a reader to the parser, without a `bytes` object for each.
// Allocating and freeing those, in a shuffle's random order, costs more than parsing them.
#pragma once

#include <cstdint>
#include <string_view>

#include "entry_list.h"

namespace feedline::records {

// Without `data`, `owner` is the element itself, of any type. Otherwise it is the record's block.
struct PackedEntry {
  nb::object owner;
  const char* data = nullptr;
  uint32_t size = 0;
  uint32_t age = 0;  // The calls of `grow_older` that it has seen.

  std::string_view view() const { return {data, size}; }
  nb::object object() const { return data ? nb::bytes(data, size) : owner; }
};

using PackedRecords = EntryList<PackedEntry>;

constexpr size_t kMostPackedBlockBytes = 1 << 30;  // So that a size fits an entry.

void bind_packed_records(nb::module_& module);

}  // namespace feedline::records
