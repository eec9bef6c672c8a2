// Parts of strings.
#pragma once

#include <optional>

#include "strings/texts.h"

namespace feedline::strings {

// As `bytes.split`. An empty separator means runs of ASCII whitespace.
Rows<Texts> split(const Texts& texts, std::string_view separator, int64_t most_splits);
Rows<Texts> split_bytes(const Texts& texts);
// Both give nothing if any of the text is not UTF-8.
std::optional<Rows<Texts>> split_characters(const Texts& texts);
std::optional<Rows<std::vector<int32_t>>> code_points(const Texts& texts);

std::string_view stripped(std::string_view text);
size_t count_characters(std::string_view text);
// A negative `start` counts from the end, and a negative `length` takes the rest.
std::string_view substring(std::string_view text, int64_t start, int64_t length, bool by_character);

}  // namespace feedline::strings
