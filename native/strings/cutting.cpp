#include "strings/cutting.h"

#include <stdexcept>
#include <string>

#include "csv/cells.h"
#include "strings/utf8.h"

namespace feedline::strings {
namespace {

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

size_t find_space(std::string_view text, size_t at) {
  // Eight bytes at a time, up to the first that is a space or a control character.
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (; at + 8 <= text.size(); at += 8) {
    const uint64_t word = load(text.data() + at);
    if (const uint64_t low = (word - kOnes * '!') & ~word & (kOnes << 7)) {
      at += __builtin_ctzll(low) / 8;
      break;
    }
  }
  while (at < text.size() && !is_space(text[at])) ++at;
  return at;
}

void split_at_spaces(std::string_view text, uint64_t most, Texts& out) {
  for (size_t at = 0;; --most) {
    while (at < text.size() && is_space(text[at])) ++at;
    if (at == text.size()) return;
    const size_t end = most ? find_space(text, at) : text.size();
    out.add({text.data() + at, end - at});
    at = end;
  }
}

void split_at(std::string_view text, std::string_view separator, uint64_t most, Texts& out) {
  for (size_t at = 0; at <= text.size(); --most) {
    const size_t end = !most                   ? text.size()
                       : separator.size() == 1 ? csv::find_delimiter(text, at, separator[0])
                                               : std::min(text.find(separator, at), text.size());
    out.add({text.data() + at, end - at});
    at = end + separator.size();
  }
}

template <typename Values, typename Add>
std::optional<Rows<Values>> each_character(const Texts& texts, Values values, Add add) {
  Rows<Values> rows{std::move(values)};
  for (size_t i = 0; i < texts.size(); ++i, rows.end_row()) {
    const std::string_view text = texts[i];
    for (size_t at = 0; at < text.size();) {
      const size_t start = at;
      const int32_t point = read_character(text, at);
      if (point == kMalformed) return std::nullopt;
      add(rows.values, point, std::string_view(text.data() + start, at - start));
    }
  }
  return rows;
}

size_t skip_characters(std::string_view text, size_t at, uint64_t count) {
  for (; count && at < text.size(); --count) {
    do ++at;
    while (at < text.size() && continues_character(text[at]));
  }
  return at;
}

}  // namespace

Rows<Texts> split(const Texts& texts, std::string_view separator, int64_t most_splits) {
  const size_t bytes = texts.joined().size();
  Rows<Texts> rows{Texts(texts.size() + bytes / 8, bytes)};
  const uint64_t most = most_splits < 0 ? UINT64_MAX : most_splits;
  for (size_t i = 0; i < texts.size(); ++i, rows.end_row()) {
    separator.empty() ? split_at_spaces(texts[i], most, rows.values)
                      : split_at(texts[i], separator, most, rows.values);
  }
  return rows;
}

Rows<Texts> split_bytes(const Texts& texts) {
  const std::string_view all = texts.joined();
  Texts bytes(all.size(), all.size());
  for (const char& byte : all) bytes.add({&byte, 1});
  return {std::move(bytes), Splits(texts.bounds(), texts.bounds() + texts.size() + 1)};
}

std::optional<Rows<Texts>> split_characters(const Texts& texts) {
  const size_t bytes = texts.joined().size();
  return each_character(texts, Texts(bytes, bytes),
                        [](Texts& out, int32_t, std::string_view text) { out.add(text); });
}

std::optional<Rows<std::vector<int32_t>>> code_points(const Texts& texts) {
  std::vector<int32_t> points;
  points.reserve(texts.joined().size());
  return each_character(texts, std::move(points),
                        [](auto& out, int32_t point, std::string_view) { out.push_back(point); });
}

std::string_view stripped(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

size_t count_characters(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), continues_character);
}

std::string_view substring(std::string_view text, int64_t start, int64_t length,
                           bool by_character) {
  int64_t size = text.size();
  if (by_character && size) size = 1 + count_characters(text.substr(1));
  if (by_character && length < 0) {
    throw std::invalid_argument("len cannot be negative with unit='UTF8_CHAR'");
  }
  if (start > size || start < -size) {
    throw std::invalid_argument("pos " + std::to_string(start) + " is outside a string of length " +
                                std::to_string(size));
  }
  if (start < 0) start += size;
  if (!by_character) return text.substr(start, length < 0 ? text.npos : length);
  const size_t first = skip_characters(text, 0, start);
  return text.substr(first, skip_characters(text, first, length) - first);
}

}  // namespace feedline::strings
