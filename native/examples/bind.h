// What the binding files share: NumPy arrays, strings and the GIL.
#pragma once

#include <utility>

#include "examples/feature.h"
#include "records/packed.h"

namespace feedline::examples {

void bind_parser(nb::module_& module);
void bind_contents(nb::module_& module);
void bind_writer(nb::module_& module);
void bind_spec_key(nb::module_& module);

inline Bytes view(nb::handle bytes) {
  if (!is_bytes(bytes)) throw nb::type_error("expected bytes");
  return view_of(bytes);
}

// The items of a list, a tuple or a contiguous vector of objects.
std::vector<records::PackedEntry> items_of(nb::handle sequence);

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
