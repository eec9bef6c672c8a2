#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <utility>

#include "module.h"
#include "shuffle/hashing.h"

namespace nb = nanobind;

namespace feedline::shuffle {
namespace {

template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void fill_draws(uint64_t key, uint64_t position, Vector<uint64_t> draws) {
  for (size_t i = 0; i < draws.size(); ++i) draws.data()[i] = fold(key, position + i);
}

void permute(uint64_t key, uint64_t size, Vector<int64_t> indices) {
  const Permutation permutation(key, size);
  for (size_t i = 0; i < indices.size(); ++i) {
    int64_t& index = indices.data()[i];
    if (index < 0 || static_cast<uint64_t>(index) >= size) throw nb::index_error("out of range");
    index = static_cast<int64_t>(permutation(index));
  }
}

// Exchanging two references leaves every reference count as it was.
void swap_items(nb::list& first, size_t i, nb::list& second, size_t j) {
  std::swap(PySequence_Fast_ITEMS(first.ptr())[i], PySequence_Fast_ITEMS(second.ptr())[j]);
}

void exchange(uint64_t key, uint64_t position, nb::list held, nb::list passing) {
  const size_t held_count = held.size(), passing_count = passing.size();
  for (size_t i = 0; i < passing_count; ++i) {
    const size_t place = below(fold(key, position + i), held_count + 1);
    if (place < held_count) swap_items(held, place, passing, i);
  }
}

void draw_to_end(uint64_t key, uint64_t position, nb::list held, size_t count) {
  size_t remaining = held.size();
  if (count > remaining) throw nb::value_error("more draws than items");
  for (size_t i = 0; i < count; ++i, --remaining) {
    swap_items(held, below(fold(key, position + i), remaining), held, remaining - 1);
  }
}

void bind(nb::module_& module) {
  module.def("fold", &fold);
  module.def("fill_draws", &fill_draws, nb::arg("key"), nb::arg("position"),
             nb::arg("draws").noconvert());
  module.def("permute", &permute, nb::arg("key"), nb::arg("size"), nb::arg("indices").noconvert());
  module.def("exchange", &exchange);
  module.def("draw_to_end", &draw_to_end);
}

Submodule submodule("shuffle", bind);

}  // namespace
}  // namespace feedline::shuffle
