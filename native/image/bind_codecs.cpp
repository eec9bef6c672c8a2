#include <cstring>
#include <vector>

#include "cpu/vectors.h"
#include "image/bindings.h"
#include "image/gif.h"
#include "image/jpeg.h"
#include "image/jpeg_decoder.h"
#include "image/png.h"

namespace feedline::image {
namespace {

uint8_t* samples_of(nb::handle blank) { return reinterpret_cast<uint8_t*>(data_of(blank)); }

bool decode_jpeg_window(const nb::bytes& file, size_t top, size_t left,
                        const Array<uint8_t, 3>& out) {
  const auto jpeg = read_usual_jpeg(view_of(file));
  if (!jpeg) return false;
  const Unlocked unlocked(out.size() + 4 * file.size());
  return decode_jpeg(*jpeg, top, left,
                     {out.data(), out.shape(0), out.shape(1), out.shape(2),
                      ptrdiff_t(out.shape(1) * out.shape(2))});
}

nb::list decode_jpeg_batch(const nb::tuple& files, const Array<uint8_t, 4>& out) {
  if (files.size() != out.shape(0)) throw std::invalid_argument("the batch has another size");
  std::vector<std::string_view> views;
  for (const nb::handle file : files) views.push_back(view_of(nb::cast<nb::bytes>(file)));
  std::vector<size_t> declined;
  {
    const Unlocked unlocked(out.size());
    const size_t height = out.shape(1), width = out.shape(2), channels = out.shape(3);
    Picture<uint8_t> picture{out.data(), height, width, channels, ptrdiff_t(width * channels)};
    for (size_t i = 0; i < views.size(); ++i, picture.data = picture.row(height)) {
      const auto jpeg = read_usual_jpeg(views[i]);
      const bool fits = jpeg && jpeg->height == height && jpeg->width == width;
      if (!fits || !decode_jpeg(*jpeg, 0, 0, picture)) declined.push_back(i);
    }
  }
  nb::list indices;
  for (const size_t i : declined) indices.append(i);
  return indices;
}

nb::tuple compressed_png(const nb::bytes& file) {
  const PngHeader header = read_png_header(view_of(file));
  const auto pieces = png_stream(header);
  size_t size = 0;
  for (const auto piece : pieces) size += piece.size();
  const nb::object stream = blank_bytes(size);
  uint8_t* out = samples_of(stream);
  {
    const Unlocked unlocked(size / 16);
    for (const auto piece : pieces) {
      std::memcpy(out, piece.data(), piece.size());
      out += piece.size();
    }
  }
  return nb::make_tuple(stream, png_scanline_bytes(header));
}

template <typename Sample>
void png_pixels(const nb::bytes& file, const nb::bytes& scanlines, const Array<Sample, 3>& out) {
  const PngHeader header = read_png_header(view_of(file));
  const size_t channels = out.shape(2);
  if (out.shape(0) != header.height || out.shape(1) != header.width || channels - 1 > 3) {
    throw std::invalid_argument("the output does not have the image's shape");
  }
  const std::string_view inflated = view_of(scanlines);
  const Unlocked unlocked(out.size());
  decode_png_scanlines(header, inflated, channels, out.data());
}

nb::object png_scanlines(const Array<const uint8_t, 3>& pixels) {
  require(pixels.size(), "the image is empty");
  const nb::object scanlines = blank_bytes(pixels.size() + pixels.shape(0));
  uint8_t* out = samples_of(scanlines);
  {
    const Unlocked unlocked(pixels.size());
    filter_rows(pixels.data(), pixels.shape(0), pixels.shape(1) * pixels.shape(2), pixels.shape(2),
                out);
  }
  return scanlines;
}

Picture<uint8_t> rgb_picture(const Array<uint8_t, 3>& out) {
  require(out.size() && out.shape(2) == 3, "the output is no image in colour");
  return {out.data(), out.shape(0), out.shape(1), 3, ptrdiff_t(3 * out.shape(1))};
}

void bmp_pixels(const nb::bytes& file, size_t start, size_t stride, bool is_upside_down,
                const Array<uint8_t, 3>& array) {
  const Picture<uint8_t> out = rgb_picture(array);
  const std::string_view rows = view_of(file).substr(start);
  require(stride >= out.row_size() && rows.size() / stride >= out.height, "the file is too short");
  const Unlocked unlocked(array.size());
  cpu::vectorized([&] {
    for (size_t y = 0; y < out.height; ++y) {
      const char* __restrict from = rows.data() + y * stride;
      uint8_t* __restrict to = out.row(is_upside_down ? out.height - 1 - y : y);
      for (size_t i = 0, size = out.row_size(); i < size; i += 3) {
        to[i] = from[i + 2], to[i + 1] = from[i + 1], to[i + 2] = from[i];
      }
    }
  });
}

size_t gif_pixels(const nb::bytes& file, size_t start, const nb::bytes& palette, bool is_interlaced,
                  const Array<uint8_t, 3>& array) {
  const Picture<uint8_t> out = rgb_picture(array);
  const std::string_view data = view_of(file).substr(start), colours = view_of(palette);
  const Unlocked unlocked(array.size());
  const size_t size = decode_gif_frame(data, colours, is_interlaced, out);
  return size ? start + size : 0;
}

}  // namespace

void bind_codecs(nb::module_& module) {
  module.def("jpeg_header", [](const nb::bytes& file) {
    const JpegHeader header = read_jpeg_header(view_of(file));
    return nb::make_tuple(header.height, header.width, header.components, header.bit_depth,
                          header.adobe);
  });
  module.def("jpeg_is_baseline", [](const nb::bytes& file) {
    const auto jpeg = read_usual_jpeg(view_of(file));
    return can_decode_jpeg() && jpeg && !jpeg->is_progressive;
  });
  module.def("jpeg_is_complete",
             [](const nb::bytes& file) { return jpeg_is_complete(view_of(file)); });
  module.def("tidy_jpeg", [](const nb::bytes& file) { return bytes_of(tidy_jpeg(view_of(file))); });
  module.def("decode_jpeg_window", decode_jpeg_window, "file"_a, "top"_a, "left"_a,
             "out"_a.noconvert());
  module.def("decode_jpeg_batch", decode_jpeg_batch, "files"_a, "out"_a.noconvert());
  module.def("png_header", [](const nb::bytes& file) {
    const PngHeader header = read_png_header(view_of(file));
    return nb::make_tuple(header.height, header.width, header.channels(), header.bit_depth);
  });
  module.def("compressed_png", compressed_png);
  module.def("png_pixels", png_pixels<uint8_t>, "file"_a, "scanlines"_a, "out"_a.noconvert());
  module.def("png_pixels", png_pixels<uint16_t>, "file"_a, "scanlines"_a, "out"_a.noconvert());
  module.def("png_scanlines", png_scanlines);
  module.def("bmp_pixels", bmp_pixels, "file"_a, "start"_a, "stride"_a, "is_upside_down"_a,
             "out"_a.noconvert());
  module.def("gif_pixels", gif_pixels, "file"_a, "start"_a, "palette"_a, "is_interlaced"_a,
             "out"_a.noconvert());
}

}  // namespace feedline::image
