#include <stdexcept>
#include <string>

#include "image/png.h"

namespace feedline::image {
namespace {

constexpr size_t kSignatureBytes = 8, kFramingBytes = 12;
constexpr double kSrgbGamma = 0.45455;

uint32_t read_u32(std::string_view bytes, size_t at) {
  uint32_t value = 0;
  for (size_t i = 0; i < 4; ++i) value = value << 8 | uint8_t(bytes[at + i]);
  return value;
}

struct Chunk {
  std::string_view whole, type, body;

  // Bit by bit: only the few small chunks that describe the pixels come here.
  bool intact() const {
    uint32_t crc = ~0u;
    for (const uint8_t byte : whole.substr(4, 4 + body.size())) {
      crc ^= byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
    }
    return ~crc == read_u32(whole, whole.size() - 4);
  }

  std::string_view checked_body(size_t max_size) const {
    if (body.size() > max_size || !intact()) {
      throw std::invalid_argument("its " + std::string(type) + " chunk is damaged");
    }
    return body;
  }
};

Chunk first_chunk(std::string_view rest) {
  if (rest.size() < kFramingBytes || read_u32(rest, 0) > rest.size() - kFramingBytes) {
    throw std::invalid_argument("it is cut short");
  }
  const size_t size = read_u32(rest, 0);
  return {rest.substr(0, size + kFramingBytes), rest.substr(4, 4), rest.substr(8, size)};
}

PngHeader read_ihdr(const Chunk& chunk) {
  if (chunk.type != "IHDR" || chunk.body.size() != 13) {
    throw std::invalid_argument("it does not start with an IHDR chunk");
  }
  const std::string_view body = chunk.checked_body(13);
  constexpr int kSamplesOfColorType[] = {1, 0, 3, 1, 2, 0, 4};
  const int depth = uint8_t(body[8]), color_type = uint8_t(body[9]);
  PngHeader header;
  header.width = read_u32(body, 0);
  header.height = read_u32(body, 4);
  header.bit_depth = depth;
  header.samples = color_type < 7 ? kSamplesOfColorType[color_type] : 0;
  header.indexed = color_type == 3;
  header.interlaced = body[12] == 1;
  const bool packed = depth == 1 || depth == 2 || depth == 4;
  const bool valid_depth =
      depth == 8 || (depth == 16 && !header.indexed) || (packed && header.samples == 1);
  if (!header.samples || !valid_depth) {
    throw std::invalid_argument("there is no colour type " + std::to_string(color_type) +
                                " of bit depth " + std::to_string(depth));
  }
  if (body[10] || body[11] || uint8_t(body[12]) > 1) {
    throw std::invalid_argument("its compression, filter or interlace method is unknown");
  }
  if (!header.width || !header.height || (header.width | header.height) >> 31) {
    throw std::invalid_argument("its height or width is out of range");
  }
  return header;
}

// Like libpng, ignores a tRNS chunk that does not fit the image.
bool fits_as_transparency(const PngHeader& header, size_t size) {
  if (header.indexed) return size <= header.palette.size() / 3;
  return header.samples % 2 == 1 && size == 2 * size_t(header.samples);
}

}  // namespace

PngHeader read_png_header(std::string_view file) {
  if (file.size() < kSignatureBytes) throw std::invalid_argument("it is cut short");
  file.remove_prefix(kSignatureBytes);
  PngHeader header = read_ihdr(first_chunk(file));
  bool srgb = false;
  for (Chunk chunk = first_chunk(file); chunk.type != "IDAT"; chunk = first_chunk(file)) {
    const size_t size = chunk.body.size();
    if (chunk.type == "IEND") throw std::invalid_argument("it has no IDAT chunk");
    if (chunk.type == "PLTE" && header.indexed) header.palette = chunk.checked_body(3 * 256);
    if (chunk.type == "tRNS" && fits_as_transparency(header, size)) {
      header.transparency = chunk.checked_body(256);
    }
    if (chunk.type == "gAMA" && size == 4 && read_u32(chunk.body, 0) && chunk.intact()) {
      header.gamma = read_u32(chunk.body, 0) * 1e-5;
    }
    srgb |= chunk.type == "sRGB";
    file.remove_prefix(chunk.whole.size());
  }
  if (header.indexed && header.palette.size() < 3) throw std::invalid_argument("it has no palette");
  if (srgb) header.gamma = kSrgbGamma;
  header.rest = file;
  return header;
}

std::vector<std::string_view> png_stream(const PngHeader& header) {
  std::vector<std::string_view> pieces;
  std::string_view rest = header.rest;
  for (Chunk chunk = first_chunk(rest); chunk.type != "IEND"; chunk = first_chunk(rest)) {
    if (chunk.type == "IDAT") pieces.push_back(chunk.body);
    rest.remove_prefix(chunk.whole.size());
  }
  return pieces;
}

}  // namespace feedline::image
