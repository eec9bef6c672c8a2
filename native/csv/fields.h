// Parses the fields of CSV rows into columns.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "csv/rows.h"

namespace feedline::csv {

enum Type { kInt32, kInt64, kFloat32, kFloat64, kText, kTypeCount };

struct Column {
  size_t field;  // Its place in a row.
  Type type;
  size_t slot;                          // Its place among the columns of its type.
  std::optional<std::string> fallback;  // The text, or the bytes of the number.
};

struct Layout {
  Dialect dialect;
  std::string missing;
  std::vector<Column> columns;  // In order of their fields.
  size_t width;                 // The fields that a row must have.
  bool ignores_rest;            // Whether a row may go on after them.
};

// For each type, a matrix of slots by `rows`. That of kText holds string_views.
struct Output {
  std::array<void*, kTypeCount> matrices;
  size_t rows;
  std::deque<std::string> unescaped;  // Owns the text that is not a part of a row.
};

struct Refusal {
  const char* reason;
  size_t field;  // For the reason "width", the number of fields found.
  std::string_view text;
};

std::optional<Refusal> parse_row(const Layout& layout, std::string_view row, size_t index,
                                 Output& output);

}  // namespace feedline::csv
