// What every binding needs. Each folder under native/ is one submodule of feedline._native.
#pragma once

#include <nanobind/ndarray.h>

#include <stdexcept>

#include "gil.h"
#include "objects.h"

namespace feedline {

using namespace nb::literals;

template <typename Item, size_t Rank = 1>
using Array = nb::ndarray<Item, nb::ndim<Rank>, nb::c_contig, nb::device::cpu>;
using Int64s = Array<const int64_t>;

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

// Defined once, at namespace scope, in the file that binds a folder's kernels.
struct Submodule {
  Submodule(const char* name, void (*bind)(nb::module_&));
};

}  // namespace feedline
