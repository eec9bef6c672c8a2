#include "module.h"

#include <utility>
#include <vector>

#define FEEDLINE_LOADS_NUMPY
#include "numpy_api.h"

namespace feedline {
namespace {

using Binding = std::pair<const char*, void (*)(nanobind::module_&)>;

std::vector<Binding>& bindings() {
  static std::vector<Binding> all;
  return all;
}

}  // namespace

Submodule::Submodule(const char* name, void (*bind)(nanobind::module_&)) {
  bindings().emplace_back(name, bind);
}

}  // namespace feedline

NB_MODULE(_native, module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nanobind::python_error();
  // Objects that a daemon thread still holds at exit are not leaks.
  nanobind::set_leak_warnings(false);
  for (const auto& [name, bind] : feedline::bindings()) {
    nanobind::module_ submodule = module.def_submodule(name);
    bind(submodule);
  }
}
