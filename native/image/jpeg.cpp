#include "image/jpeg.h"

#include <optional>
#include <stdexcept>

namespace feedline::image {
namespace {

constexpr uint8_t kEndOfImage = 0xD9, kStartOfScan = 0xDA, kJfif = 0xE0, kAdobe = 0xEE;

struct Segment {
  uint8_t marker;
  std::string_view body;
};

int read_u16(std::string_view bytes, size_t at) {
  return uint8_t(bytes[at]) << 8 | uint8_t(bytes[at + 1]);
}

// Stuffed bytes, padding, restart markers and the start of the image carry no segment.
bool stands_alone(uint8_t marker) {
  return marker <= 0x01 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD8);
}

bool starts_frame(uint8_t marker) {
  return (marker & 0xF0) == 0xC0 && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

// Takes the next segment off `rest`, passing over coded pixels and stray bytes as decoders do.
std::optional<Segment> next_segment(std::string_view& rest) {
  while (true) {
    const size_t at = rest.find('\xFF');
    if (at == rest.npos || at + 1 == rest.size()) return {};
    rest.remove_prefix(at + 1);
    const uint8_t marker = rest[0];
    if (stands_alone(marker)) continue;
    rest.remove_prefix(1);
    if (marker == kEndOfImage) return Segment{marker, {}};
    if (rest.size() < 2) return {};
    const size_t length = read_u16(rest, 0);
    if (length > rest.size()) return {};
    const Segment segment{marker, rest.substr(2, length < 2 ? 0 : length - 2)};
    rest.remove_prefix(2 + segment.body.size());
    return segment;
  }
}

}  // namespace

JpegHeader read_jpeg_header(std::string_view file) {
  JpegHeader header;
  while (const auto segment = next_segment(file)) {
    const auto [marker, body] = *segment;
    if (marker == kAdobe && body.size() >= 12 && body.substr(0, 5) == "Adobe") header.adobe = true;
    if (starts_frame(marker)) {
      if (header.components) throw std::invalid_argument("it has two frame headers");
      if (body.size() < 6) throw std::invalid_argument("its frame header is too short");
      header.bit_depth = uint8_t(body[0]);
      header.height = read_u16(body, 1);
      header.width = read_u16(body, 3);
      header.components = uint8_t(body[5]);
      if (!header.height || !header.width || !header.components) {
        throw std::invalid_argument("its height, width or number of channels is zero");
      }
    }
    if (marker == kEndOfImage) throw std::invalid_argument("it ends before its pixels");
    if (marker == kStartOfScan) {
      if (!header.components) throw std::invalid_argument("it has no frame header");
      return header;
    }
  }
  throw std::invalid_argument("it is cut short in its header");
}

bool jpeg_is_complete(std::string_view file) {
  while (const auto segment = next_segment(file)) {
    if (segment->marker == kEndOfImage) return true;
  }
  return false;
}

std::string tidy_jpeg(std::string_view file) {
  std::string tidy = "\xFF\xD8";
  while (const auto segment = next_segment(file)) {
    const auto [marker, body] = *segment;
    const size_t length = body.size() + 2;
    tidy += {'\xFF', char(marker), char(length >> 8), char(length)};
    tidy += body;
    if (marker == kJfif && body.size() > 5 && body.substr(0, 4) == "JFIF") {
      tidy[tidy.size() - body.size() + 5] = 1;
    }
    if (marker == kStartOfScan) break;
  }
  return tidy += file;
}

}  // namespace feedline::image
