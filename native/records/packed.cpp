#include "records/packed.h"

#include <algorithm>

#include "records/bytes_list.h"

namespace feedline::records {
namespace {

void grow_older(PackedRecords& records, uint32_t most_age) {
  std::vector<PackedEntry*> old;
  for (PackedEntry& entry : records.entries) {
    if (entry.data && ++entry.age > most_age) old.push_back(&entry);
  }
  for (size_t i = 0; i < old.size(); ++i) {
    if (i + 4 < old.size()) prefetch_to_read(old[i + 4]->data, old[i + 4]->size);
    *old[i] = {old[i]->object()};
  }
}

size_t record_bytes(const PackedRecords& records) {
  size_t total = 0;
  for (const PackedEntry& entry : records.entries) {
    total += !entry.data && is_bytes(entry.owner) ? view_of(entry.owner).size() : entry.size;
  }
  return total;
}

bool is_all_bytes(const PackedRecords& records) {
  return std::all_of(records.entries.begin(), records.entries.end(), [](const PackedEntry& entry) {
    return entry.data || PyBytes_CheckExact(entry.owner.ptr());
  });
}

nb::object to_list(const PackedRecords& records) {
  const std::vector<PackedEntry> entries = records.entries;  // Kept while the GIL is away.
  nb::object list = bytes_list(entries.size(), [&](size_t i) { return entries[i].view(); });
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].data) list[i] = entries[i].owner;
  }
  return list;
}

}  // namespace

void bind_packed_records(nb::module_& module) {
  bind_entry_list<PackedEntry>(module, "PackedRecords")
      .def("grow_older", grow_older)
      .def("is_all_bytes", is_all_bytes)
      .def("to_list", to_list)
      .def_prop_ro("nbytes", record_bytes);
}

}  // namespace feedline::records
