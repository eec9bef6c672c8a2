// What the binding files of feedline._native.image share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "gil.h"

namespace feedline::image {

template <typename Sample, size_t Rank>
using Array =
    nanobind::ndarray<Sample, nanobind::ndim<Rank>, nanobind::c_contig, nanobind::device::cpu>;

// Releases the GIL, unless the work is over sooner than taking it back would be.
class Unlocked {
 public:
  explicit Unlocked(size_t samples) {
    if (samples > 16384) release_.emplace();
  }

 private:
  std::optional<GilRelease> release_;
};

void bind_codecs(nanobind::module_& module);
void bind_pixels(nanobind::module_& module);

}  // namespace feedline::image
