#include "examples/bind.h"

#include "numpy_api.h"
#include "prefetch.h"

namespace feedline::examples {
namespace {

void make(Array& array, Kind kind, int rank, const npy_intp* sizes) {
  const int type = kind == Kind::kBytes   ? NPY_OBJECT
                   : kind == Kind::kFloat ? NPY_FLOAT32
                                          : NPY_INT64;
  array.object = own(PyArray_EMPTY(rank, sizes, type, 0));
  array.data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.object.ptr()));
}

Submodule submodule("examples", [](nb::module_& module) {
  bind_parser(module);
  bind_contents(module);
  bind_survey(module);
  bind_unfinished(module);
  bind_writer(module);
  bind_spec_key(module);
});

}  // namespace

std::vector<records::PackedEntry> items_of(nb::handle sequence) {
  PyObject* const object = sequence.ptr();
  std::vector<records::PackedEntry> held;
  if (PyList_Check(object) || PyTuple_Check(object)) {
    const nb::tuple items(sequence);  // No other thread can edit this.
    held.reserve(items.size());
    for (const nb::handle item : items) held.push_back({nb::borrow(item)});
    return held;
  }
  auto* const array = reinterpret_cast<PyArrayObject*>(object);
  if (!PyArray_Check(object) || PyArray_TYPE(array) != NPY_OBJECT || PyArray_NDIM(array) != 1 ||
      !PyArray_ISCARRAY_RO(array)) {
    throw nb::type_error("expected a list, a tuple or a contiguous vector of objects");
  }
  auto** const items = static_cast<PyObject**>(PyArray_DATA(array));
  const size_t count = PyArray_DIM(array, 0);
  held.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    prefetch_later_object(items, i, count);
    held.push_back({nb::borrow(items[i] ? items[i] : Py_None)});
  }
  return held;
}

nb::object key_text(Bytes key) {
  if (PyObject* text = PyUnicode_DecodeUTF8(key.data(), key.size(), nullptr)) {
    return nb::steal(text);
  }
  if (!PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) throw nb::python_error();
  PyErr_Clear();
  throw kBadKey;
}

Array::Array(Kind kind, nb::handle shape) {
  npy_intp sizes[NPY_MAXDIMS];
  const int rank = PyArray_IntpFromSequence(shape.ptr(), sizes, NPY_MAXDIMS);
  if (rank < 0) throw nb::python_error();
  if (rank > NPY_MAXDIMS) throw nb::value_error("a shape has too many dimensions");
  make(*this, kind, rank, sizes);
}

Array::Array(Kind kind, size_t size) {
  const npy_intp length = size;
  make(*this, kind, 1, &length);
}

void Array::fill_strings(const Feature* features, size_t count) const {
  auto** item = static_cast<PyObject**>(data);
  for (size_t i = 0; i < count; ++i) {
    features[i].for_each_run([&](Bytes string) {
      PyObject* const made = bytes_of(string).release().ptr();
      Py_XDECREF(*item);
      *item++ = made;
    });
  }
}

}  // namespace feedline::examples
