#include "examples/scan.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

namespace feedline::examples {
namespace {

// A record's first scalars are looked up, and tell which order to expect of the others. If too many
// more need a lookup, the guess was wrong and is dropped.
constexpr int kTellingLookups = 2, kMostLookups = 6;
constexpr size_t kOrders = 64;

// Shuffled records lie all over memory, so the processor cannot guess the next one.
void prefetch(Bytes record) {
  constexpr size_t kLine = 64, kMostBytes = 2048;
  const size_t size = std::min(record.size(), kMostBytes);
  for (size_t at = 0; at < size; at += kLine) __builtin_prefetch(record.data() + at, 0, 2);
}

// Checks the column too, since the sizes of the outputs rest on it.
Feature fallback_of(const Column& column) try {
  if (column.kind == Kind::kNone || column.kind > Kind::kInt64 || column.width == 0) {
    throw std::invalid_argument("a column needs a kind and a size");
  }
  const Feature feature(column.fallback);
  const bool is_used = column.fixed && !column.required && !column.in_steps;
  if (is_used ? feature.kind != column.kind || feature.count != column.width : feature.count > 0) {
    throw std::invalid_argument("a fallback does not fit its column");
  }
  return feature;
} catch (const Malformed& malformed) {
  throw std::invalid_argument(malformed.cause);
}

}  // namespace

Plan::Plan(std::vector<Column> columns) : columns_(std::move(columns)), slot_of_(columns_.size()) {
  std::map<std::pair<bool, std::string>, std::vector<size_t>> users;
  for (size_t i = 0; i < columns_.size(); ++i) {
    users[{columns_[i].in_steps, columns_[i].key}].push_back(i);
  }
  std::vector<std::string> feature_keys, list_keys;
  for (const auto& [place, sharers] : users) {
    for (const size_t i : sharers) slot_of_[i] = feature_keys.size() + list_keys.size();
    (place.first ? list_keys : feature_keys).push_back(place.second);
  }
  feature_keys_ = KeyTable(std::move(feature_keys));
  list_keys_ = KeyTable(std::move(list_keys));

  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    fallbacks_.push_back(fallback_of(column));
    entries_.emplace_back(column.key, column.kind);
    is_scalar_.push_back(!column.in_steps && column.fixed && column.width == 1 &&
                         column.kind != Kind::kBytes && users[{false, column.key}].size() == 1);
    (is_scalar_[i] ? scalars_ : lists_).push_back(i);
    scalar_counts_[static_cast<int>(column.kind)] += is_scalar_[i];
    counts_integers_ |= column.kind == Kind::kInt64 && !is_scalar_[i];
  }
}

size_t Rows::record_of(size_t row) const {
  if (step_splits.empty()) return row;
  const auto next = std::upper_bound(step_splits.begin(), step_splits.end(), int64_t(row));
  return next - step_splits.begin() - 1;
}

Scan::Scan(const Plan& plan)
    : plan_(plan),
      slots_(plan.feature_keys_.size() + plan.list_keys_.size()),
      rows_(plan.lists_.empty() ? 0 : plan.lists_.back() + 1) {}

void Scan::write_scalars_to(size_t column, void* out) {
  Slot& slot = slots_[plan_.slot_of_[column]];
  slot.entry = plan_.entries_[column];
  slot.scalars = static_cast<char*>(out);
}

void Scan::run(const Bytes* records, size_t count) {
  table_mask_ = count < kOrders ? 0 : kOrders - 1;
  successor_tables_.resize((table_mask_ + 1) * slots_.size());
  for (const size_t column : plan_.lists_) {
    rows_[column].features.reserve(count);
    if (plan_.columns_[column].in_steps) rows_[column].step_splits.push_back(0);
  }
  for (record_ = 0; record_ < count; ++record_) {
    if (record_ + 2 < count) prefetch(records[record_ + 2]);
    found_ += 2;
    decoded_scalars_ = order_ = lookups_ = 0;
    scan_record(records[record_]);

    if (decoded_scalars_ != plan_.scalars_.size()) {
      for (const size_t column : plan_.scalars_) {
        const Slot& slot = slots_[plan_.slot_of_[column]];
        if (slot.seen == found_ + 1) continue;
        const Feature feature = feature_of(column);
        try {
          feature.decode_numbers(slot.scalars + record_ * number_size(feature.kind));
        } catch (const Malformed& malformed) {
          throw Refusal::malformed(malformed, record_, column);
        }
      }
    }
    for (const size_t column : plan_.lists_) {
      if (plan_.columns_[column].in_steps) {
        add_steps(column);
      } else {
        rows_[column].total += rows_[column].features.emplace_back(feature_of(column)).count;
      }
    }
  }
}

void Scan::scan_record(Bytes record) try {
  for (Reader reader(record); !reader.done();) {
    const Field field = reader.field();
    if (field.is_message(kFeaturesField)) {
      scan_features(field.payload);
    } else if (field.is_message(kFeatureListsField) && plan_.reads_steps()) {
      for_each_message(field.payload, 1, [&](Bytes message) {
        const Entry entry(message, joined_);
        const uint32_t number = plan_.list_keys_.find(entry.key);
        if (number == KeyTable::kAbsent) return;
        note(slots_[plan_.feature_keys_.size() + number], entry.value);
      });
    }
  }
} catch (const Malformed& malformed) {
  throw Refusal::malformed(malformed, record_, Refusal::kNowhere);
}

void Scan::scan_features(Bytes features) {
  const char* at = features.data();
  const char* const end = at + features.size();
  while ((at = scan_short_entries(at, end)) != end) {
    Reader reader({at, static_cast<size_t>(end - at)});
    const Field field = reader.field();
    at = reader.rest().data();
    if (!field.is_message(1)) continue;
    const Entry entry(field.payload, joined_);
    const uint32_t number = plan_.feature_keys_.find(entry.key);
    if (number != KeyTable::kAbsent) note(slots_[number], entry.value);
  }
}

// Takes entries for as long as they are a key, then a value, in under 128 bytes, and returns
// where it stopped.
const char* Scan::scan_short_entries(const char* at, const char* const end) {
  constexpr uint64_t kTags = delimited_tag(1) | delimited_tag(1) << 16;
  while (static_cast<size_t>(end - at) >= ScalarEntry::kLeastSize) {
    if (lookups_ >= kTellingLookups && lookups_ < kMostLookups) {
      at = scan_expected_scalars(at, end);
      if (static_cast<size_t>(end - at) < ScalarEntry::kLeastSize) break;
    }
    if ((load_word(at) & 0x80ff80ff) != kTags) break;
    const size_t size = 2 + static_cast<uint8_t>(at[1]);
    const Bytes key(at + kBeforeKey, static_cast<uint8_t>(at[3]));
    const size_t value_start = kBeforeKey + key.size() + 2;
    if (size > static_cast<size_t>(end - at) || value_start > size || key.empty()) break;

    const uint32_t number = plan_.feature_keys_.find_padded(key);
    Slot* const slot = number == KeyTable::kAbsent ? nullptr : &slots_[number];
    if (slot && slot->seen < found_ && slot->entry.decode(at, size, slot->scalars, record_)) {
      slot->seen = found_ + 1;
      ++decoded_scalars_;
      learn_order(number);
    } else {
      const Bytes value(at + value_start, size - value_start);
      uint16_t value_head;
      std::memcpy(&value_head, value.data() - 2, 2);
      if (value_head != (delimited_tag(2) | value.size() << 8)) break;
      if (slot) note(*slot, value);
    }
    at += size;
  }
  return at;
}

// The same for as long as they are scalars in the expected order, which needs no lookup.
// Tabular records spend nearly all their time here. Out of line, the loop fits in registers.
__attribute__((noinline)) const char* Scan::scan_expected_scalars(const char* at,
                                                                  const char* const end) {
  const size_t decoded_mark = found_ + 1, record = record_;
  size_t decoded = 0;
  Slot* const slots = slots_.data();
  const uint32_t* const successors = successors_;
  uint32_t previous = previous_;
  while (end - at > 2) {
    const uint32_t number = successors[previous];
    Slot* const slot = slots + number;
    const size_t size = 2 + static_cast<uint8_t>(at[1]);
    if (size > static_cast<size_t>(end - at) || slot->seen + 1 >= decoded_mark ||
        !slot->entry.decode(at, size, slot->scalars, record)) {
      break;
    }
    slot->seen = decoded_mark;
    ++decoded;
    previous = number;
    at += size;
  }
  previous_ = previous;
  decoded_scalars_ += decoded;
  return at;
}

inline void Scan::learn_order(uint32_t slot) {
  if (++lookups_ > kTellingLookups) {
    successors_[previous_] = slot;
  } else {
    order_ = (order_ + slot) * 0x9e3779b97f4a7c15;
    successors_ = &successor_tables_[(order_ >> 40 & table_mask_) * slots_.size()];
  }
  previous_ = slot;
}

// The last entry with a key replaces the ones before it.
void Scan::note(Slot& slot, Bytes value) {
  decoded_scalars_ -= slot.seen == found_ + 1;
  slot.seen = found_;
  slot.value = value;
}

Feature Scan::feature_of(size_t column) {
  const Slot& slot = slots_[plan_.slot_of_[column]];
  const bool present = slot.seen == found_;
  if (present) {
    const Feature feature = checked(slot.value, column, Refusal::kNowhere);
    if (feature.kind != Kind::kNone) return feature;
  }
  if (plan_.columns_[column].required) {
    throw Refusal{present ? Refusal::kMismatch : Refusal::kMissing, record_,
                  static_cast<int64_t>(column)};
  }
  return plan_.fallbacks_[column];
}

void Scan::add_steps(size_t column) {
  const Slot& slot = slots_[plan_.slot_of_[column]];
  Rows& rows = rows_[column];
  if (slot.seen == found_) {
    int64_t step = 0;
    try {
      for_each_message(slot.value, 1, [&](Bytes message) {
        rows.total += rows.features.emplace_back(checked(message, column, step++)).count;
      });
    } catch (const Malformed& malformed) {
      throw Refusal::malformed(malformed, record_, column);
    }
  } else if (plan_.columns_[column].required) {
    throw Refusal{Refusal::kMissing, record_, static_cast<int64_t>(column)};
  }
  rows.step_splits.push_back(rows.features.size());
}

// A Feature with no kind passes, except as a step of fixed size.
Feature Scan::checked(Bytes message, size_t column, int64_t step) const try {
  const Column& wanted = plan_.columns_[column];
  const Feature feature(message);
  const bool count_fits = wanted.fixed ? feature.count == wanted.width
                                       : wanted.width == 1 || feature.count % wanted.width == 0;
  if (feature.kind == Kind::kNone ? count_fits || !wanted.in_steps
                                  : count_fits && feature.kind == wanted.kind) {
    return feature;
  }
  throw Refusal{Refusal::kMismatch, record_,      static_cast<int64_t>(column), step,
                feature.kind,       feature.count};
} catch (const Malformed& malformed) {
  throw Refusal::malformed(malformed, record_, column);
}

}  // namespace feedline::examples
