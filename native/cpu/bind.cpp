#include "cpu/portable.h"
#include "module.h"

namespace feedline::cpu {
namespace {

void bind(nanobind::module_& module) {
  module.def("use_portable", [](bool portable) { portable_only = portable; });
}

Submodule submodule("cpu", bind);

}  // namespace
}  // namespace feedline::cpu
