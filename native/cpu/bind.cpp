#include "cpu/portable.h"
#include "module.h"

namespace feedline::cpu {
namespace {

Submodule submodule("cpu", [](nb::module_& module) {
  module.def("use_portable", [](bool portable) { portable_only = portable; });
});

}  // namespace
}  // namespace feedline::cpu
