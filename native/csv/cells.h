// The one rule by which CSV text is cut, for those who find rows, cells or typed columns.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace feedline::csv {

struct Dialect {
  char delimiter;
  bool quotes;
};

struct Quotation {
  size_t closing;   // The place of the closing quote, or the size of the text if there is none.
  bool is_escaped;  // Whether it holds doubled quotes.
};

// A quote counts only as the first byte of a cell.
inline Quotation quotation_at(std::string_view text, size_t opening) {
  bool is_escaped = false;
  for (size_t at = opening + 1;; at += 2, is_escaped = true) {
    at = text.find('"', at);
    if (at == text.npos) return {text.size(), false};
    if (at + 1 == text.size() || text[at + 1] != '"') return {at, is_escaped};
  }
}

inline size_t find_delimiter(std::string_view row, size_t at, char delimiter) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  // Cells are too short for memchr to pay, so eight bytes are compared at once here.
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (uint64_t word; at + 8 <= row.size(); at += 8) {
    std::memcpy(&word, row.data() + at, 8);
    word ^= kOnes * static_cast<uint8_t>(delimiter);
    if (const uint64_t zeros = (word - kOnes) & ~word & (kOnes << 7)) {
      return at + __builtin_ctzll(zeros) / 8;
    }
  }
  while (at < row.size() && row[at] != delimiter) ++at;
  return at;
}

struct Cell {
  std::string_view text;  // Without the quotes around it, unless they are broken.
  size_t end;             // The place of the delimiter after it, or the size of the row.
  bool is_quoted = false;
  bool is_escaped = false;
  const char* flaw = nullptr;
};

inline Cell cell_at(std::string_view row, size_t start, Dialect dialect) {
  if (!dialect.quotes || start >= row.size() || row[start] != '"') {
    const size_t end = find_delimiter(row, start, dialect.delimiter);
    return {{row.data() + start, end - start}, end};
  }
  const auto [closing, is_escaped] = quotation_at(row, start);
  if (closing == row.size()) {
    return {row.substr(start), find_delimiter(row, start, dialect.delimiter), false, false,
            "unclosed"};
  }
  const size_t end = find_delimiter(row, closing + 1, dialect.delimiter);
  if (end > closing + 1) {
    return {row.substr(start, closing + 2 - start), end, false, false, "unescaped"};
  }
  return {row.substr(start + 1, closing - start - 1), end, true, is_escaped};
}

inline void append_unescaped(std::string_view text, std::string& out) {
  for (size_t i = 0; i < text.size(); i += text[i] == '"' ? 2 : 1) out += text[i];
}

}  // namespace feedline::csv
