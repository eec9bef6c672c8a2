// Runs the programs that strings/re2.py compiles.
#pragma once

#include <array>
#include <string>
#include <utility>

#include "strings/texts.h"

namespace feedline::strings {

// In the order of `Code` and `Place` in re2.py.
enum Code { kCharacter, kFork, kJump, kSave, kAssert, kCodeCount };
enum Place { kTextStart, kTextEnd, kLineStart, kLineEnd, kBoundary, kNoBoundary, kPlaceCount };

// A code and two arguments. A fork tries the step that is `first` away, and then `second`.
using Instruction = std::array<int32_t, 3>;
// The first and last code point of each range, in rising order.
using Ranges = std::vector<std::pair<int32_t, int32_t>>;
// Pairs of a literal and the group that follows it, or -1.
using Rewrite = std::vector<std::pair<std::string, int32_t>>;

// A backtracking matcher that never tries a fork twice at one place, so that its time is at most
// the text's length times the program's. To run off the program's end is to match.
class Regex {
 public:
  Regex(const std::vector<Instruction>& program, const std::vector<Ranges>& sets, uint16_t groups);

  void match_whole(const Texts& texts, bool* out) const;
  Texts replace(const Texts& texts, const Rewrite& rewrite, bool is_global) const;

 private:
  class Search;

  struct Step {
    Code code;
    int32_t first, second;
    uint32_t fork;  // How many forks come before it.
  };

  struct Set {
    bool has_ascii[128] = {};
    Ranges ranges;
  };

  // Those with which a character of a match can begin, and whether the match can end before it.
  struct Bytes {
    bool has[256] = {};
    bool may_end = false;
  };

  // Of the character that these steps take first. They become the steps that follow it.
  Bytes bytes_from(std::vector<size_t>& starts) const;
  // The next place whose two bytes could begin a match, or the end.
  size_t likely_start(std::string_view text, size_t at) const;

  std::vector<Step> steps_;
  std::vector<Set> sets_;
  size_t groups_, forks_ = 0;
  Bytes first_, second_;
};

}  // namespace feedline::strings
