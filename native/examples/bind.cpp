#include "examples/bind.h"

#include "examples/varints.h"
#include "module.h"

namespace feedline::examples {
namespace {

// Set once, on import, and never released.
nb::handle numpy_empty;
nb::handle dtype_of[4];

nb::object decode_portably(nb::bytes run) try {
  const Array array(Kind::kInt64, count_varints(view(run)));
  decode_varints_portably(view(run), array.integers());
  return array.object;
} catch (const Malformed& malformed) {
  throw nb::value_error(malformed.cause);
}

void bind(nb::module_& module) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  numpy_empty = nb::object(numpy.attr("empty")).release();
  dtype_of[static_cast<int>(Kind::kBytes)] = numpy.attr("dtype")("object").release();
  dtype_of[static_cast<int>(Kind::kFloat)] = numpy.attr("dtype")("float32").release();
  dtype_of[static_cast<int>(Kind::kInt64)] = numpy.attr("dtype")("int64").release();

  bind_parser(module);
  bind_contents(module);
  bind_writer(module);
  bind_spec_key(module);
  module.def("decode_varints_portably", decode_portably);
}

Submodule examples("examples", bind);

}  // namespace

Array::Array(Kind kind, nb::handle shape) {
  PyObject* const arguments[] = {shape.ptr(), dtype_of[static_cast<int>(kind)].ptr()};
  object = own(PyObject_Vectorcall(numpy_empty.ptr(), arguments, 2, nullptr));
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_WRITABLE)) throw nb::python_error();
  data = buffer.buf;
  PyBuffer_Release(&buffer);
}

void Array::fill_strings(const Feature* features, size_t count) const {
  auto** item = static_cast<PyObject**>(data);
  for (size_t i = 0; i < count; ++i) {
    features[i].for_each_run([&](Bytes string) {
      PyObject* const made = make_bytes(string).release().ptr();
      Py_XDECREF(*item);
      *item++ = made;
    });
  }
}

}  // namespace feedline::examples
