// Goes through all that a record holds, with no spec.
#pragma once

#include "examples/feature.h"

namespace feedline::examples {

// Calls `visit(entry, is_feature_list)` for each entry. Returns whether there are unknown fields or
// entries with no value, as there are when a message of another type is read as an Example.
template <typename Visit>
bool for_each_entry(Bytes record, Joined& joined, Visit visit) {
  bool is_irregular = false;
  for (Reader reader(record); !reader.done();) {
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
      visit(entry, map.number == kFeatureListsField);
    }
  }
  return is_irregular;
}

// Calls `visit` with the one Feature of an entry, or with each step of a feature list.
template <typename Visit>
void for_each_feature(const Entry& entry, bool is_list, Visit visit) {
  if (!is_list) return visit(Feature(entry.value));
  for_each_message(entry.value, 1, [&](Bytes step) { visit(Feature(step)); });
}

}  // namespace feedline::examples
