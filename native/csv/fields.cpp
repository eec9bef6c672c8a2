#include "csv/fields.h"

#include <cstring>

#include "csv/numbers.h"

namespace feedline::csv {
namespace {

struct Field {
  std::string_view text;  // Without the quotes around it.
  size_t end;             // The place of the delimiter after it, or the size of the row.
  bool is_escaped = false;
  const char* flaw = nullptr;
};

Field quoted_field(std::string_view row, size_t start, char delimiter) {
  bool is_escaped = false;
  for (size_t at = start + 1;; at += 2, is_escaped = true) {
    at = row.find('"', at);
    if (at == row.npos) return {row.substr(start), row.size(), false, "unclosed"};
    if (at + 1 == row.size() || row[at + 1] == delimiter) {
      return {row.substr(start + 1, at - start - 1), at + 1, is_escaped};
    }
    if (row[at + 1] != '"') return {row.substr(start, at + 2 - start), at, false, "unescaped"};
  }
}

// A row with no quote or line break, as most are, needs only its delimiters found.
bool is_plain(std::string_view row, bool quotes) {
  const auto lacks = [&](char byte) { return row.find(byte) == row.npos; };
  return lacks('\n') && lacks('\r') && (!quotes || lacks('"'));
}

size_t find_delimiter(std::string_view row, size_t at, char delimiter) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  // Fields are too short for memchr to pay, so eight bytes are compared at once here.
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

Field next_field(std::string_view row, size_t start, Dialect dialect, bool plain) {
  if (!plain && dialect.quotes && start < row.size() && row[start] == '"') {
    return quoted_field(row, start, dialect.delimiter);
  }
  const size_t end = find_delimiter(row, start, dialect.delimiter);
  Field field{{row.data() + start, end - start}, end};
  if (!plain && !is_plain(field.text, dialect.quotes)) {
    field.flaw = is_plain(field.text, false) ? "stray quote" : "line break";
  }
  return field;
}

std::string unescape(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (size_t i = 0; i < text.size(); i += text[i] == '"' ? 2 : 1) result += text[i];
  return result;
}

template <typename Number>
const char* store_number(const Column& column, std::string_view text, bool is_missing, void* matrix,
                         size_t place) {
  Number& value = static_cast<Number*>(matrix)[place];
  if (is_missing) {
    std::memcpy(&value, column.fallback->data(), sizeof value);
    return nullptr;
  }
  const Reading reading = read_number(text, value);
  return reading == Reading::kRead ? nullptr : reading == Reading::kOutOfRange ? "range" : "number";
}

// Returns the reason for refusing the text, if there is one.
const char* store(const Column& column, std::string_view text, bool is_missing, size_t index,
                  Output& output) {
  if (is_missing && !column.fallback) return "required";
  void* matrix = output.matrices[column.type];
  const size_t place = column.slot * output.rows + index;
  switch (column.type) {
    case kInt32:
      return store_number<int32_t>(column, text, is_missing, matrix, place);
    case kInt64:
      return store_number<int64_t>(column, text, is_missing, matrix, place);
    case kFloat32:
      return store_number<float>(column, text, is_missing, matrix, place);
    case kFloat64:
      return store_number<double>(column, text, is_missing, matrix, place);
    default:
      static_cast<std::string_view*>(matrix)[place] = is_missing ? *column.fallback : text;
      return nullptr;
  }
}

}  // namespace

std::optional<Refusal> parse_row(const Layout& layout, std::string_view row, size_t index,
                                 Output& output) {
  const bool plain = is_plain(row, layout.dialect.quotes);
  auto column = layout.columns.begin();
  // A wrong number of fields explains a bad value, so it is the one to report.
  std::optional<Refusal> bad_value;
  size_t count = 0;
  for (size_t at = 0; at <= row.size() && !(layout.ignores_rest && count == layout.width);) {
    Field field = next_field(row, at, layout.dialect, plain);
    if (field.flaw) return Refusal{field.flaw, count, field.text};
    if (column != layout.columns.end() && column->field == count) {
      if (field.is_escaped) field.text = output.unescaped.emplace_back(unescape(field.text));
      const bool is_missing = field.text.empty() || field.text == layout.missing;
      const char* reason = store(*column++, field.text, is_missing, index, output);
      if (reason && !bad_value) bad_value = Refusal{reason, count, field.text};
    }
    at = field.end + 1;
    ++count;
  }
  if (count != layout.width) return Refusal{"width", count, row};
  return bad_value;
}

}  // namespace feedline::csv
