// What the binding files of feedline._native.image share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "gil.h"

namespace feedline::image {

template <typename Sample, size_t Rank>
using Array =
    nanobind::ndarray<Sample, nanobind::ndim<Rank>, nanobind::c_contig, nanobind::device::cpu>;

// Releases the GIL, unless the work is over sooner than taking it back would be.
struct Unlocked : ReleaseIf {
  explicit Unlocked(size_t samples) : ReleaseIf(samples > 16384) {}
};

void bind_codecs(nanobind::module_& module);
void bind_pixels(nanobind::module_& module);

}  // namespace feedline::image
