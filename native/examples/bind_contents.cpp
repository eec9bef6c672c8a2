// Reads every feature of a record, with no spec.
#include "examples/bind.h"
#include "examples/contents.h"

namespace feedline::examples {
namespace {

nb::object outline(const Feature& feature) {
  return nb::make_tuple(static_cast<int>(feature.kind), feature.count);
}

nb::object values(const Feature& feature) {
  if (feature.kind == Kind::kNone) return nb::none();
  const Array array(feature.kind, feature.count);
  if (feature.kind == Kind::kBytes) {
    array.fill_strings(&feature, 1);
  } else {
    const ReleaseIfLong release(feature.count);
    feature.decode_numbers(array.data);
  }
  return array.object;
}

// Returns the features, the feature lists, and what `for_each_entry` does.
template <nb::object (*describe)(const Feature&)>
nb::tuple contents(nb::handle record) try {
  nb::dict features, lists;
  Joined joined;
  const bool is_irregular =
      for_each_entry(view(record), joined, [&](const Entry& entry, bool is_list) {
        if (!is_list) {
          features[key_text(entry.key)] = describe(Feature(entry.value));
          return;
        }
        nb::list steps;
        for_each_feature(entry, true, [&](const Feature& step) { steps.append(describe(step)); });
        lists[key_text(entry.key)] = steps;
      });
  return nb::make_tuple(features, lists, is_irregular);
} catch (const Malformed& malformed) {
  throw nb::value_error(malformed.cause);
}

}  // namespace

void bind_contents(nb::module_& module) {
  module.def("outline", contents<outline>);
  module.def("decode", contents<values>);
}

}  // namespace feedline::examples
