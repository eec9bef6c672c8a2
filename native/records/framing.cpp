#include "records/framing.h"

#include <algorithm>

#include "records/crc32c.h"
#include "words.h"

namespace feedline::records {
namespace {

uint32_t checksum(const char* data, size_t size) {
  const uint32_t crc = crc32c(data, size);
  return ((crc >> 15) | (crc << 17)) + 0xA282EAD8;
}

bool data_is_intact(const char* frame, size_t length) {
  return checksum(frame + kHeaderBytes, length) == load<uint32_t>(frame + kHeaderBytes + length);
}

}  // namespace

std::optional<uint64_t> stated_length(std::string_view data) {
  if (data.size() < kHeaderBytes || checksum(data.data(), 8) != load<uint32_t>(data.data() + 8)) {
    return std::nullopt;
  }
  return load<uint64_t>(data.data());
}

bool is_intact(std::string_view frame) {
  return frame.size() >= kFrameBytes && stated_length(frame) == frame.size() - kFrameBytes &&
         data_is_intact(frame.data(), frame.size() - kFrameBytes);
}

void split_frames(std::string_view data, uint64_t max_length, size_t max_records,
                  std::vector<int64_t>& bounds) {
  size_t at = bounds.back();
  while (bounds.size() <= max_records && at + kFrameBytes <= data.size()) {
    const auto length = stated_length(data.substr(at));
    if (!length || *length > max_length || *length > data.size() - at - kFrameBytes) return;
    if (!data_is_intact(data.data() + at, *length)) return;
    at += *length + kFrameBytes;
    bounds.push_back(at);
  }
}

void hop_frames(std::string_view data, uint64_t max_length, std::vector<int64_t>& bounds) {
  max_length = std::min(max_length, uint64_t{1} << 62);  // Keeps the sums below from wrapping.
  for (size_t at = bounds.back(); at < data.size();) {
    const auto length = stated_length(data.substr(at));
    if (!length || *length > max_length) return;
    at += *length + kFrameBytes;
    bounds.push_back(at);
  }
}

std::optional<size_t> find_header(std::string_view data) {
  for (size_t at = 0; at + kHeaderBytes <= data.size(); ++at) {
    // Four random bytes match once in 4 GB; the top of a real length is also zero.
    if (load<uint16_t>(data.data() + at + 6) == 0 && stated_length(data.substr(at))) return at;
  }
  return std::nullopt;
}

char* write_frame(std::string_view record, char* out) {
  store<uint64_t>(out, record.size());
  store<uint32_t>(out + 8, checksum(out, 8));
  std::copy(record.begin(), record.end(), out + kHeaderBytes);
  store<uint32_t>(out + kHeaderBytes + record.size(), checksum(record.data(), record.size()));
  return out + record.size() + kFrameBytes;
}

void split_lines(std::string_view data, uint64_t max_length, size_t max_records,
                 std::vector<int64_t>& bounds) {
  for (size_t at = bounds.back(); bounds.size() <= max_records;) {
    const size_t end = data.find('\n', at);
    if (end == data.npos || end - at > max_length) return;
    at = end + 1;
    bounds.push_back(at);
  }
}

std::string_view without_line_end(std::string_view line) {
  if (!line.empty() && line.back() == '\n') line.remove_suffix(1);
  while (!line.empty() && line.back() == '\r') line.remove_suffix(1);
  return line;
}

}  // namespace feedline::records
