#include "csv/rows.h"

#include <algorithm>

namespace feedline::csv {
namespace {

// The next place of one byte, for positions that only grow. Each stretch is searched once.
class Next {
 public:
  Next(std::string_view data, char byte) : data_(data), byte_(byte), found_(search(0)) {}

  size_t from(size_t at) { return found_ < at ? found_ = search(at) : found_; }

 private:
  size_t search(size_t at) const { return std::min(data_.find(byte_, at), data_.size()); }

  std::string_view data_;
  char byte_;
  size_t found_;
};

int64_t count_line_ends(std::string_view text) {
  int64_t count = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    count += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
  }
  return count;
}

}  // namespace

Rows split_rows(std::string_view data, Dialect dialect, bool is_last, bool skip_empty,
                size_t max_rows) {
  const size_t size = data.size();
  Next feed(data, '\n'), carriage(data, '\r'), quote(data, '"');
  const auto line_end = [&](size_t at) { return std::min(feed.from(at), carriage.from(at)); };
  Rows result;
  int64_t lines = 0;
  for (size_t start = 0; start < size && result.rows.size() < max_rows;) {
    size_t end = line_end(start);
    bool misquoted = false, is_multiline = false;
    for (size_t at = start; dialect.quotes && quote.from(at) < end;) {
      const size_t opening = quote.from(at);
      at = opening + 1;
      if (opening > start && data[opening - 1] != dialect.delimiter) continue;
      const size_t closing = quotation_at(data, opening).closing;
      at = std::min(closing + 1, size);
      is_multiline |= closing > end;
      end = line_end(at);
      misquoted |= closing == size || (at < end && data[at] != dialect.delimiter);
    }
    // A last CR may be the first half of a CRLF.
    if (!is_last && (end == size || (end + 1 == size && data[end] == '\r'))) break;
    const size_t next = std::min(end + (data.substr(end, 2) == "\r\n" ? 2 : 1), size);
    const std::string_view text = data.substr(start, end - start);
    const int64_t line = lines;
    lines += 1 + (is_multiline ? count_line_ends(text) : 0);
    if (!skip_empty || !text.empty()) {
      result.rows.push_back({text, static_cast<int64_t>(next), line, misquoted});
      result.lines = lines;
    }
    start = next;
  }
  return result;
}

}  // namespace feedline::csv
