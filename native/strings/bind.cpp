// `Texts`, to and from Python's objects.
#include "strings/bind.h"

#include "prefetch.h"

namespace feedline::strings {
namespace {

std::string_view text_of(nb::handle item) {
  if (item && is_bytes(item)) return view_of(item);
  nb::raise_type_error("Expected strings, not %s", item ? nb::inst_name(item).c_str() : "None");
}

Texts pack(nb::handle object) {
  if (is_bytes(object)) {
    Texts one(1, view_of(object).size());
    one.add(view_of(object));
    return one;
  }
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  require(PyArray_Check(object.ptr()) && PyArray_TYPE(array) == NPY_OBJECT &&
              PyArray_ISCARRAY_RO(array),
          "a contiguous array of objects is needed");
  const auto* items = static_cast<PyObject**>(PyArray_DATA(array));
  const size_t count = PyArray_SIZE(array);
  size_t bytes = 0;
  for (size_t i = 0; i < count; ++i) {
    prefetch_later_object(items, i, count);
    bytes += text_of(items[i]).size();
  }
  Texts texts(count, bytes);
  for (size_t i = 0; i < count; ++i) texts.add(text_of(items[i]));
  return texts;
}

nb::object to_array(const Texts& texts) {
  const NewVector<PyObject*> out(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) out.data[i] = bytes_of(texts[i]).release().ptr();
  return out.array;
}

Texts slice(const Texts& texts, size_t start, size_t stop) {
  require(start <= stop && stop <= texts.size(), "the range is out of bounds");
  return texts.mapped(start, stop, [](char byte) { return byte; });
}

Texts take(const Texts& texts, Int64s places) {
  return unlocked(places.size(), 0, [&] {
    Texts out(places.size(), 8 * places.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const size_t place = places.data()[i];
      require(place < texts.size(), "an index is out of range");
      out.add(texts[place]);
    }
    return out;
  });
}

Texts concat(const Texts& first, const Texts& second) {
  Texts out(first.size() + second.size(), first.joined().size() + second.joined().size());
  for (const Texts* part : {&first, &second}) {
    for (size_t i = 0; i < part->size(); ++i) out.add((*part)[i]);
  }
  return out;
}

Submodule submodule("strings", [](nb::module_& module) {
  nb::class_<Texts>(module, "Texts")
      .def("__len__", &Texts::size)
      .def("to_array", to_array)
      .def("slice", slice)
      .def("take", take)
      .def("concat", concat);
  module.def("pack", pack);
  bind_editing(module);
  bind_numbers(module);
});

}  // namespace
}  // namespace feedline::strings
