#include "examples/scan.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "prefetch.h"

namespace feedline::examples {
namespace {

// A record's first scalars are looked up, and tell which order to expect of the others.
constexpr int kTellingLookups = 2;
static_assert((kTellingLookups + 1) * ScalarMatcher::kLeastSize >= Pattern::kSize);
constexpr size_t kOrders = 64;
constexpr ptrdiff_t kMostMissing = 8;  // In a row, in a record that still follows the order.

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
  matchers_.resize(columns_.size());
  patterns_.resize(columns_.size());

  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    fallbacks_.push_back(fallback_of(column));
    is_scalar_.push_back(!column.in_steps && column.fixed && column.width == 1 &&
                         column.kind != Kind::kBytes && users[{false, column.key}].size() == 1);
    if (is_scalar_[i]) matchers_[i] = ScalarMatcher(column.key, column.kind, patterns_[i]);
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
  const size_t slot = plan_.slot_of_[column];
  slots_[slot].scalar = {plan_.matchers_[column], static_cast<char*>(out), slot};
}

void Scan::run(const Bytes* records, size_t count) {
  if (count > 1 && plan_.scalars_.size() > kTellingLookups) {
    orders_.resize(count < kOrders ? 1 : kOrders);
  }
  for (const size_t column : plan_.lists_) {
    rows_[column].features.reserve(count);
    if (plan_.columns_[column].in_steps) rows_[column].step_splits.push_back(0);
  }
  for (record_ = 0; record_ < count; ++record_) {
    // Shuffled records lie all over memory.
    if (const size_t later = record_ + 3; later < count) {
      prefetch_to_read(records[later].data(), records[later].size());
    }
    found_ += 2;
    decoded_scalars_ = first_slots_ = lookups_ = 0;
    expected_ = unmarked_ = nullptr;
    record_start_ = records[record_].data();
    scan_record(records[record_]);

    if (decoded_scalars_ + (expected_ - unmarked_) != plan_.scalars_.size()) {
      mark_followed();
      for (const size_t column : plan_.scalars_) {
        const Slot& slot = slots_[plan_.slot_of_[column]];
        if (slot.seen == found_ + 1) continue;
        const Feature feature = feature_of(column);
        try {
          feature.decode_numbers(slot.scalar.numbers + record_ * number_size(feature.kind));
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
  while (static_cast<size_t>(end - at) >= ScalarMatcher::kLeastSize) {
    if (expected_) {
      at = decode_in_order(at, end, expected_, record_);
      if (static_cast<size_t>(end - at) < ScalarMatcher::kLeastSize) break;
    }
    if ((load(at) & 0x80ff80ff) != kTags) break;
    const size_t size = 2 + static_cast<uint8_t>(at[1]);
    const Bytes key(at + kBeforeKey, static_cast<uint8_t>(at[3]));
    const size_t value_start = kBeforeKey + key.size() + 2;
    if (size > static_cast<size_t>(end - at) || value_start > size || key.empty()) break;

    const uint32_t number = plan_.feature_keys_.find_padded(key);
    Slot* const slot = number == KeyTable::kAbsent ? nullptr : &slots_[number];
    if (!slot || !slot->scalar.numbers || !decode_scalar(*slot, at, size)) {
      const Bytes value(at + value_start, size - value_start);
      if (load<uint16_t>(value.data() - 2) != (delimited_tag(2) | value.size() << 8)) break;
      if (slot) note(*slot, value);
    }
    at += size;
  }
  return at;
}

// Declines a key that the record has had before, and any unusual encoding.
inline bool Scan::decode_scalar(Slot& slot, const char* entry, size_t size) {
  mark_followed();
  if (slot.seen >= found_) return false;
  char padded[2 * Pattern::kSize];
  if (static_cast<size_t>(entry + size - record_start_) < Pattern::kSize) {
    std::memset(padded, 0, Pattern::kSize);
    entry = static_cast<char*>(std::memcpy(padded + Pattern::kSize, entry, size));
  }
  const Scalar& scalar = slot.scalar;
  if (!scalar.matcher.decode<PortableBits>(entry, size, scalar.numbers, record_)) return false;
  slot.seen = found_ + 1;
  ++decoded_scalars_;
  if (!orders_.empty()) learn_order(scalar);
  return true;
}

inline void Scan::learn_order(const Scalar& scalar) {
  if (++lookups_ <= kTellingLookups) {
    first_slots_ = first_slots_ << 32 | scalar.slot;
    if (lookups_ < kTellingLookups) return;
    order_ = &orders_[(first_slots_ * 0x9e3779b97f4a7c15 >> 58) & (orders_.size() - 1)];
    if (std::exchange(order_->first_slots, first_slots_) != first_slots_) {
      order_->scalars.assign(1, Scalar());
    }
    expected_ = unmarked_ = order_->scalars.data();
    return;
  }
  std::vector<Scalar>& scalars = order_->scalars;
  if (expected_) {
    const Scalar* const end = expected_ + std::min(&scalars.back() - expected_, kMostMissing + 1);
    const Scalar* const later =
        std::find_if(expected_, end, [&](const Scalar& next) { return next.slot == scalar.slot; });
    expected_ = unmarked_ = later == end ? nullptr : later + 1;
    if (expected_) return;
    // From here on the order is this record's.
    const auto is_unmet = [&](const Scalar& known) {
      return known.slot == scalar.slot || slots_[known.slot].seen < found_;
    };
    scalars.erase(std::remove_if(scalars.begin(), scalars.end() - 1, is_unmet), scalars.end() - 1);
  }
  scalars.back() = scalar;
  scalars.emplace_back();
}

inline void Scan::mark_followed() {
  decoded_scalars_ += expected_ - unmarked_;
  for (; unmarked_ != expected_; ++unmarked_) slots_[unmarked_->slot].seen = found_ + 1;
}

// The last entry with a key replaces the ones before it.
void Scan::note(Slot& slot, Bytes value) {
  if (slot.scalar.numbers) mark_followed();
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
