#include <algorithm>
#include <cstring>
#include <functional>
#include <vector>

#include "array_rows.h"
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

bool holds_only_bytes(nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyArray_Check(object.ptr()) || !PyArray_ISOBJECT(array) || !PyArray_ISCARRAY_RO(array)) {
    return false;
  }
  auto** items = static_cast<PyObject**>(PyArray_DATA(array));
  const auto is_bytes = [](PyObject* item) { return item && PyBytes_CheckExact(item); };
  return std::all_of(items, items + PyArray_SIZE(array), is_bytes);
}

void copy_ranges(nb::handle from, Int64s starts, Int64s lengths, nb::handle to, Int64s places) {
  const Rows source(from, false), target(to, true);
  source.require_like(target);
  require(!PyDataType_REFCHK(source.dtype), "the arrays hold objects");
  require(starts.size() == lengths.size() && starts.size() == places.size(), "the counts differ");
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t start = starts(i), length = lengths(i), place = places(i);
    require(source.has(start, length) && target.has(place, length), "a range is out of bounds");
    std::memmove(target.row(place), source.row(start), length * source.size);
  }
}

// NumPy gives up the GIL to copy a few hundred numbers. With dozens of columns and a second thread,
// getting it back costs many times what the copies do, so small ones are made here.
constexpr size_t kSmallBytes = 1 << 17;

PyArrayObject* as_plain_rows(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr())) return nullptr;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const bool is_plain = PyArray_NDIM(array) > 0 && PyArray_IS_C_CONTIGUOUS(array);
  return is_plain && PyArray_ISNUMBER(array) ? array : nullptr;
}

nb::object empty_like(PyArrayObject* model, int rank, const npy_intp* shape) {
  Py_INCREF(reinterpret_cast<PyObject*>(PyArray_DESCR(model)));
  return own(PyArray_Empty(rank, shape, PyArray_DESCR(model), 0));
}

nb::object empty_rows(PyArrayObject* model, size_t count) {
  std::vector<npy_intp> shape(PyArray_DIMS(model), PyArray_DIMS(model) + PyArray_NDIM(model));
  shape[0] = count;
  return empty_like(model, shape.size(), shape.data());
}

nb::object join_small(nb::tuple parts) {
  PyArrayObject* first = parts.size() ? as_plain_rows(parts[0]) : nullptr;
  size_t count = 0, bytes = 0;
  for (nb::handle object : parts) {
    PyArrayObject* part = as_plain_rows(object);
    if (!first || !part || PyArray_DESCR(part) != PyArray_DESCR(first) ||
        PyArray_NDIM(part) != PyArray_NDIM(first) ||
        !std::equal(PyArray_DIMS(part) + 1, PyArray_DIMS(part) + PyArray_NDIM(part),
                    PyArray_DIMS(first) + 1)) {
      return nb::none();
    }
    count += PyArray_DIM(part, 0), bytes += PyArray_NBYTES(part);
  }
  if (!bytes || bytes > kSmallBytes) return nb::none();
  nb::object whole = empty_rows(first, count);
  char* place = Rows(whole, true).data;
  for (nb::handle object : parts) {
    const Rows part(object, false);
    place = std::copy_n(part.data, part.count * part.size, place);
  }
  return whole;
}

// Wide batches have dozens of columns to copy, each in less time than a call takes.
nb::list copy_read_only(nb::list arrays) {
  nb::list copies;
  for (nb::handle object : arrays) {
    PyArrayObject* array = as_plain_rows(object);
    const bool is_read_only = array && !PyArray_ISWRITEABLE(array);
    const nb::object copy = is_read_only ? join_small(nb::make_tuple(object)) : nb::none();
    copies.append(copy.is_none() ? object : nb::handle(copy));
  }
  return copies;
}

nb::object split_small(nb::handle object) {
  PyArrayObject* array = as_plain_rows(object);
  if (!array || PyArray_NDIM(array) < 2) return nb::none();
  const Rows source(object, false);
  if (source.size > kSmallBytes) return nb::none();
  nb::list rows;
  for (size_t i = 0; i < source.count; ++i) {
    const nb::object row = empty_like(array, PyArray_NDIM(array) - 1, PyArray_DIMS(array) + 1);
    std::copy_n(source.row(i), source.size, Rows(row, true).data);
    rows.append(row);
  }
  return rows;
}

nb::object take_small(nb::handle object, Int64s indices) {
  PyArrayObject* array = as_plain_rows(object);
  if (!array) return nb::none();
  const Rows source(object, false);
  if (!source.size || indices.size() > kSmallBytes / source.size) return nb::none();
  nb::object taken = empty_rows(array, indices.size());
  const Rows target(taken, true);
  const auto copy = [&](auto size) {
    for (size_t i = 0; i < indices.size(); ++i) {
      const size_t index = indices(i);
      require(source.has(index, 1), "an index is out of range");
      std::memcpy(target.data + i * size, source.data + index * size, size);
    }
  };
  if (source.size == 8) {
    copy(std::integral_constant<size_t, 8>());
  } else if (source.size == 4) {
    copy(std::integral_constant<size_t, 4>());
  } else {
    copy(source.size);
  }
  return taken;
}

Submodule submodule("padding", [](nb::module_& module) {
  module.def("vector_of_bytes", &vector_of_bytes, nb::arg("items").lock());
  module.def("holds_only_bytes", &holds_only_bytes);
  module.def("join_small", &join_small);
  module.def("copy_read_only", &copy_read_only, nb::arg("arrays").lock());
  module.def("split_small", &split_small);
  module.def("take_small", &take_small);
  module.def("copy_ranges", &copy_ranges);
  module.def("longest_vector", &longest_vector, nb::arg("rows").lock());
  module.def("copy_vectors", &copy_vectors, nb::arg("rows").lock(), nb::arg(), nb::arg());
});

}  // namespace
}  // namespace feedline::padding
