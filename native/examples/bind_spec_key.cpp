// The cache key of a parsing spec. A map function looks its parser up once a record, and walking
// the spec in Python would cost more than the parsing.
#include <atomic>

#include "examples/bind.h"
#include "examples/writer.h"

namespace feedline::examples {
namespace {

class SpecKey {
 public:
  explicit SpecKey(nb::handle describe) : describe_(describe) {}

  Bytes bytes() const { return out_.bytes(); }

  // Returns false for a value that cannot be told apart from others by its content.
  bool add(PyObject* value, int depth = 0) {
    constexpr int kMaxDepth = 72;  // A spec, a feature, and a default of NumPy's highest rank.
    if (depth > kMaxDepth) return false;
    if (PyList_CheckExact(value)) return add_items('[', value, depth);
    if (value == Py_None) return add_tag('N');
    if (PyUnicode_CheckExact(value)) {
      Py_ssize_t size;
      const char* text = PyUnicode_AsUTF8AndSize(value, &size);
      if (!text) throw nb::python_error();
      return add_string('s', {text, static_cast<size_t>(size)});
    }
    if (PyTuple_Check(value)) return add_type(Py_TYPE(value)) && add_items('(', value, depth);
    if (PyType_Check(value)) return add_tag('T') && add_type(value);
    if (PyBytes_CheckExact(value)) return add_string('b', view(value));
    if (PyFloat_CheckExact(value)) return add_word('f', PyFloat_AsDouble(value));
    if (PyLong_CheckExact(value) || PyBool_Check(value)) {
      int overflow;
      const int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
      return !overflow && add_word(PyBool_Check(value) ? '?' : 'i', integer);
    }
    if (PyDict_CheckExact(value)) {
      add_tag('{');
      const nb::object copy = own(PyDict_Copy(value));  // Another thread may edit the spec.
      PyObject *key, *item;
      for (Py_ssize_t at = 0; PyDict_Next(copy.ptr(), &at, &key, &item);) {
        if (!add(key, depth + 1) || !add(item, depth + 1)) return false;
      }
      return add_tag(')');
    }
    const nb::object described = describe_(nb::handle(value));
    return !described.is_none() && add_tag('D') && add(described.ptr(), depth + 1);
  }

 private:
  bool add_tag(char tag) {
    char* at = out_.room(1);
    *at = tag;
    out_.end_at(at + 1);
    return true;
  }

  template <typename Word>
  bool add_word(char tag, Word word) {
    char* at = out_.room(1 + sizeof word);
    *at = tag;
    std::memcpy(at + 1, &word, sizeof word);
    out_.end_at(at + 1 + sizeof word);
    return true;
  }

  bool add_string(char tag, Bytes string) {
    if (string.size() > UINT32_MAX) return false;
    add_word(tag, static_cast<uint32_t>(string.size()));
    out_.append(string);
    return true;
  }

  // Types are numbered as they are first seen, and kept, so that no other takes their address.
  bool add_type(void* type) {
    constexpr uint8_t kMostTypes = 64;
    static std::atomic<void*> known[kMostTypes];
    for (uint8_t i = 0; i < kMostTypes; ++i) {
      void* none = nullptr;
      if (!known[i] && known[i].compare_exchange_strong(none, type)) Py_IncRef((PyObject*)type);
      if (known[i] == type) return add_word('t', i);
    }
    return false;
  }

  // `describe_` runs Python code, during which another thread may change a list.
  bool add_items(char tag, PyObject* sequence, int depth) {
    add_tag(tag);
    const nb::tuple items = tag == '(' ? nb::borrow<nb::tuple>(sequence) : nb::tuple(sequence);
    for (const nb::handle item : items) {
      if (!add(item.ptr(), depth + 1)) return false;
    }
    return add_tag(')');
  }

  nb::handle describe_;
  Output out_;
};

nb::object spec_key(nb::handle spec, nb::handle describe) {
  SpecKey key(describe);
  return key.add(spec.ptr()) ? bytes_of(key.bytes()) : nb::none();
}

}  // namespace

void bind_spec_key(nb::module_& module) {
  module.def("spec_key", spec_key, nb::arg("spec").none(), nb::arg("describe"));
}

}  // namespace feedline::examples
