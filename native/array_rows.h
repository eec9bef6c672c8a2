// A contiguous NumPy array of any dtype, as rows of bytes.
#pragma once

#include "module.h"
#include "numpy_api.h"

namespace feedline {

struct Rows {
  char* data;
  size_t count, size;
  PyArray_Descr* dtype;

  Rows(nb::handle object, bool is_written) {
    auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
    require(PyArray_Check(object.ptr()) && PyArray_NDIM(array) > 0 &&
                PyArray_IS_C_CONTIGUOUS(array) && (!is_written || PyArray_ISWRITEABLE(array)),
            "rows need a contiguous array, which is writable if it is to change");
    data = PyArray_BYTES(array), count = PyArray_DIM(array, 0), dtype = PyArray_DESCR(array);
    size = PyArray_ITEMSIZE(array);
    for (int axis = 1; axis < PyArray_NDIM(array); ++axis) size *= PyArray_DIM(array, axis);
  }

  char* row(size_t index) const { return data + index * size; }
  bool has(size_t start, size_t length) const { return start <= count && length <= count - start; }
  void require_like(const Rows& other) const {
    require(size == other.size && PyArray_EquivTypes(dtype, other.dtype), "the rows are unlike");
  }
};

}  // namespace feedline
