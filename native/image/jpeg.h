// The markers of a JPEG file. Malformed input throws std::invalid_argument.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace feedline::image {

struct JpegHeader {
  int height = 0;
  int width = 0;
  int components = 0;
  int bit_depth = 0;
  bool adobe = false;  // Adobe's marker, which means that CMYK is stored inverted.
};

JpegHeader read_jpeg_header(std::string_view file);

// Whether the file reaches its end-of-image marker.
bool jpeg_is_complete(std::string_view file);

// The same image without two harmless flaws that TurboJPEG refuses in a header: stray bytes between
// segments, and an unknown JFIF version.
std::string tidy_jpeg(std::string_view file);

}  // namespace feedline::image
