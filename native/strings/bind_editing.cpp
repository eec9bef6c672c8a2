// The kernels that change, cut and join strings.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "strings/bind.h"
#include "strings/cutting.h"
#include "strings/joining.h"
#include "strings/regex.h"

namespace feedline::strings {
namespace {

template <auto kCut>
nb::object cut(const Texts& texts) {
  return to_python(unlocked(texts, [&] { return kCut(texts); }));
}

template <typename Part>
Texts part_of_each(const Texts& texts, Part part) {
  return unlocked(texts, [&] {
    Texts out(texts.size(), texts.joined().size());
    for (size_t i = 0; i < texts.size(); ++i) out.add(part(i));
    return out;
  });
}

Texts change_case(const Texts& texts, bool to_upper) {
  const char first = to_upper ? 'a' : 'A';
  const auto change = [first](char c) -> char { return uint8_t(c - first) < 26 ? c ^ 0x20 : c; };
  const ReleaseIf release(texts.joined().size() >= 8 * kReleaseBytes);
  return texts.mapped(0, texts.size(), change);
}

Texts substr(const Texts& texts, Int64s starts, Int64s lengths, bool by_character) {
  require(starts.size() == lengths.size() && (starts.size() == 1 || starts.size() == texts.size()),
          "the counts differ");
  const size_t step = starts.size() > 1;
  return part_of_each(texts, [&](size_t i) {
    return substring(texts[i], starts(i * step), lengths(i * step), by_character);
  });
}

Texts join(nb::tuple given, size_t count, nb::bytes separator) {
  std::vector<const Texts*> parts;
  for (nb::handle each : given) {
    const Texts& part = nb::cast<const Texts&>(each);
    require(part.size() == 1 || part.size() == count, "the counts differ");
    parts.push_back(&part);
  }
  return unlocked(count * parts.size(), 0,
                  [&] { return join_places(parts, count, view_of(separator)); });
}

void bind_regex(nb::module_& module) {
  nb::class_<Regex>(module, "Regex")
      .def(nb::init<const std::vector<Instruction>&, const std::vector<Ranges>&, uint16_t>())
      .def("match_whole",
           [](const Regex& self, const Texts& texts) {
             const NewVector<bool> out(texts.size());
             unlocked(texts.size(), 8 * texts.joined().size(),
                      [&] { self.match_whole(texts, out.data); });
             return out.array;
           })
      .def("replace", [](const Regex& self, const Texts& texts,
                         const std::vector<std::pair<nb::bytes, int32_t>>& pieces, bool is_global) {
        Rewrite rewrite;
        for (const auto& [literal, group] : pieces) rewrite.emplace_back(view_of(literal), group);
        return unlocked(texts.size(), 8 * texts.joined().size(),
                        [&] { return self.replace(texts, rewrite, is_global); });
      });
}

}  // namespace

void bind_editing(nb::module_& module) {
  module.def("change_case", change_case);
  module.def("is_ascii", [](const Texts& texts) {
    uint8_t bits = 0;
    for (const char byte : texts.joined()) bits |= byte;
    return bits < 0x80;
  });
  module.def("lengths", [](const Texts& texts, bool by_character) {
    return measured<int32_t>(texts, [=](std::string_view text) {
      return by_character ? count_characters(text) : text.size();
    });
  });
  module.def("strip", [](const Texts& texts) {
    return part_of_each(texts, [&](size_t i) { return stripped(texts[i]); });
  });
  module.def("substr", substr);
  module.def("split", [](const Texts& texts, nb::bytes separator, int64_t most_splits) {
    const std::string_view at = view_of(separator);
    return to_python(unlocked(texts, [&] { return split(texts, at, most_splits); }));
  });
  module.def("split_bytes", cut<split_bytes>);
  module.def("split_characters", cut<split_characters>);
  module.def("code_points", cut<code_points>);
  module.def("join", join);
  module.def("join_rows", [](const Texts& texts, Int64s rows, nb::bytes separator) {
    const Splits splits = checked(rows, texts.size());
    return unlocked(texts, [&] { return join_rows(texts, splits, view_of(separator)); });
  });
  module.def("encode_rows", [](Int64s points, Int64s rows) {
    const Splits splits = checked(rows, points.size());
    return unlocked(0, 4 * points.size(), [&] { return encode_rows(points.data(), splits); });
  });
  module.def("ngrams",
             [](const Texts& texts, Int64s rows, std::vector<uint32_t> widths, nb::bytes separator,
                nb::bytes left, nb::bytes right, uint32_t most_padding, bool keeps_short_rows) {
               require(!std::count(widths.begin(), widths.end(), 0), "a width is zero");
               const Splits splits = checked(rows, texts.size());
               const NgramSettings settings{widths,         view_of(separator), view_of(left),
                                            view_of(right), most_padding,       keeps_short_rows};
               return to_python(unlocked(texts, [&] { return ngrams(texts, splits, settings); }));
             });
  bind_regex(module);
}

}  // namespace feedline::strings
