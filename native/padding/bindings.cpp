#include <algorithm>
#include <cstring>
#include <functional>

#include "module.h"
#include "numpy_api.h"
#include "prefetch.h"

namespace feedline::padding {
namespace {

// Null unless it is a contiguous vector of plain numbers of that type.
PyArrayObject* as_vector(nb::handle object, PyArray_Descr* dtype) {
  if (!PyArray_CheckExact(object.ptr())) return nullptr;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const bool is_plain = PyArray_NDIM(array) == 1 && PyArray_IS_C_CONTIGUOUS(array);
  return is_plain && PyArray_ISNUMBER(array) && (!dtype || PyArray_DESCR(array) == dtype) ? array
                                                                                          : nullptr;
}

npy_intp longest_vector(nb::list rows) {
  npy_intp longest = -1;
  PyArray_Descr* dtype = nullptr;
  for (nb::handle object : rows) {
    PyArrayObject* row = as_vector(object, dtype);
    if (!row) return -1;
    dtype = PyArray_DESCR(row);
    longest = std::max(longest, PyArray_DIM(row, 0));
  }
  return longest;
}

// The GIL stays: a batch takes less time to copy than the GIL can take to get back.
void copy_vectors(nb::list rows, nb::handle object, nb::bytes fill) {
  auto* batch = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyArray_CheckExact(object.ptr()) || PyArray_NDIM(batch) != 2 || !PyArray_ISCARRAY(batch) ||
      size_t(PyArray_DIM(batch, 0)) != rows.size() ||
      size_t(PyArray_ITEMSIZE(batch)) != fill.size()) {
    throw nb::value_error("the batch does not suit the rows or the fill");
  }
  const size_t item = fill.size(), stride = PyArray_DIM(batch, 1) * item;
  const bool fills_zeros = std::all_of(fill.c_str(), fill.c_str() + item, std::logical_not());
  char* next = PyArray_BYTES(batch);
  for (nb::handle each : rows) {
    PyArrayObject* row = as_vector(each, PyArray_DESCR(batch));
    if (!row || PyArray_DIM(row, 0) > PyArray_DIM(batch, 1))
      throw nb::value_error("a row is unfit");
    char* padding = std::copy_n(PyArray_BYTES(row), PyArray_DIM(row, 0) * item, next);
    next += stride;
    if (fills_zeros) {
      std::fill(padding, next, 0);
    } else {
      for (; padding < next; padding += item) std::memcpy(padding, fill.c_str(), item);
    }
  }
}

nb::object vector_of_bytes(nb::list items) {
  const npy_intp count = items.size();
  nb::object array = own(PyArray_SimpleNew(1, &count, NPY_OBJECT));
  if (items.size() != size_t(count)) return nb::none();
  auto** to = static_cast<PyObject**>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())));
  for (npy_intp i = 0; i < count; ++i) to[i] = NB_LIST_GET_ITEM(items.ptr(), i);
  bool are_bytes = true;
  for (npy_intp i = 0; i < count; ++i) {
    prefetch_later_object(to, i, count);
    are_bytes &= PyBytes_CheckExact(Py_NewRef(to[i]));
  }
  return are_bytes ? array : nb::none();
}

Submodule submodule("padding", [](nb::module_& module) {
  module.def("vector_of_bytes", &vector_of_bytes, nb::arg("items").lock());
  module.def("longest_vector", &longest_vector, nb::arg("rows").lock());
  module.def("copy_vectors", &copy_vectors, nb::arg("rows").lock(), nb::arg(), nb::arg());
});

}  // namespace
}  // namespace feedline::padding
