// Reads numbers from text, whatever the locale. Spaces around a number are allowed.
#pragma once

#include <cstdint>
#include <string_view>

namespace feedline::csv {

enum class Reading { kRead, kNotANumber, kOutOfRange };

Reading read_number(std::string_view text, int32_t& value);
Reading read_number(std::string_view text, int64_t& value);
Reading read_number(std::string_view text, float& value);
Reading read_number(std::string_view text, double& value);

// Float64 keeps every number of up to this many digits that is well inside its range.
constexpr size_t kSureDigits = 15;

// Whether `value`, which was read from `text`, is sure to print as the same number again.
bool prints_as_written(std::string_view text, double value);

}  // namespace feedline::csv
