#include "image/jpeg.h"

#include <optional>
#include <stdexcept>
#include <utility>

#include "image/jpeg_baseline.h"

namespace feedline::image {
namespace {

constexpr uint8_t kEndOfImage = 0xD9, kStartOfScan = 0xDA, kJfif = 0xE0, kAdobe = 0xEE;
constexpr uint8_t kBaselineFrame = 0xC0, kHuffmanTables = 0xC4, kQuantizationTables = 0xDB;
constexpr uint8_t kRestartInterval = 0xDD, kComment = 0xFE;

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

// The tables that a file has defined so far, by their numbers.
struct Definitions {
  std::string_view quantization[4], huffman[2][4];

  bool add_quantization(std::string_view body) {
    for (; body.size() >= 65 && uint8_t(body[0]) < 4; body.remove_prefix(65)) {
      quantization[uint8_t(body[0])] = body.substr(1, 64);
    }
    return body.empty();
  }

  bool add_huffman(std::string_view body) {
    while (body.size() >= 17 && !(body[0] & ~0x13)) {
      size_t symbols = 0;
      for (const uint8_t count : body.substr(1, 16)) symbols += count;
      if (symbols > 256 || 17 + symbols > body.size()) return false;
      huffman[body[0] >> 4][body[0] & 3] = body.substr(1, 16 + symbols);
      body.remove_prefix(17 + symbols);
    }
    return body.empty();
  }
};

bool read_layout(std::string_view frame, std::string_view scan, const Definitions& tables,
                 BaselineJpeg& jpeg) {
  const size_t count = frame.size() > 5 ? uint8_t(frame[5]) : 0;
  if ((count != 1 && count != 3) || frame.size() != 6 + 3 * count || frame[0] != 8) return false;
  if (scan.size() != 4 + 2 * count || size_t(scan[0]) != count) return false;
  jpeg.components = count;
  jpeg.height = read_u16(frame, 1);
  jpeg.width = read_u16(frame, 3);
  for (size_t c = 0; c < count; ++c) {
    const uint8_t id = frame[6 + 3 * c], sampling = frame[7 + 3 * c], table = frame[8 + 3 * c];
    const uint8_t codes = scan[2 + 2 * c];
    // Components numbered in any other way may be RGB.
    if (id - uint8_t(frame[6]) != int(c) || id != uint8_t(scan[1 + 2 * c])) return false;
    if (sampling != 0x11 && (c > 0 || (sampling != 0x21 && sampling != 0x22))) return false;
    if (table > 3 || tables.quantization[table].empty() || codes & ~0x33) return false;
    if (c == 0 && count == 3) jpeg.across = sampling >> 4, jpeg.down = sampling & 3;
    jpeg.component[c] = {tables.huffman[0][codes >> 4], tables.huffman[1][codes & 3],
                         tables.quantization[table]};
  }
  // libjpeg takes no longer side, and upsamples narrower images in another way.
  return jpeg.height <= 65500 && jpeg.width <= 65500 && jpeg.width > 4;
}

}  // namespace

std::optional<BaselineJpeg> read_baseline_jpeg(std::string_view file) {
  if (file.substr(0, 3) != "\xFF\xD8\xFF") return {};
  BaselineJpeg jpeg;
  Definitions tables;
  std::string_view frame;
  file.remove_prefix(2);
  for (const char* start = file.data(); const auto segment = next_segment(file);
       start = file.data()) {
    const auto [marker, body] = *segment;
    // libjpeg forgives only some of what may lie between segments, so it is left to judge.
    if (body.data() != start + 4 || read_u16({start, 4}, 2) < 2) break;
    bool usual = (marker & 0xF0) == kJfif || marker == kComment;
    if (marker == kAdobe) usual = body.size() < 12 || body[11] == 1;  // Its code for YCbCr.
    if (marker == kQuantizationTables) usual = tables.add_quantization(body);
    if (marker == kHuffmanTables) usual = tables.add_huffman(body);
    if (marker == kBaselineFrame) usual = std::exchange(frame, body).empty() && !body.empty();
    if (marker == kRestartInterval && body.size() == 2) {
      jpeg.restart_interval = read_u16(body, 0);
    } else if (marker == kStartOfScan && read_layout(frame, body, tables, jpeg)) {
      jpeg.scan = file;
      return jpeg;
    } else if (!usual) {
      break;
    }
  }
  return {};
}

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
