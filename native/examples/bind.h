// What the binding files share: NumPy arrays, strings and the GIL.
#pragma once

#include <utility>

#include "examples/feature.h"
#include "module.h"
#include "records/packed.h"

namespace feedline::examples {

void bind_parser(nb::module_& module);
void bind_contents(nb::module_& module);
void bind_survey(nb::module_& module);
void bind_unfinished(nb::module_& module);
void bind_writer(nb::module_& module);
void bind_spec_key(nb::module_& module);

inline Bytes view(nb::handle bytes) {
  if (!is_bytes(bytes)) throw nb::type_error("expected bytes");
  return view_of(bytes);
}

// The items of a list, a tuple or a contiguous vector of objects.
std::vector<records::PackedEntry> items_of(nb::handle sequence);

// Holds each record, since a list or an array could lose them while the GIL is released.
struct Records {
  std::vector<records::PackedEntry> held;
  std::vector<Bytes> views;

  explicit Records(nb::handle sequence) {
    held = nb::isinstance<records::PackedRecords>(sequence)
               ? nb::cast<const records::PackedRecords&>(sequence).entries
               : items_of(sequence);
    views.reserve(held.size());
    for (records::PackedEntry& entry : held) {
      if (!entry.data && !is_bytes(entry.owner)) entry.owner = copy_of_buffer(entry.owner);
      views.push_back(entry.data ? entry.view() : view(entry.owner));
    }
  }

  nb::object copy_of_buffer(nb::handle record) const {
    if (!PyByteArray_Check(record.ptr()) && !PyMemoryView_Check(record.ptr())) {
      nb::raise_type_error("A serialized record is bytes, but item %zu of the batch is %s.",
                           views.size(), nb::inst_name(record).c_str());
    }
    return own(PyBytes_FromObject(record.ptr()));
  }
};

// Throws Malformed unless it is UTF-8.
nb::object key_text(Bytes key);
constexpr Malformed kBadKey{"a key is not UTF-8"};

// A new, unfilled array that owns its memory. Strings make an object array.
struct Array {
  nb::object object;
  void* data;

  Array(Kind kind, nb::handle shape);
  Array(Kind kind, size_t size);

  int64_t* integers() const { return static_cast<int64_t*>(data); }

  // Fills an object array with the strings of `count` features.
  void fill_strings(const Feature* features, size_t count) const;
};

// Releases the GIL if going over `bytes` bytes takes longer than getting it back.
struct ReleaseIfLong : ReleaseIf {
  explicit ReleaseIfLong(size_t bytes) : ReleaseIf(bytes >= 32 * 1024) {}
};

}  // namespace feedline::examples
