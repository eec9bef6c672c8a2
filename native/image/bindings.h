// What the binding files of feedline._native.image share.
#pragma once

#include "module.h"

namespace feedline::image {

// Releases the GIL, unless the work is over sooner than taking it back would be.
struct Unlocked : ReleaseIf {
  explicit Unlocked(size_t samples) : ReleaseIf(samples > 16384) {}
};

void bind_codecs(nb::module_& module);
void bind_pixels(nb::module_& module);

}  // namespace feedline::image
