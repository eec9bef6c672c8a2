// Picks those rows of JSON that show something new about the types of their values.
//
// This is no parser: it checks little, and picks any row that it does not understand.
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include "csv/numbers.h"
#include "module.h"

namespace feedline::json {
namespace {

constexpr size_t kNone = std::string_view::npos;

// What a value is, besides the first byte of an object, an array, a string or a word.
enum Sort : char { kUnknown, kFloat, kInteger, kLongInteger };

uint64_t mixed(uint64_t hash, uint64_t more) {
  hash = (hash ^ more) * 0x9e3779b97f4a7c15 + 1;
  return hash ^ hash >> 29;
}

size_t closing_quote(std::string_view row, size_t opening) {
  for (size_t at = opening; (at = row.find('"', at + 1)) != kNone;) {
    size_t slashes = 0;
    while (row[at - 1 - slashes] == '\\') ++slashes;
    if (slashes % 2 == 0) return at;
  }
  return kNone;
}

char sort_of(std::string_view token) {
  if (token == "true" || token == "false") return 't';
  if (token == "null") return 'n';
  bool is_whole = true, has_exponent = false;
  for (const char byte : token) {
    if ((byte >= '0' && byte <= '9') || byte == '-') continue;
    if (byte != '.' && byte != 'e' && byte != 'E' && byte != '+') return kUnknown;
    is_whole = false;
    has_exponent |= byte != '.';
  }
  if (token.size() <= csv::kSureDigits && !has_exponent) return is_whole ? kInteger : kFloat;
  if (int64_t value; is_whole) {
    if (csv::read_number(token, value) != csv::Reading::kRead) return kUnknown;
    constexpr int64_t kExact = int64_t{1} << 53;
    return -kExact <= value && value < kExact ? kInteger : kLongInteger;
  }
  double value;
  const bool is_read = csv::read_number(token, value) == csv::Reading::kRead;
  return is_read && csv::prints_as_written(token, value) ? kFloat : kUnknown;
}

class Picker {
 public:
  bool is_telling(std::string_view row) {
    if (!read(row)) return true;
    bool is_new = false;
    for (size_t i = 0; i < found_.size(); ++i) {
      // Most values are like those at the same turn in the row before.
      if (i >= latest_.size() || latest_[i] != found_[i]) is_new |= facts_.insert(found_[i]).second;
    }
    latest_.swap(found_);
    return is_new;
  }

 private:
  // Finds a hash of the place and the sort of each value. Returns whether it understood the row.
  bool read(std::string_view row) {
    bool wants_key = false, is_over = false;
    uint64_t place = 0;  // A hash of the keys and arrays around the next value.
    open_.clear();
    found_.clear();
    const auto note = [&](char sort) { found_.push_back(mixed(place, sort)); };
    for (size_t at = 0; at < row.size(); ++at) {
      const char byte = row[at];
      if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n') continue;
      if (open_.empty() && (is_over || byte != '{')) return false;
      if (byte == ':') continue;
      if (byte == '{' || byte == '[') {
        note(byte);
        open_.push_back({place = mixed(place, byte), wants_key = byte == '{'});
      } else if (byte == '}' || byte == ']') {
        open_.pop_back();
        is_over = open_.empty();
      } else if (byte == ',') {
        std::tie(place, wants_key) = open_.back();
      } else if (byte == '"') {
        const size_t end = closing_quote(row, at);
        if (end == kNone) return false;
        const std::string_view text = row.substr(at + 1, end - at - 1);
        at = end;
        if (!std::exchange(wants_key, false)) {
          note(byte);
          continue;
        }
        // Such an object may stand for a single value, and an escape may hide either key.
        if (text == "float" || text == "base64" || text.find("\\u00") != kNone) return false;
        place = mixed(place, std::hash<std::string_view>()(text));
      } else {
        size_t end = at + 1;
        while (end < row.size() && row[end] > ' ' && row[end] != ',' && (row[end] | 32) != '}') {
          ++end;
        }
        const char sort = sort_of(row.substr(at, end - at));
        if (sort == kUnknown) return false;
        note(sort);
        at = end - 1;
      }
    }
    return is_over;
  }

  std::unordered_set<uint64_t> facts_;
  std::vector<uint64_t> found_, latest_;
  std::vector<std::pair<uint64_t, bool>> open_;
};

nb::list telling_rows(nb::tuple rows) {
  std::vector<std::string_view> texts;
  for (const nb::handle row : rows) {
    if (!is_bytes(row)) throw nb::type_error("a row is bytes");
    texts.push_back(view_of(row));
  }
  std::vector<size_t> places;
  {
    const GilRelease release;
    Picker picker;
    for (size_t i = 0; i < texts.size(); ++i) {
      if (picker.is_telling(texts[i])) places.push_back(i);
    }
  }
  nb::list found;
  for (const size_t place : places) found.append(place);
  return found;
}

Submodule submodule("json", [](nb::module_& module) { module.def("telling_rows", telling_rows); });

}  // namespace
}  // namespace feedline::json
