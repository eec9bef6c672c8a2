#include "strings/joining.h"

#include "strings/utf8.h"

namespace feedline::strings {
namespace {

template <typename Part>
void add_joined(int64_t start, int64_t stop, Part part, std::string_view separator, Texts& out) {
  for (int64_t at = start; at < stop; ++at) {
    if (at > start) out.write(separator);
    out.write(part(at));
  }
  out.finish();
}

}  // namespace

Texts join_places(const std::vector<const Texts*>& parts, size_t count,
                  std::string_view separator) {
  size_t bytes = 0;
  for (const Texts* part : parts) bytes += part->joined().size() + count * separator.size();
  Texts out(count, bytes);
  for (size_t i = 0; i < count; ++i) {
    const auto part = [&](size_t at) { return (*parts[at])[parts[at]->size() == 1 ? 0 : i]; };
    add_joined(0, parts.size(), part, separator, out);
  }
  return out;
}

Texts join_rows(const Texts& texts, const Splits& splits, std::string_view separator) {
  Texts out(splits.size() - 1, texts.joined().size() + texts.size() * separator.size());
  const auto part = [&](size_t at) { return texts[at]; };
  for (size_t row = 1; row < splits.size(); ++row) {
    add_joined(splits[row - 1], splits[row], part, separator, out);
  }
  return out;
}

Texts encode_rows(const int64_t* points, const Splits& splits) {
  Texts out(splits.size() - 1, splits.back());
  char buffer[4];
  for (size_t row = 1; row < splits.size(); ++row, out.finish()) {
    for (int64_t at = splits[row - 1]; at < splits[row]; ++at) {
      if (is_character(points[at])) out.write(encode_character(points[at], buffer));
    }
  }
  return out;
}

Rows<Texts> ngrams(const Texts& texts, const Splits& splits, const NgramSettings& settings) {
  const size_t kinds = settings.widths.size();
  Rows<Texts> rows{Texts(kinds * texts.size(), 2 * kinds * texts.joined().size())};
  for (size_t row = 1; row < splits.size(); ++row, rows.end_row()) {
    const int64_t start = splits[row - 1], stop = splits[row], most = settings.most_padding;
    const auto part = [&](int64_t at) {
      return at < start ? settings.left : at < stop ? texts[at] : settings.right;
    };
    const size_t before = rows.values.size();
    for (const int64_t width : settings.widths) {
      const int64_t padding = std::min(most, width - 1);
      for (int64_t at = start - padding; at + width <= stop + padding; ++at) {
        add_joined(at, at + width, part, settings.separator, rows.values);
      }
    }
    if (settings.keeps_short_rows && start < stop && rows.values.size() == before) {
      add_joined(start - most, stop + most, part, settings.separator, rows.values);
    }
  }
  return rows;
}

}  // namespace feedline::strings
