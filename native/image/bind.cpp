#include "image/bindings.h"
#include "module.h"

namespace feedline::image {

static Submodule submodule("image", [](nanobind::module_& module) {
  bind_codecs(module);
  bind_pixels(module);
});

}  // namespace feedline::image
