
#include <cstring>
#include <vector>

#include "memory/lent.h"
#include "memory/numpy_allocator.h"
#include "memory/pool.h"
#include "numpy_api.h"

namespace feedline::memory {
namespace {

Lent lend(size_t size) {
  auto* loan = new Pool::Loan(pool().take(size));
  const nb::capsule owner(loan, [](void* pointer) noexcept {
    auto* loan = static_cast<Pool::Loan*>(pointer);
    pool().give_back(*loan);
    delete loan;
  });
  return {owner, static_cast<char*>(loan->front().data)};
}

nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>> recycled_bytes(size_t size) {
  const Lent lent = lend(size);
  return {lent.data, {size}, lent.owner};
}

// Null unless it is a contiguous array of plain numbers.
PyArrayObject* as_plain(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr())) return nullptr;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  return PyArray_IS_C_CONTIGUOUS(array) && PyArray_ISNUMBER(array) ? array : nullptr;
}

// NumPy would let go of the GIL for each row, and wait for it each time.
bool copy_rows(const nb::tuple& rows, nb::handle object) {
  PyArrayObject* batch = as_plain(object);
  if (!batch || !PyArray_ISWRITEABLE(batch) || !rows.size()) return false;
  const size_t total = PyArray_NBYTES(batch), size = total / rows.size();
  std::vector<const char*> starts;
  for (const nb::handle each : rows) {
    PyArrayObject* row = as_plain(each);
    if (!row || !PyArray_EquivArrTypes(row, batch) || size_t(PyArray_NBYTES(row)) != size) {
      return false;
    }
    starts.push_back(PyArray_BYTES(row));
  }
  char* next = PyArray_BYTES(batch);
  const ReleaseIf release(total >= 4 * kLeastPooled);
  for (const char* start : starts) {
    std::memcpy(next, start, size);
    next += size;
  }
  return true;
}

// An array of its own, so that its references tell whether that part is still in use.
nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>> part_of(nb::handle whole, size_t start, size_t size) {
  PyArrayObject* array = as_plain(whole);
  require(array && PyArray_ISWRITEABLE(array) && start <= size_t(PyArray_NBYTES(array)) &&
              size <= PyArray_NBYTES(array) - start,
          "the part lies outside the array");
  return {PyArray_BYTES(array) + start, {size}, whole};
}

// Whether they are writable, and laid end to end make up all of it.
bool are_rows_of(const nb::tuple& rows, nb::handle whole) {
  PyArrayObject* array = as_plain(whole);
  if (!array) return false;
  const char* next = PyArray_BYTES(array);
  for (const nb::handle each : rows) {
    if (!PyArray_CheckExact(each.ptr())) return false;
    auto* row = reinterpret_cast<PyArrayObject*>(each.ptr());
    if (!PyArray_ISCARRAY(row) || PyArray_BYTES(row) != next) return false;
    next += PyArray_NBYTES(row);
  }
  return next == PyArray_BYTES(array) + PyArray_NBYTES(array);
}

Submodule submodule("memory", [](nb::module_& module) {
  module.def("recycled_bytes", recycled_bytes);
  module.attr("LEAST_POOLED") = kLeastPooled;
  module.attr("ALLOCATOR") = own(PyCapsule_New(numpy_allocator(), "mem_handler", nullptr));
  module.def("set_allocator", [](nb::capsule handler) {
    require(PyCapsule_IsValid(handler.ptr(), "mem_handler"), "this is no allocator");
    return own(PyDataMem_SetHandler(handler.ptr()));
  });
  module.def("copy_rows", copy_rows);
  module.def("part_of", part_of);
  module.def("are_rows_of", are_rows_of);
});

}  // namespace

Lent lend_about(size_t size) {
  if (size >= kLeastPooled) return lend(size);
  // malloc reuses small blocks by itself. Python shares the bytes objects of size zero and one.
  const nb::object block = blank_bytes(size + 2);
  return {block, data_of(block)};
}

}  // namespace feedline::memory
