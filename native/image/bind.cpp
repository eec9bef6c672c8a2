#include "image/bindings.h"

namespace feedline::image {

static Submodule submodule("image", [](nb::module_& module) {
  bind_codecs(module);
  bind_pixels(module);
});

}  // namespace feedline::image
