// Python's objects through its stable ABI, or directly in a build for one version.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace feedline {

namespace nb = nanobind;

// Takes a new reference from the C API, where null means that an exception is set.
inline nb::object own(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

// The type's flags take a call under the stable ABI, so the usual type is tried first.
inline bool is_bytes(nb::handle object) {
  return PyBytes_CheckExact(object.ptr()) || PyBytes_Check(object.ptr());
}

// These two need no GIL, only a `bytes` that stays alive. Only a new one may be written to.
#ifdef Py_LIMITED_API
inline char* data_of(nb::handle bytes) { return PyBytes_AsString(bytes.ptr()); }
#else
inline char* data_of(nb::handle bytes) { return PyBytes_AS_STRING(bytes.ptr()); }
#endif
inline std::string_view view_of(nb::handle bytes) {
  return {data_of(bytes), static_cast<size_t>(Py_SIZE(bytes.ptr()))};
}

inline nb::object blank_bytes(size_t size) { return own(PyBytes_FromStringAndSize(nullptr, size)); }

inline nb::object bytes_of(std::string_view text) {
  return own(PyBytes_FromStringAndSize(text.data(), text.size()));
}

// The memory of a contiguous array or string, held for as long as this lives.
class Buffer {
 public:
  explicit Buffer(nb::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &buffer_, flags)) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&buffer_); }

  const Py_buffer* operator->() const { return &buffer_; }
  size_t size() const { return buffer_.len; }
  std::string_view view() const { return {static_cast<const char*>(buffer_.buf), size()}; }

 private:
  Py_buffer buffer_;
};

}  // namespace feedline
