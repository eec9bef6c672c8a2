
#include <algorithm>
#include <utility>

#include "array_rows.h"
#include "records/packed.h"
#include "shuffle/address_list.h"
#include "shuffle/hashing.h"
#include "shuffle/seeding.h"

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

void draw_places(uint64_t key, uint64_t position, uint64_t bound, Array<int64_t> places) {
  for (size_t i = 0; i < places.size(); ++i) places(i) = below(fold(key, position + i), bound);
}

void draw_to_end(uint64_t key, uint64_t position, Array<int64_t> order, size_t count) {
  size_t remaining = order.size();
  require(count <= remaining, "more draws than items");
  for (size_t i = 0; i < count; ++i, --remaining) {
    std::swap(order(below(fold(key, position + i), remaining)), order(remaining - 1));
  }
}

// Only one thread at a time has a buffer's lists.
template <typename Swap>
void swap_each(const Int64s& places, size_t held, size_t passing, Swap swap) {
  require(places.size() == passing, "each passing item needs one place");
  for (size_t i = 0; i < passing; ++i) {
    if (static_cast<size_t>(places(i)) < held) swap(places(i), i);
  }
}

void exchange_objects(Int64s places, nb::list held, nb::list passing) {
  swap_each(places, held.size(), passing.size(), [&](size_t place, size_t i) {
#ifdef Py_LIMITED_API
    const nb::object first = held[place], second = passing[i];
    held[place] = second, passing[i] = first;
#else
    std::swap(PySequence_Fast_ITEMS(held.ptr())[place], PySequence_Fast_ITEMS(passing.ptr())[i]);
#endif
  });
}

template <typename List>
void exchange_entries(Int64s places, List& held, List& passing) {
  swap_each(places, held.entries.size(), passing.entries.size(),
            [&](size_t place, size_t i) { std::swap(held.entries[place], passing.entries[i]); });
}

// Swapping the pointers of object arrays leaves every reference count right.
void exchange_rows(Int64s places, nb::handle held_array, nb::handle passing_array) {
  const Rows held(held_array, true), passing(passing_array, true);
  held.require_like(passing);
  const auto swap_as = [&](auto word) {
    using Word = decltype(word);
    swap_each(places, held.count, passing.count, [&](size_t place, size_t i) {
      const Word kept = load<Word>(held.data + place * sizeof(Word));
      store<Word>(held.data + place * sizeof(Word), load<Word>(passing.data + i * sizeof(Word)));
      store<Word>(passing.data + i * sizeof(Word), kept);
    });
  };
  if (held.size == 8) return swap_as(uint64_t{});
  if (held.size == 4) return swap_as(uint32_t{});
  swap_each(places, held.count, passing.count, [&](size_t place, size_t i) {
    std::swap_ranges(held.row(place), held.row(place + 1), passing.row(i));
  });
}

nb::list take_objects(nb::list items, Int64s indices) {
  nb::list taken;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (static_cast<size_t>(indices(i)) >= items.size()) throw nb::index_error("out of range");
    taken.append(items[indices(i)]);
  }
  return taken;
}

nb::tuple generator_state(uint64_t key) {
  const auto [state, increment] = pcg_start(key);
  return nb::make_tuple(nb::bytes(&state, sizeof state), nb::bytes(&increment, sizeof increment));
}

Submodule submodule("shuffle", [](nb::module_& module) {
  module.def("fold", &fold);
  module.def("fill_draws", &fill_draws, nb::arg("key"), nb::arg("position"),
             nb::arg("draws").noconvert());
  module.def("permute", &permute, nb::arg("key"), nb::arg("size"), nb::arg("indices").noconvert());
  bind_address_list(module);
  module.def("draw_places", &draw_places, nb::arg(), nb::arg(), nb::arg(), nb::arg().noconvert());
  module.def("draw_to_end", &draw_to_end, nb::arg(), nb::arg(), nb::arg().noconvert(), nb::arg());
  module.def("exchange", &exchange_objects).def("exchange", &exchange_entries<AddressList>);
  module.def("exchange", &exchange_entries<PackedRecords>).def("exchange_rows", &exchange_rows);
  module.def("take", &take_objects, nb::arg().lock(), nb::arg());
  module.def("generator_state", &generator_state);
});

}  // namespace
}  // namespace feedline::shuffle
