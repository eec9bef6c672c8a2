// Sorts a column's cells by how they are written, so that one cell can be judged for many.
#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

#include "csv/bind.h"
#include "csv/numbers.h"

namespace feedline::csv {
namespace {

// Writes the cell with 9 for each digit but a leading zero. Returns the number of digits.
size_t write_shape(std::string_view cell, std::string& shape) {
  shape.assign(cell);
  size_t digits = 0;
  bool follows_digit = false;
  for (char& byte : shape) {
    const bool is_digit = byte >= '0' && byte <= '9';
    if (is_digit && (follows_digit || byte != '0')) byte = '9';
    digits += follows_digit = is_digit;
  }
  return digits;
}

// Returns whether float64 may change the number. A shape tells whether int64 can hold it.
bool classify(std::string_view cell, std::string& shape) {
  const size_t digits = write_shape(cell, shape);
  const auto is_exponent = [](char byte) { return byte == 'e' || byte == 'E'; };
  if (!digits || (digits <= kSureDigits && std::none_of(cell.begin(), cell.end(), is_exponent))) {
    return false;
  }
  if (int64_t whole; digits > 18 && read_number(cell, whole) == Reading::kOutOfRange) shape += '!';
  std::string pointed(cell);
  if (const size_t comma = cell.find(','); comma != cell.npos) pointed[comma] = '.';
  double value;
  const Reading reading = read_number(pointed, value);
  if (reading == Reading::kNotANumber) shape.assign(cell).insert(0, 1, '?');  // It stands alone.
  return reading != Reading::kRead || !prints_as_written(pointed, value);
}

nb::tuple cell_shapes(nb::handle text, Int64s bounds) {
  const Buffer buffer(text);
  const size_t count = bounds.size() ? bounds.size() - 1 : 0;
  std::unordered_map<std::string, size_t> firsts;
  std::vector<int64_t> doubtful;
  {
    const GilRelease release;
    std::string shape, previous;
    for (size_t i = 0; i < count; ++i) {
      const size_t start = bounds(i), end = bounds(i + 1);
      require(start <= end && end <= buffer.size(), "a cell lies outside the text");
      if (start == end) continue;
      if (classify(buffer.view().substr(start, end - start), shape)) doubtful.push_back(i);
      if (shape == previous) continue;
      firsts.try_emplace(shape, i);
      previous.swap(shape);
    }
  }
  nb::dict shapes;
  for (const auto& [shape, first] : firsts) shapes[bytes_of(shape)] = first;
  return nb::make_tuple(shapes, nb::bytes(doubtful.data(), 8 * doubtful.size()));
}

}  // namespace

void bind_shapes(nb::module_& module) { module.def("cell_shapes", cell_shapes); }

}  // namespace feedline::csv
