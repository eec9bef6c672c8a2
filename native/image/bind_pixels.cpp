#include <nanobind/stl/string_view.h>

#include "image/bindings.h"
#include "image/colour.h"
#include "image/resize.h"

namespace feedline::image {
namespace {

// [images, height, width, channels]. Only the samples of one row have to be adjacent.
template <typename Sample>
using Batch = nb::ndarray<Sample, nb::ndim<4>, nb::device::cpu>;

template <typename Images>
auto picture(const Images& batch, size_t index) {
  const size_t height = batch.shape(1), width = batch.shape(2), channels = batch.shape(3);
  require(index < batch.shape(0), "there is no such image in the batch");
  require(height && width && channels, "an image is empty");
  require((channels == 1 || batch.stride(3) == 1) &&
              (width == 1 || batch.stride(2) == int64_t(channels)),
          "the rows of an image are not contiguous");
  auto* data = batch.data() + int64_t(index) * batch.stride(0);
  return Picture<std::remove_pointer_t<decltype(data)>>{data, height, width, channels,
                                                        batch.stride(1)};
}

template <typename Sample>
void resize(const Batch<const Sample>& in, std::string_view method, bool antialias,
            const Array<float, 4>& out) {
  require(in.shape(0) == out.shape(0) && in.shape(3) == out.shape(3), "the shapes do not agree");
  require(in.shape(1) && in.shape(2) && out.shape(1) && out.shape(2), "an image is empty");
  const Unlocked unlocked(in.size() + out.size());
  if (method == "bilinear" && !antialias) {
    const Positions rows = half_pixel_positions(in.shape(1), out.shape(1));
    const Positions columns = half_pixel_positions(in.shape(2), out.shape(2));
    for (size_t i = 0; i < in.shape(0); ++i) {
      interpolate(picture(in, i), rows, columns, picture(out, i));
    }
  } else {
    const Taps rows = taps_of(method, antialias, in.shape(1), out.shape(1));
    const Taps columns = taps_of(method, antialias, in.shape(2), out.shape(2));
    for (size_t i = 0; i < in.shape(0); ++i) {
      convolve(picture(in, i), rows, columns, picture(out, i));
    }
  }
}

template <typename Sample>
void crop_boxes(const Batch<const Sample>& in, const Array<const float, 2>& boxes,
                const Array<const int64_t, 1>& indices, bool nearest, float outside,
                const Array<float, 4>& out) {
  require(boxes.shape(1) == 4 && boxes.shape(0) == indices.size() && in.shape(3) == out.shape(3),
          "the shapes do not agree");
  const Unlocked unlocked(out.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    crop_and_resize(picture(in, indices(i)), boxes.data() + 4 * i, nearest, outside,
                    picture(out, i));
  }
}

template <typename Sample>
void warp_images(const Batch<const Sample>& in, const Array<const float, 2>& transforms,
                 bool nearest, const Array<const Sample, 1>& fill, const Array<Sample, 4>& out,
                 int surround) {
  require(surround >= 0 && surround <= int(Surround::kWrap), "there is no such surround");
  require(transforms.shape(1) == 8 && in.shape(3) == out.shape(3) && in.shape(3) == fill.size(),
          "the shapes do not agree");
  const Unlocked unlocked(8 * out.size());
  for (size_t i = 0; i < transforms.shape(0); ++i) {
    warp(picture(in, i), transforms.data() + 8 * i, nearest, Surround(surround), fill.data(),
         picture(out, i));
  }
}

void mirror_images(const Batch<const uint8_t>& in, const Array<const bool>& chosen,
                   const Array<uint8_t, 4>& out) {
  for (size_t axis = 0; axis < 4; ++axis) {
    require(in.shape(axis) == out.shape(axis), "the shapes do not agree");
  }
  require(chosen.size() == in.shape(0), "each image needs one choice");
  const ReleaseIf release(in.size() > kReleaseBytes);
  for (size_t i = 0; i < chosen.size(); ++i) mirror(picture(in, i), chosen(i), picture(out, i));
}

template <auto adjust>
void adjust_rgb(const Array<const float, 2>& in, float amount, const Array<float, 2>& out) {
  require(in.shape(1) == 3 && in.size() == out.size(), "the shapes do not agree");
  const Unlocked unlocked(in.size());
  adjust(in.data(), in.shape(0), amount, out.data());
}

void adjust_contrasts(const Array<const float, 3>& in, float factor, const Array<float, 3>& out) {
  require(in.size() == out.size(), "the shapes do not agree");
  const Unlocked unlocked(in.size());
  for (size_t start = 0; start < in.size(); start += in.shape(1) * in.shape(2)) {
    adjust_contrast(in.data() + start, in.shape(1), in.shape(2), factor, out.data() + start);
  }
}

template <typename Sample>
void bind_resampling(nb::module_& module) {
  module.def("resize", resize<Sample>, "images"_a.noconvert(), "method"_a, "antialias"_a,
             "out"_a.noconvert());
  module.def("crop_and_resize", crop_boxes<Sample>, "images"_a.noconvert(), "boxes"_a, "indices"_a,
             "nearest"_a, "outside"_a, "out"_a.noconvert());
  module.def("warp", warp_images<Sample>, "images"_a.noconvert(), "transforms"_a, "nearest"_a,
             "fill"_a, "out"_a.noconvert(), "surround"_a = 0);
}

}  // namespace

void bind_pixels(nb::module_& module) {
  bind_resampling<uint8_t>(module);
  bind_resampling<float>(module);
  module.def("mirror", mirror_images, "images"_a.noconvert(), "chosen"_a, "out"_a.noconvert());
  module.def("adjust_hue", adjust_rgb<adjust_hue>, "pixels"_a, "amount"_a, "out"_a.noconvert());
  module.def("adjust_saturation", adjust_rgb<adjust_saturation>, "pixels"_a, "amount"_a,
             "out"_a.noconvert());
  module.def("adjust_contrast", adjust_contrasts, "pixels"_a, "amount"_a, "out"_a.noconvert());
}

}  // namespace feedline::image
