#include <nanobind/stl/string_view.h>

#include <array>
#include <memory>

#include "array_rows.h"
#include "image/bindings.h"
#include "image/colour.h"
#include "image/jpeg_decoder.h"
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

// None, one number for all images, or a list with one for each.
template <typename Number>
class EachImage {
 public:
  EachImage(nb::handle given, size_t count) {
    if (nb::isinstance<nb::list>(given)) {
      for (const nb::handle each : given) numbers_.push_back(nb::cast<Number>(each));
      require(numbers_.size() == count, "each image needs one number");
    } else if (!given.is_none()) {
      shared_ = nb::cast<Number>(given);
    }
  }

  std::optional<Number> operator[](size_t i) const {
    return numbers_.empty() ? shared_ : numbers_[i];
  }

 private:
  std::optional<Number> shared_;
  std::vector<Number> numbers_;
};

// [images, height, width, channels] of any SampleType, with the means and deviations to apply.
struct Output {
  Output(nb::handle array, int type, nb::handle means, nb::handle deviations)
      : rows(array, true),
        shape(shape_of(array)),
        writer(rows.data, shape[2] * shape[3], SampleType(type)) {
    require(type >= 0 && type <= int(SampleType::kUint8) &&
                rows.size == shape[1] * shape[2] * shape[3] * sample_bytes(SampleType(type)),
            "the output has another type");
    if (means.is_none()) return;
    const Buffer first(means), second(deviations);
    require(first.size() == second.size() && first.size() >= sizeof(float),
            "each mean needs a deviation");
    writer.normalize_by(static_cast<const float*>(first->buf),
                        static_cast<const float*>(second->buf), first.size() / sizeof(float));
  }

  static std::array<size_t, 4> shape_of(nb::handle object) {
    auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
    require(PyArray_NDIM(array) == 4 && PyArray_ISALIGNED(array), "the output is no batch");
    const auto side = [&](int axis) { return size_t(PyArray_DIM(array, axis)); };
    require(side(1) && side(2) && side(3), "an image is empty");
    return {side(0), side(1), side(2), side(3)};
  }

  size_t size() const { return shape[0] * shape[1] * shape[2] * shape[3]; }

  const Rows rows;
  const std::array<size_t, 4> shape;
  RowWriter writer;
};

template <typename Sample>
void normalize(const Batch<const Sample>& in, nb::handle array, int type, nb::handle means,
               nb::handle deviations) {
  Output out(array, type, means, deviations);
  for (size_t axis = 0; axis < 4; ++axis) {
    require(in.shape(axis) == out.shape[axis], "the shapes do not agree");
  }
  const Unlocked unlocked(in.size());
  for (size_t i = 0; i < in.shape(0); ++i) out.writer.copy(picture(in, i));
}

template <typename Sample>
void resize(const Batch<const Sample>& in, std::string_view method, bool antialias, bool flips,
            nb::handle array, int type, nb::handle means, nb::handle deviations) {
  Output out(array, type, means, deviations);
  require(in.shape(0) == out.shape[0] && in.shape(3) == out.shape[3], "the shapes do not agree");
  require(in.shape(1) && in.shape(2), "an image is empty");
  const Unlocked unlocked(in.size() + out.size());
  if (method == "bilinear" && !antialias) {
    const Positions rows = half_pixel_positions(in.shape(1), out.shape[1]);
    const Positions columns = half_pixel_positions(in.shape(2), out.shape[2], flips);
    for (size_t i = 0; i < in.shape(0); ++i) interpolate(picture(in, i), rows, columns, out.writer);
  } else {
    require(!flips, "only plain bilinear resizing flips");
    const Taps rows = taps_of(method, antialias, in.shape(1), out.shape[1]);
    const Taps columns = taps_of(method, antialias, in.shape(2), out.shape[2]);
    for (size_t i = 0; i < in.shape(0); ++i) convolve(picture(in, i), rows, columns, out.writer);
  }
}

struct Crop {
  nb::bytes file;
  size_t top, left, height, width;
  bool flips;
};

// The GIL is given up once for all of them: small images take less time than getting it back can.
size_t decode_and_resize_jpegs(const nb::tuple& given, nb::handle array, int type, nb::handle means,
                               nb::handle deviations) {
  Output out(array, type, means, deviations);
  require(out.shape[0] == given.size() && out.shape[3] == 3, "each file needs an image in colour");
  std::vector<Crop> crops;
  std::vector<std::string_view> files;
  for (size_t i = 0; i < given.size() && !given[i].is_none(); ++i) {
    const auto crop = nb::cast<nb::tuple>(given[i]);
    const auto side = [&](size_t at) { return nb::cast<uint16_t>(crop[at]); };
    crops.push_back({nb::cast<nb::bytes>(crop[0]), side(1), side(2), side(3), side(4),
                     nb::cast<bool>(crop[5])});
    files.push_back(view_of(crops.back().file));
  }
  const Unlocked unlocked(out.size() + (files.empty() ? 0 : 4 * files[0].size()));
  for (size_t i = 0; i < crops.size(); ++i) {
    const size_t height = crops[i].height, width = crops[i].width;
    const auto jpeg = read_usual_jpeg(files[i]);
    if (!jpeg || height > jpeg->height || width > jpeg->width) return i;
    const std::unique_ptr<uint8_t[]> pixels(new uint8_t[height * width * 3]);
    const ptrdiff_t stride = width * 3;
    if (!decode_jpeg(*jpeg, crops[i].top, crops[i].left,
                     {pixels.get(), height, width, 3, stride})) {
      return i;
    }
    interpolate<uint8_t>({pixels.get(), height, width, 3, stride},
                         half_pixel_positions(height, out.shape[1]),
                         half_pixel_positions(width, out.shape[2], crops[i].flips), out.writer);
  }
  return crops.size();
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

// Each of the last three is one number, or has one for each image.
void copy_windows(const Batch<const uint8_t>& in, const Array<uint8_t, 4>& out, nb::handle tops,
                  nb::handle lefts, nb::handle mirrored) {
  require(in.shape(0) == out.shape(0) && in.shape(3) == out.shape(3), "the shapes do not agree");
  const size_t count = in.shape(0);
  const EachImage<int64_t> top(tops, count), left(lefts, count), mirrors(mirrored, count);
  const ReleaseIf release(out.size() > kReleaseBytes);
  for (size_t i = 0; i < count; ++i) {
    copy_window(picture(in, i), *top[i], *left[i], *mirrors[i], picture(out, i));
  }
}

void pick_from_images(const Batch<const uint8_t>& in, const Array<const int64_t, 1>& rows,
                      const Array<const int64_t, 1>& columns, const Array<uint8_t, 4>& out) {
  require(in.shape(0) == out.shape(0) && rows.size() == out.shape(1) &&
              columns.size() == out.shape(2) && in.shape(3) == out.shape(3),
          "the shapes do not agree");
  for (size_t y = 0; y < rows.size(); ++y) require(size_t(rows(y)) < in.shape(1), "no such row");
  for (size_t x = 0; x < columns.size(); ++x) {
    require(size_t(columns(x)) < in.shape(2), "no such column");
  }
  const Unlocked unlocked(out.size());
  for (size_t i = 0; i < in.shape(0); ++i) {
    pick_pixels(picture(in, i), rows.data(), columns.data(), picture(out, i));
  }
}

template <typename Sample>
void change_images(const Array<const Sample, 3>& in, const Array<Sample, 3>& out,
                   nb::handle brightness, nb::handle contrast, nb::handle saturation,
                   nb::handle hue, bool clips) {
  const size_t count = in.shape(0), pixels = in.shape(1), channels = in.shape(2);
  require(in.size() == out.size(), "the shapes do not agree");
  require(channels == 3 || (saturation.is_none() && hue.is_none()), "the pixels are not RGB");
  const EachImage<float> amounts[] = {
      {brightness, count}, {contrast, count}, {saturation, count}, {hue, count}};
  const Unlocked unlocked(in.size());
  for (size_t i = 0, at = 0; at < in.size(); ++i, at += pixels * channels) {
    const ColourChange change{amounts[0][i], amounts[1][i], amounts[2][i], amounts[3][i], clips};
    change_colours(in.data() + at, pixels, channels, change, out.data() + at);
  }
}

template <typename Sample>
void bind_samples(nb::module_& module) {
  module.def("normalize", normalize<Sample>, "images"_a.noconvert(), "out"_a, "type"_a,
             "means"_a.none(), "deviations"_a.none());
  module.def("resize", resize<Sample>, "images"_a.noconvert(), "method"_a, "antialias"_a, "flips"_a,
             "out"_a, "type"_a, "means"_a.none(), "deviations"_a.none());
  module.def("crop_and_resize", crop_boxes<Sample>, "images"_a.noconvert(), "boxes"_a, "indices"_a,
             "nearest"_a, "outside"_a, "out"_a.noconvert());
  module.def("warp", warp_images<Sample>, "images"_a.noconvert(), "transforms"_a, "nearest"_a,
             "fill"_a, "out"_a.noconvert(), "surround"_a = 0);
  module.def("change_colours", change_images<Sample>, "pixels"_a.noconvert(), "out"_a.noconvert(),
             "brightness"_a = nb::none(), "contrast"_a = nb::none(), "saturation"_a = nb::none(),
             "hue"_a = nb::none(), "clips"_a = false);
}

}  // namespace

void bind_pixels(nb::module_& module) {
  bind_samples<uint8_t>(module);
  bind_samples<float>(module);
  module.def("decode_and_resize_jpegs", decode_and_resize_jpegs, "crops"_a, "out"_a, "type"_a,
             "means"_a.none(), "deviations"_a.none());
  module.def("pick_pixels", pick_from_images, "images"_a.noconvert(), "rows"_a, "columns"_a,
             "out"_a.noconvert());
  module.def("copy_windows", copy_windows, "images"_a.noconvert(), "out"_a.noconvert(), "tops"_a,
             "lefts"_a, "mirrored"_a);
}

}  // namespace feedline::image
