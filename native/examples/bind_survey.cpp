// Regroups many records by key, with no spec.
#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "examples/bind.h"
#include "examples/contents.h"

namespace feedline::examples {
namespace {

enum RecordType : char { kExample, kSequenceExample, kOther };

using Keys = std::unordered_set<Bytes>;

// What one key held. The tallies say how often each thing was seen.
struct KeyColumn {
  Bytes key;
  bool is_list;
  std::map<std::pair<Kind, size_t>, size_t> shapes{};
  std::map<size_t, size_t> step_counts{};
  size_t records = 0;
  size_t last_entry = 0;
  KeyColumn* next = nullptr;  // What followed it last time. Most records have one order of keys.

  // The values of the first kind that it had, and where those of each Feature end.
  Kind kind = Kind::kNone;
  std::vector<int64_t> splits{0};
  std::string numbers{};
  std::vector<Feature> strings{};
};

class Survey {
 public:
  Survey(bool keeps_values, const Keys& bad_keys)
      : keeps_values_(keeps_values), bad_keys_(bad_keys) {}

  RecordType add(Bytes record) {
    const RecordType type = read(record);
    if (type == kOther) return type;
    for (size_t i = 0; i < entries_.size(); ++i) {
      // The last entry with a key replaces the ones before it.
      if (entries_[i].column->last_entry == i) count(entries_[i]);
    }
    return type;
  }

  std::deque<KeyColumn> columns;

 private:
  struct Found {
    KeyColumn* column;
    size_t first, end;  // In `features_`.
  };

  RecordType read(Bytes record) try {
    entries_.clear();
    features_.clear();
    bool has_kind = false, has_lists = false;
    KeyColumn* column = &start_;
    const bool is_irregular =
        for_each_entry(record, joined_, [&](const Entry& entry, bool is_list) {
          if (!bad_keys_.empty() && bad_keys_.count(entry.key)) throw kBadKey;
          column = after(*column, entry.key, is_list);
          column->last_entry = entries_.size();
          const size_t first = features_.size();
          for_each_feature(entry, is_list, [&](const Feature& feature) {
            has_kind |= features_.emplace_back(feature).kind != Kind::kNone;
          });
          entries_.push_back({column, first, features_.size()});
          has_lists |= is_list;
        });
    // Messages of other types often read without error, as unknown fields or as bare keys.
    return is_irregular && !has_kind ? kOther : has_lists ? kSequenceExample : kExample;
  } catch (const Malformed&) {
    return kOther;
  }

  KeyColumn* after(KeyColumn& previous, Bytes key, bool is_list) {
    KeyColumn*& next = previous.next;
    if (next && next->key == key && next->is_list == is_list) return next;
    KeyColumn*& known = by_key_[is_list][key];
    if (!known) known = &columns.emplace_back(KeyColumn{key, is_list});
    return next = known;
  }

  void count(const Found& found) {
    KeyColumn& column = *found.column;
    ++column.records;
    if (column.is_list) ++column.step_counts[found.end - found.first];
    for (size_t i = found.first; i < found.end; ++i) {
      const Feature& feature = features_[i];
      ++column.shapes[{feature.kind, feature.count}];
      if (!keeps_values_ || feature.kind == Kind::kNone) continue;
      if (column.kind == Kind::kNone) column.kind = feature.kind;
      if (column.kind != feature.kind) continue;
      column.splits.push_back(column.splits.back() + feature.count);
      if (feature.kind == Kind::kBytes) {
        column.strings.push_back(feature);
      } else {
        const size_t used = column.numbers.size();
        column.numbers.resize(used + feature.count * number_size(feature.kind));
        feature.decode_numbers(column.numbers.data() + used);
      }
    }
  }

  const bool keeps_values_;
  const Keys& bad_keys_;
  std::unordered_map<Bytes, KeyColumn*> by_key_[2];
  KeyColumn start_{{}, false};
  std::vector<Found> entries_;
  std::vector<Feature> features_;
  Joined joined_;
};

nb::object values_of(const KeyColumn& column) {
  if (column.kind == Kind::kNone) return nb::none();
  const Array values(column.kind, column.splits.back());
  const Array splits(Kind::kInt64, column.splits.size());
  std::copy(column.splits.begin(), column.splits.end(), splits.integers());
  std::copy(column.numbers.begin(), column.numbers.end(), static_cast<char*>(values.data));
  values.fill_strings(column.strings.data(), column.strings.size());
  return nb::make_tuple(values.object, splits.object);
}

nb::tuple described(const KeyColumn& column, nb::handle key) {
  nb::dict shapes, step_counts;
  for (const auto& [shape, times] : column.shapes) {
    shapes[nb::make_tuple(static_cast<int>(shape.first), shape.second)] = times;
  }
  for (const auto& [count, times] : column.step_counts) step_counts[nb::int_(count)] = times;
  return nb::make_tuple(key, column.is_list, shapes, step_counts, values_of(column));
}

nb::tuple by_key(nb::handle sequence, bool keeps_values) try {
  const Records records(sequence);
  std::string types(records.views.size(), kOther);
  // Only Python tells whether a key is UTF-8, so a second pass leaves out the records with others.
  for (Keys bad_keys;;) {
    Survey survey(keeps_values, bad_keys);
    {
      const ReleaseIf release(types.size() > 8);
      for (size_t i = 0; i < types.size(); ++i) types[i] = survey.add(records.views[i]);
    }
    nb::list columns;
    const size_t known_bad = bad_keys.size();
    for (const KeyColumn& column : survey.columns) {
      if (!column.records) continue;
      try {
        columns.append(described(column, key_text(column.key)));
      } catch (const Malformed&) {
        bad_keys.insert(column.key);
      }
    }
    if (bad_keys.size() == known_bad) return nb::make_tuple(bytes_of(types), columns);
  }
} catch (const Malformed& malformed) {
  throw nb::value_error(malformed.cause);
}

}  // namespace

void bind_survey(nb::module_& module) { module.def("by_key", by_key); }

}  // namespace feedline::examples
