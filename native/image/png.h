// Everything in PNG but deflate. Malformed input throws std::invalid_argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace feedline::image {

// The chunks that come before the pixels. The views point into the file.
struct PngHeader {
  size_t height = 0;
  size_t width = 0;
  int bit_depth = 0;
  int samples = 0;  // Stored for each pixel: 1 for a palette index.
  bool indexed = false;
  bool interlaced = false;
  double gamma = 1;
  std::string_view palette;
  std::string_view transparency;
  std::string_view rest;  // The file from its first IDAT chunk on.

  int channels() const { return !indexed ? samples : transparency.empty() ? 3 : 4; }
};

PngHeader read_png_header(std::string_view file);

// The pieces of the zlib stream, whose own checksum covers them.
std::vector<std::string_view> png_stream(const PngHeader& header);

// The size of that stream once inflated.
size_t png_scanline_bytes(const PngHeader& header);

// Turns the inflated stream into height * width * channels samples, as TensorFlow converts them.
template <typename Sample>
void decode_png_scanlines(const PngHeader& header, std::string_view scanlines, int channels,
                          Sample* out);

// Undoes a row's filter. `above` is the row before it, already unfiltered.
void unfilter_row(int filter, const uint8_t* in, const uint8_t* above, size_t size,
                  size_t pixel_bytes, uint8_t* out);

// Writes each row as a filter byte and the row under the filter likely to deflate best.
void filter_rows(const uint8_t* rows, size_t height, size_t row_bytes, size_t pixel_bytes,
                 uint8_t* out);

}  // namespace feedline::image
