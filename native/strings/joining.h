// Strings from their parts. Callers check that row splits fit the values.
#pragma once

#include "strings/texts.h"

namespace feedline::strings {

// Each part has `count` strings, or one that stands in every place.
Texts join_places(const std::vector<const Texts*>& parts, size_t count, std::string_view separator);
Texts join_rows(const Texts& texts, const Splits& splits, std::string_view separator);
// Leaves out the numbers that are no characters.
Texts encode_rows(const int64_t* points, const Splits& splits);

struct NgramSettings {
  std::vector<uint32_t> widths;
  std::string_view separator, left, right;
  uint32_t most_padding;
  bool keeps_short_rows;
};

Rows<Texts> ngrams(const Texts& texts, const Splits& splits, const NgramSettings& settings);

}  // namespace feedline::strings
