#include "csv/fields.h"

#include <cstring>

#include "csv/numbers.h"

namespace feedline::csv {
namespace {

// A row with no quote or line break, as most are, needs only its delimiters found.
bool is_plain(std::string_view row, bool quotes) {
  const auto lacks = [&](char byte) { return row.find(byte) == row.npos; };
  return lacks('\n') && lacks('\r') && (!quotes || lacks('"'));
}

// TensorFlow also refuses a quote or a line break in a field that is not quoted.
Cell next_field(std::string_view row, size_t start, Dialect dialect, bool plain) {
  Cell field = cell_at(row, start, {dialect.delimiter, dialect.quotes && !plain});
  if (!plain && !field.is_quoted && !field.flaw && !is_plain(field.text, dialect.quotes)) {
    field.flaw = is_plain(field.text, false) ? "stray quote" : "line break";
  }
  return field;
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
    Cell field = next_field(row, at, layout.dialect, plain);
    if (field.flaw) return Refusal{field.flaw, count, field.text};
    if (column != layout.columns.end() && column->field == count) {
      if (field.is_escaped) {
        append_unescaped(field.text, output.unescaped.emplace_back());
        field.text = output.unescaped.back();
      }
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
