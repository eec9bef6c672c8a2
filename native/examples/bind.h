// What the binding files share: NumPy arrays, strings and the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <utility>

#include "examples/feature.h"
#include "gil.h"

namespace feedline::examples {

namespace nb = nanobind;

void bind_parser(nb::module_& module);
void bind_contents(nb::module_& module);
void bind_writer(nb::module_& module);
void bind_spec_key(nb::module_& module);

// Takes a new reference from the C API, where null means that an exception is set.
inline nb::object own(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

inline Bytes view(nb::handle bytes) {
  if (!PyBytes_Check(bytes.ptr())) throw nb::type_error("expected bytes");
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

inline nb::object make_bytes(Bytes bytes) {
  return own(PyBytes_FromStringAndSize(bytes.data(), bytes.size()));
}

// The items of a list, a tuple or a contiguous vector of objects, valid until Python code runs.
std::pair<PyObject* const*, size_t> items_of(nb::handle sequence);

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
class ReleaseIfLong {
 public:
  explicit ReleaseIfLong(size_t bytes) {
    if (bytes >= 32 * 1024) release_.emplace();
  }

 private:
  std::optional<GilRelease> release_;
};

}  // namespace feedline::examples
