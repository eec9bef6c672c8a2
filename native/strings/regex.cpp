#include "strings/regex.h"

#include <stdexcept>

#include "strings/utf8.h"

namespace feedline::strings {
namespace {

constexpr size_t kUnset = SIZE_MAX;
constexpr int32_t kLastPoint = 0x10ffff;

bool is_word(char c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_';
}

bool is_at(int32_t place, std::string_view text, size_t at) {
  const bool is_first = at == 0, is_last = at == text.size();
  switch (place) {
    case kTextStart:
      return is_first;
    case kTextEnd:
      return is_last;
    case kLineStart:
      return is_first || text[at - 1] == '\n';
    case kLineEnd:
      return is_last || text[at] == '\n';
    default:
      const bool differ = (!is_first && is_word(text[at - 1])) != (!is_last && is_word(text[at]));
      return differ == (place == kBoundary);
  }
}

bool contains(const Ranges& ranges, int32_t point) {
  const auto found = std::partition_point(ranges.begin(), ranges.end(),
                                          [&](const auto& range) { return range.second < point; });
  return found != ranges.end() && found->first <= point;
}

bool continues(std::string_view text, size_t at, size_t count) {
  const std::string_view next = text.substr(at, count);
  return next.size() == count && std::all_of(next.begin(), next.end(), continues_character);
}

// As `read_character`, but RE2 takes an encoded surrogate for a character too.
int32_t read_point(std::string_view text, size_t& at) {
  const int32_t point = read_character(text, at);
  if (point != kMalformed || text[at - 1] != '\xed' || !continues(text, at, 2)) return point;
  at += 2;
  return 0xd000 | (text[at - 2] & 0x3f) << 6 | (text[at - 1] & 0x3f);
}

// Moves past a character beyond ASCII, if it is in the ranges.
bool take_wide(const Ranges& ranges, std::string_view text, size_t& at) {
  const uint8_t lead = text[at];
  if (const int32_t point = read_point(text, at); point != kMalformed) {
    return contains(ranges, point);
  }
  // For a set of all such characters, RE2 lets overlong and too large ones through.
  const bool has_all =
      !ranges.empty() && ranges.back().first <= 0x80 && ranges.back().second == kLastPoint;
  const size_t more = lead < 0xf0 ? 2 : 3;
  if (!has_all || lead < 0xe0 || lead > 0xf4 || !continues(text, at, more)) return false;
  return at += more, true;
}

}  // namespace

// The state of one thread's matching, in one text after another.
class Regex::Search {
 public:
  explicit Search(const Regex& regex)
      : regex_(regex), width_((regex.forks_ + 7) / 8), marks_(2 * regex.groups_ + 2) {}

  void begin(std::string_view text) {
    text_ = text;
    forget(0);
  }

  // The leftmost match from `at` on.
  bool find(size_t at) {
    reset_marks();
    // What failed past the last match's end would fail again, but not what led to that end.
    if (const size_t row = (at - base_) * width_; row < used_) std::fill_n(&tried_[row], width_, 0);
    for (;; read_point(text_, at)) {
      if (!regex_.first_.may_end) at = regex_.likely_start(text_, at);
      if ((at - base_) * width_ >= used_) forget(at);
      if (matches(at, false)) return true;
      if (at == text_.size()) return false;
    }
  }

  bool matches(size_t start, bool must_end) {
    const Step* const steps = regex_.steps_.data();
    const Step *const end = steps + regex_.steps_.size(), *step = steps;
    choices_.clear();
    for (size_t at = start;;) {
      if (step != end) {
        if (advance(step, at)) continue;
      } else if (!must_end || at == text_.size()) {
        marks_[0] = start, marks_[1] = at;
        return true;
      }
      for (step = nullptr; !step; choices_.pop_back()) {
        if (choices_.empty()) return false;
        const Choice& choice = choices_.back();
        step = choice.step, at = choice.at;
        if (!step) marks_[choice.mark] = at;
      }
    }
  }

  size_t start() const { return marks_[0]; }
  size_t end() const { return marks_[1]; }
  std::string_view group(size_t number) const {
    const size_t start = marks_[2 * number], end = marks_[2 * number + 1];
    return start <= end && end != kUnset ? text_.substr(start, end - start) : std::string_view();
  }

 private:
  // Where to go on after a failure. Without a step, `at` is the old value of a mark.
  struct Choice {
    const Step* step;
    size_t at, mark;
  };

  bool advance(const Step*& step, size_t& at) {
    switch (step->code) {
      case kCharacter: {
        if (at == text_.size()) return false;
        const Set& set = regex_.sets_[step++->first];
        const uint8_t byte = text_[at];
        if (byte >= 0x80) return take_wide(set.ranges, text_, at);
        return ++at, set.has_ascii[byte];
      }
      case kFork:
        if (!try_once(step->fork, at)) return false;
        choices_.push_back({step + step->second, at, 0});
        [[fallthrough]];
      case kJump:
        return step += step->first, true;
      case kSave:
        choices_.push_back({nullptr, std::exchange(marks_[step->first], at), size_t(step->first)});
        return ++step, true;
      default:
        return is_at(step++->first, text_, at);
    }
  }

  bool try_once(uint32_t fork, size_t at) {
    const size_t row = (at - base_) * width_;
    if (row >= used_) {
      used_ = row + width_;
      if (used_ > tried_.size()) tried_.resize(2 * used_);
    }
    uint8_t& bits = tried_[row + fork / 8];
    const uint8_t bit = 1 << fork % 8;
    return !(std::exchange(bits, bits | bit) & bit);
  }

  void forget(size_t base) {
    std::fill_n(tried_.begin(), std::exchange(used_, 0), 0);
    base_ = base;
  }

  void reset_marks() { std::fill(marks_.begin(), marks_.end(), kUnset); }

  const Regex& regex_;
  std::string_view text_;
  // A bit for each fork, in a row of `width_` bytes for each place from `base_` on.
  std::vector<uint8_t> tried_;
  size_t width_, base_ = 0, used_ = 0;
  std::vector<size_t> marks_;
  std::vector<Choice> choices_;
};

Regex::Regex(const std::vector<Instruction>& program, const std::vector<Ranges>& sets,
             uint16_t groups)
    : groups_(groups) {
  for (const Ranges& ranges : sets) {
    Set& set = sets_.emplace_back();
    set.ranges = ranges;
    for (int32_t point = 0; point < 128; ++point) set.has_ascii[point] = contains(ranges, point);
  }
  for (const auto& [code, first, second] : program) {
    const int64_t here = steps_.size(), size = program.size();
    const auto is_step = [&](int32_t away) { return here + away >= 0 && here + away <= size; };
    // Only a fork goes back, so that every loop has one.
    const bool is_sound = code == kCharacter ? size_t(first) < sets.size()
                          : code == kFork    ? is_step(first) && is_step(second)
                          : code == kJump    ? first > 0 && is_step(first)
                          : code == kSave    ? size_t(first) < 2 * groups_ + 2
                                             : code == kAssert && size_t(first) < kPlaceCount;
    if (!is_sound) throw std::invalid_argument("bad instruction");
    steps_.push_back({Code(code), first, second, uint32_t(forks_)});
    forks_ += code == kFork;
  }
  std::vector<size_t> next{0};
  first_ = bytes_from(next);
  second_ = bytes_from(next);
  // After the first byte of a wide character comes its second.
  std::fill(second_.has + 0x80, second_.has + (first_.has[0xc0] ? 0xc0 : 0x80), true);
  if (second_.may_end) std::fill_n(second_.has, 256, true);
}

Regex::Bytes Regex::bytes_from(std::vector<size_t>& starts) const {
  Bytes bytes;
  std::vector<bool> seen(steps_.size() + 1);
  for (std::vector<size_t> open = std::exchange(starts, {}); !open.empty();) {
    const size_t at = open.back();
    open.pop_back();
    if (seen[at]) continue;
    seen[at] = true;
    if (at == steps_.size()) continue;
    const Step& step = steps_[at];
    if (step.code == kCharacter) {
      const Set& set = sets_[step.first];
      const bool has_wide = !set.ranges.empty() && set.ranges.back().second >= 0x80;
      for (size_t byte = 0; byte < 128; ++byte) bytes.has[byte] |= set.has_ascii[byte];
      if (has_wide) std::fill(bytes.has + 0xc0, bytes.has + 256, true);
      starts.push_back(at + 1);
    } else {
      open.push_back(at + (step.code == kFork || step.code == kJump ? step.first : 1));
      if (step.code == kFork) open.push_back(at + step.second);
    }
  }
  bytes.may_end = seen.back();
  return bytes;
}

size_t Regex::likely_start(std::string_view text, size_t at) const {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const auto fits = [&](size_t i) { return first_.has[bytes[i]] & second_.has[bytes[i + 1]]; };
  while (at + 4 < text.size() && !(fits(at) | fits(at + 1) | fits(at + 2) | fits(at + 3))) at += 4;
  while (at + 1 < text.size() && !fits(at)) ++at;
  return at < text.size() && !first_.has[bytes[at]] ? at + 1 : at;
}

void Regex::match_whole(const Texts& texts, bool* out) const {
  Search search(*this);
  for (size_t i = 0; i < texts.size(); ++i) {
    search.begin(texts[i]);
    out[i] = search.matches(0, true);
  }
}

Texts Regex::replace(const Texts& texts, const Rewrite& rewrite, bool is_global) const {
  for (const auto& piece : rewrite) {
    if (piece.second > int64_t(groups_)) throw std::invalid_argument("no such group");
  }
  Search search(*this);
  Texts out(texts.size(), texts.joined().size());
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::string_view text = texts[i];
    search.begin(text);
    size_t copied = 0;
    for (size_t at = 0, last_end = kUnset; search.find(at);) {
      if (search.end() == last_end) {
        // RE2 takes no empty match where another has just ended, and moves on a character.
        if (at == text.size()) break;
        read_point(text, at);
        continue;
      }
      out.write(text.substr(copied, search.start() - copied));
      for (const auto& [literal, group] : rewrite) {
        out.write(literal);
        if (group >= 0) out.write(search.group(group));
      }
      copied = at = last_end = search.end();
      if (!is_global) break;
    }
    out.add(text.substr(copied));
  }
  return out;
}

}  // namespace feedline::strings
