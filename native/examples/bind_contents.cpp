// Reads every feature of a record, with no spec.
#include "examples/bind.h"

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

nb::object key_text(Bytes key) {
  if (PyObject* text = PyUnicode_DecodeUTF8(key.data(), key.size(), nullptr)) {
    return nb::steal(text);
  }
  if (!PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) throw nb::python_error();
  PyErr_Clear();
  throw Malformed{"a key is not UTF-8"};
}

// Returns the features, the feature lists, and whether there are unknown fields or entries with no
// value, as there are when a message of another type is read as an Example.
template <nb::object (*describe)(const Feature&)>
nb::tuple contents(nb::handle record) try {
  nb::dict features, lists;
  bool is_irregular = false;
  Joined joined;
  for (Reader reader(view(record)); !reader.done();) {
    const Field map = reader.field();
    if (!map.is_message(kFeaturesField) && !map.is_message(kFeatureListsField)) {
      is_irregular = true;
      continue;
    }
    for (Reader entries(map.payload); !entries.done();) {
      const Field field = entries.field();
      if (!field.is_message(1)) {
        is_irregular = true;
        continue;
      }
      const Entry entry(field.payload, joined);
      is_irregular |= !entry.value.data();
      if (map.number == kFeaturesField) {
        features[key_text(entry.key)] = describe(Feature(entry.value));
        continue;
      }
      nb::list steps;
      for_each_message(entry.value, 1, [&](Bytes step) { steps.append(describe(Feature(step))); });
      lists[key_text(entry.key)] = steps;
    }
  }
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
