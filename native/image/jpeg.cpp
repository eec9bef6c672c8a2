#include "image/jpeg.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "image/jpeg_decoder.h"

namespace feedline::image {
namespace {

constexpr uint8_t kEndOfImage = 0xD9, kStartOfScan = 0xDA, kJfif = 0xE0, kAdobe = 0xEE;
constexpr uint8_t kBaselineFrame = 0xC0, kHuffmanTables = 0xC4, kQuantizationTables = 0xDB;
constexpr uint8_t kProgressiveFrame = 0xC2, kRestartInterval = 0xDD, kComment = 0xFE;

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

bool read_frame(std::string_view frame, const Definitions& tables, Jpeg& jpeg) {
  const size_t count = frame.size() > 5 ? uint8_t(frame[5]) : 0;
  if ((count != 1 && count != 3) || frame.size() != 6 + 3 * count || frame[0] != 8) return false;
  jpeg.components = count;
  jpeg.height = read_u16(frame, 1);
  jpeg.width = read_u16(frame, 3);
  for (size_t c = 0; c < count; ++c) {
    const uint8_t id = frame[6 + 3 * c], sampling = frame[7 + 3 * c], table = frame[8 + 3 * c];
    // Components numbered in any other way may be RGB.
    if (id - uint8_t(frame[6]) != int(c)) return false;
    if (sampling != 0x11 && (c > 0 || (sampling != 0x21 && sampling != 0x22))) return false;
    if (table > 3 || tables.quantization[table].empty()) return false;
    if (c == 0 && count == 3) jpeg.across = sampling >> 4, jpeg.down = sampling & 3;
    jpeg.quantization[c] = tables.quantization[table];
  }
  // libjpeg takes no longer side, and upsamples narrower images in another way.
  return jpeg.height > 0 && jpeg.height <= 65500 && jpeg.width <= 65500 && jpeg.width > 4;
}

bool read_scan_parts(std::string_view body, uint8_t first_id, size_t components,
                     const Definitions& tables, Jpeg::Scan& scan) {
  scan.count = body.empty() ? 0 : uint8_t(body[0]);
  if (scan.count < 1 || scan.count > components || body.size() != 4 + 2 * scan.count) return false;
  for (size_t i = 0; i < scan.count; ++i) {
    const size_t c = uint8_t(body[1 + 2 * i]) - first_id;
    const uint8_t codes = body[2 + 2 * i];
    if (c >= components || (i && c <= scan.parts[i - 1].component) || codes & ~0x33) return false;
    scan.parts[i] = {c, tables.huffman[0][codes >> 4], tables.huffman[1][codes & 3]};
  }
  return true;
}

// The lowest bit of each coefficient that scans have given. libjpeg warns of scans out of order,
// and smooths an image that lacks some, so those files are left to it.
class Progress {
 public:
  Progress() { std::fill_n(low_bits_, 3 * 64, kUnseen); }

  // `band` is the last three bytes of the scan's header.
  bool add(std::string_view band, Jpeg::Scan& scan) {
    const int high_bit = uint8_t(band[2]) >> 4;
    scan.first = uint8_t(band[0]), scan.last = uint8_t(band[1]), scan.low_bit = band[2] & 15;
    scan.refines = high_bit > 0;
    if (scan.first > scan.last || scan.last > (scan.first ? 63 : 0)) return false;
    if (scan.low_bit > 13 || (scan.refines && scan.low_bit != high_bit - 1)) return false;
    for (size_t i = 0; i < scan.count; ++i) {
      int* own = low_bits_ + 64 * scan.parts[i].component;
      if (scan.first && (i > 0 || own[0] == kUnseen)) return false;
      for (int k = scan.first; k <= scan.last; ++k) {
        if (std::exchange(own[k], scan.low_bit) != (high_bit ? high_bit : kUnseen)) return false;
      }
    }
    return true;
  }

  bool is_complete(size_t components) const {
    return std::all_of(low_bits_, low_bits_ + 64 * components, [](int bit) { return bit == 0; });
  }

 private:
  static constexpr int kUnseen = -1;
  int low_bits_[3 * 64];
};

}  // namespace

std::optional<Jpeg> read_usual_jpeg(std::string_view file) {
  if (file.substr(0, 3) != "\xFF\xD8\xFF") return {};
  Jpeg jpeg;
  Definitions tables;
  Progress progress;
  std::string_view frame;
  size_t restart_interval = 0;
  bool follows_scan = false;
  file.remove_prefix(2);
  for (const char* start = file.data(); const auto segment = next_segment(file);
       start = file.data()) {
    const auto [marker, body] = *segment;
    if (std::exchange(follows_scan, marker == kStartOfScan)) {
      const char* after_marker = marker == kEndOfImage ? file.data() : body.data() - 2;
      jpeg.scans.back().coded = {start, size_t(after_marker - start)};
      start = after_marker - 2;
      if (marker == kEndOfImage && progress.is_complete(jpeg.components)) return jpeg;
    }
    // libjpeg forgives only some of what may lie between segments, so it is left to judge.
    if (marker == kEndOfImage || body.data() != start + 4 || read_u16({start, 4}, 2) < 2) break;
    bool usual = (marker & 0xF0) == kJfif || marker == kComment;
    if (marker == kAdobe) usual = body.size() < 12 || body[11] == 1;  // Its code for YCbCr.
    if (marker == kQuantizationTables) usual = jpeg.scans.empty() && tables.add_quantization(body);
    if (marker == kHuffmanTables) usual = tables.add_huffman(body);
    if (marker == kBaselineFrame || marker == kProgressiveFrame) {
      usual = std::exchange(frame, body).empty() && !body.empty();
      jpeg.is_progressive = marker == kProgressiveFrame;
    }
    if (marker == kRestartInterval && body.size() == 2) {
      usual = true, restart_interval = read_u16(body, 0);
    }
    if (marker == kStartOfScan && (!jpeg.scans.empty() || read_frame(frame, tables, jpeg))) {
      Jpeg::Scan& scan = jpeg.scans.emplace_back();
      scan.restart_interval = restart_interval, scan.coded = file;
      usual = read_scan_parts(body, frame[6], jpeg.components, tables, scan);
      if (usual && !jpeg.is_progressive && scan.count == jpeg.components) return jpeg;
      usual = usual && jpeg.is_progressive && progress.add(body.substr(body.size() - 3), scan);
    }
    if (!usual) break;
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
