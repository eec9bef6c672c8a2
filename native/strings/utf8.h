// Reads and writes one character of UTF-8.
#pragma once

#include <cstdint>
#include <string_view>

namespace feedline::strings {

constexpr int32_t kMalformed = -1;

inline bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

inline bool is_character(int64_t point) {
  return point >= 0 && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
}

// Moves `at`, which is inside the text, past a character or past one malformed byte.
inline int32_t read_character(std::string_view text, size_t& at) {
  const uint8_t lead = text[at++];
  if (lead < 0x80) return lead;
  const size_t more = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
  if (lead < 0xc0 || lead > 0xf4 || more > text.size() - at) return kMalformed;
  int32_t point = lead & (0x3f >> more);
  for (size_t i = 0; i < more; ++i) {
    if (!continues_character(text[at + i])) return kMalformed;
    point = point << 6 | (text[at + i] & 0x3f);
  }
  constexpr int32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
  if (point < kLeast[more] || !is_character(point)) return kMalformed;
  at += more;
  return point;
}

inline std::string_view encode_character(int32_t point, char (&buffer)[4]) {
  const size_t more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  for (size_t i = more; i > 0; --i, point >>= 6) buffer[i] = 0x80 | (point & 0x3f);
  buffer[0] = kLeads[more] | point;
  return {buffer, more + 1};
}

}  // namespace feedline::strings
