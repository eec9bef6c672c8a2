
#include <utility>

#include "records/packed.h"
#include "shuffle/address_list.h"
#include "shuffle/hashing.h"

namespace feedline::shuffle {
namespace {

using records::PackedRecords;

void fill_draws(uint64_t key, uint64_t position, Array<uint64_t> draws) {
  for (size_t i = 0; i < draws.size(); ++i) draws.data()[i] = fold(key, position + i);
}

void permute(uint64_t key, uint64_t size, Array<int64_t> indices) {
  const Permutation permutation(key, size);
  for (size_t i = 0; i < indices.size(); ++i) {
    int64_t& index = indices.data()[i];
    if (index < 0 || static_cast<uint64_t>(index) >= size) throw nb::index_error("out of range");
    index = static_cast<int64_t>(permutation(index));
  }
}

// Exchanges two items of any kind of list. Only one thread at a time has a buffer's lists.
void swap_items(nb::list& one, size_t i, nb::list& other, size_t j) {
#ifdef Py_LIMITED_API
  const nb::object first = one[i], second = other[j];
  one[i] = second, other[j] = first;
#else
  std::swap(PySequence_Fast_ITEMS(one.ptr())[i], PySequence_Fast_ITEMS(other.ptr())[j]);
#endif
}
size_t size_of(const nb::list& list) { return list.size(); }

template <typename Entry>
void swap_items(EntryList<Entry>& one, size_t i, EntryList<Entry>& other, size_t j) {
  std::swap(one.entries[i], other.entries[j]);
}
template <typename Entry>
size_t size_of(const EntryList<Entry>& list) {
  return list.entries.size();
}

template <typename List>
void exchange(uint64_t key, uint64_t position, List held, List passing) {
  const size_t held_count = size_of(held), passing_count = size_of(passing);
  for (size_t i = 0; i < passing_count; ++i) {
    const size_t place = below(fold(key, position + i), held_count + 1);
    if (place < held_count) swap_items(held, place, passing, i);
  }
}

template <typename List>
void draw_to_end(uint64_t key, uint64_t position, List held, size_t count) {
  size_t remaining = size_of(held);
  if (count > remaining) throw nb::value_error("more draws than items");
  for (size_t i = 0; i < count; ++i, --remaining) {
    const size_t place = below(fold(key, position + i), remaining);
    swap_items(held, place, held, remaining - 1);
  }
}

Submodule submodule("shuffle", [](nb::module_& module) {
  module.def("fold", &fold);
  module.def("fill_draws", &fill_draws, nb::arg("key"), nb::arg("position"),
             nb::arg("draws").noconvert());
  module.def("permute", &permute, nb::arg("key"), nb::arg("size"), nb::arg("indices").noconvert());
  bind_address_list(module);
  module.def("exchange", &exchange<nb::list>).def("exchange", &exchange<AddressList&>);
  module.def("exchange", &exchange<PackedRecords&>);
  module.def("draw_to_end", &draw_to_end<nb::list>).def("draw_to_end", &draw_to_end<AddressList&>);
  module.def("draw_to_end", &draw_to_end<PackedRecords&>);
});

}  // namespace
}  // namespace feedline::shuffle
