#include "csv/numbers.h"

#include <locale.h>
#include <stdlib.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <cerrno>
#include <charconv>
#include <cmath>
#include <string>
#include <type_traits>

namespace feedline::csv {
namespace {

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Without its spaces or a plus sign, which from_chars does not take.
std::string_view bare(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  const bool is_signed = text.size() > 1 && text[0] == '+';
  if (is_signed && text[1] != '-' && text[1] != '+' && !is_space(text[1])) text.remove_prefix(1);
  return text;
}

template <typename Integer>
Reading read_integer(std::string_view text, Integer& value) {
  text = bare(text);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) {
    return Reading::kNotANumber;
  }
  return error == std::errc() ? Reading::kRead : Reading::kOutOfRange;
}

template <typename Float>
Reading read_float(std::string_view text, Float& value) {
  text = bare(text);
  if (text.empty()) return Reading::kNotANumber;
#ifdef __cpp_lib_to_chars
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && stop == text.data() + text.size()) return Reading::kRead;
#endif
  // Slower, but it reads hexadecimal, and tells a number that is too large from one too small.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  if constexpr (std::is_same_v<Float, float>) {
    value = strtof_l(terminated.c_str(), &end, plain);
  } else {
    value = strtod_l(terminated.c_str(), &end, plain);
  }
  if (end != terminated.c_str() + terminated.size()) return Reading::kNotANumber;
  return errno == ERANGE && std::isinf(value) ? Reading::kOutOfRange : Reading::kRead;
}

// Those before any exponent, without the zeros at either end.
std::string_view significant_digits(std::string_view text, char (&room)[32]) {
  size_t size = 0, kept = 0;
  for (const char byte : text) {
    if (byte == 'e' || byte == 'E') break;
    if (byte < '0' || byte > '9' || (!size && byte == '0')) continue;
    if (size < sizeof room) room[size++] = byte;
    if (byte != '0') kept = size;
  }
  return {room, kept};
}

}  // namespace

Reading read_number(std::string_view text, int32_t& value) { return read_integer(text, value); }
Reading read_number(std::string_view text, int64_t& value) { return read_integer(text, value); }
Reading read_number(std::string_view text, float& value) { return read_float(text, value); }
Reading read_number(std::string_view text, double& value) { return read_float(text, value); }

bool prints_as_written(std::string_view text, double value) {
  char room[32];
  const std::string_view digits = significant_digits(text, room);
  if (digits.empty()) return true;
  if (!std::isnormal(value)) return false;
  if (digits.size() <= kSureDigits) return true;
#ifdef __cpp_lib_to_chars
  char printed[64], printed_room[32];
  const auto format = std::chars_format::scientific;
  const size_t size = std::to_chars(printed, printed + 64, value, format).ptr - printed;
  return significant_digits({printed, size}, printed_room) == digits;
#else
  return false;
#endif
}

}  // namespace feedline::csv
