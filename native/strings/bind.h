// What the bindings of strings share.
#pragma once

#include "module.h"
#include "numpy_api.h"
#include "strings/texts.h"

namespace feedline::strings {

// Runs `work` on so many strings and bytes, and without the GIL if that takes some microseconds.
template <typename Work>
auto unlocked(size_t count, size_t bytes, Work work) {
  const ReleaseIf release(16 * count + bytes >= 48 << 10);
  return work();
}

template <typename Work>
auto unlocked(const Texts& texts, Work work) {
  return unlocked(texts.size(), texts.joined().size(), work);
}

template <typename Item>
constexpr int kNumpyType = std::is_same_v<Item, int64_t>    ? NPY_INT64
                           : std::is_same_v<Item, int32_t>  ? NPY_INT32
                           : std::is_same_v<Item, uint64_t> ? NPY_UINT64
                           : std::is_same_v<Item, float>    ? NPY_FLOAT32
                           : std::is_same_v<Item, double>   ? NPY_FLOAT64
                           : std::is_same_v<Item, bool>     ? NPY_BOOL
                                                            : NPY_OBJECT;

template <typename Item>
struct NewVector {
  explicit NewVector(npy_intp size)
      : array(own(PyArray_SimpleNew(1, &size, kNumpyType<Item>))),
        data(static_cast<Item*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())))) {}

  nb::object array;
  Item* data;
};

// An array of `measure(text)` for each of the texts.
template <typename Item, typename Measure>
nb::object measured(const Texts& texts, Measure measure) {
  const NewVector<Item> out(texts.size());
  unlocked(texts, [&] {
    for (size_t i = 0; i < texts.size(); ++i) out.data[i] = measure(texts[i]);
  });
  return out.array;
}

inline nb::object to_python(Texts&& texts) { return nb::cast(std::move(texts)); }

template <typename Item>
nb::object to_python(std::vector<Item>&& items) {
  const NewVector<Item> out(items.size());
  std::copy(items.begin(), items.end(), out.data);
  return out.array;
}

template <typename Values>
nb::object to_python(Rows<Values>&& rows) {
  return nb::make_tuple(to_python(std::move(rows.values)), to_python(std::move(rows.splits)));
}

template <typename Value>
nb::object to_python(std::optional<Value>&& value) {
  return value ? to_python(std::move(*value)) : nb::none();
}

// A copy, which no other thread can change once it is checked.
inline Splits checked(Int64s given, size_t count) {
  Splits splits(given.data(), given.data() + given.size());
  require(!splits.empty() && splits[0] >= 0 && std::is_sorted(splits.begin(), splits.end()) &&
              size_t(splits.back()) <= count,
          "the row splits do not fit the values");
  return splits;
}

void bind_editing(nb::module_& module);
void bind_numbers(nb::module_& module);

}  // namespace feedline::strings
