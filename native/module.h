// Each folder under native/ is one submodule of feedline._native.
#pragma once

#include <nanobind/nanobind.h>

namespace feedline {

// Defined once, at namespace scope, in the file that binds a folder's kernels.
struct Submodule {
  Submodule(const char* name, void (*bind)(nanobind::module_&));
};

}  // namespace feedline
