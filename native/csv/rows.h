// Finds where the rows of CSV text end, which depends on quotes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "csv/cells.h"

namespace feedline::csv {

struct Row {
  std::string_view text;  // Without its line end.
  int64_t end;            // Where the next row starts.
  int64_t line;           // The line ends before it.
  bool misquoted;         // A quoted field is never closed, or goes on after its closing quote.
};

struct Rows {
  std::vector<Row> rows;
  int64_t lines = 0;  // The line ends up to the end of the last row.
};

// The whole rows at the start of `data`. A line ends with LF, CRLF or CR, and if `is_last`, also
// with the data.
Rows split_rows(std::string_view data, Dialect dialect, bool is_last, bool skip_empty,
                size_t max_rows);

}  // namespace feedline::csv
