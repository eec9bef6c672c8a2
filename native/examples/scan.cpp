#include "examples/scan.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "examples/varints.h"

namespace feedline::examples {
namespace {

// Shuffled records lie all over memory, so the processor cannot guess the next one.
void prefetch(Bytes record) {
  constexpr size_t kLine = 64, kMostBytes = 1024;
  const size_t size = std::min(record.size(), kMostBytes);
  for (size_t at = 0; at < size; at += kLine) __builtin_prefetch(record.data() + at);
}

// Decodes the `size` bytes before `end` if they are one varint. Ten bytes before it are readable.
inline bool decode_lone_varint(const char* end, size_t size, uint64_t& value) {
  if (size - 1 < 8) {
    const int unused = 64 - 8 * size;
    const uint64_t word = load_word(end - 8) >> unused;
    value = join_septets(word);
    return (word & kContinuationBits) == kContinuationBits >> 8 >> unused;
  }
  if (size - 9 >= 2) return false;
  const uint64_t low = load_word(end - size);
  const uint64_t high = load_word(end - 8) >> 8 * (16 - size);
  value = join_septets(low) | join_septets(high) << 56;
  return (low & kContinuationBits) == kContinuationBits && (high & 0x8080) == (size - 9) << 7;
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
    is_scalar_.push_back(!column.in_steps && column.fixed && column.width == 1 &&
                         column.kind != Kind::kBytes && users[{false, column.key}].size() == 1);
    (is_scalar_[i] ? scalars_ : lists_).push_back(i);
    scalar_counts_[static_cast<int>(column.kind)] += is_scalar_[i];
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
  slot.scalar_kind = plan_.columns_[column].kind;
  slot.scalars = static_cast<char*>(out);
}

void Scan::run(const Bytes* records, size_t count) {
  for (const size_t column : plan_.lists_) {
    rows_[column].features.reserve(count);
    if (plan_.columns_[column].in_steps) rows_[column].step_splits.push_back(0);
  }
  for (record_ = 0; record_ < count; ++record_) {
    if (record_ + 2 < count) prefetch(records[record_ + 2]);
    found_ += 2;
    decoded_scalars_ = 0;
    scan_record(records[record_]);

    if (decoded_scalars_ != plan_.scalars_.size()) {
      for (const size_t column : plan_.scalars_) {
        const Slot& slot = slots_[plan_.slot_of_[column]];
        if (slot.seen == found_ + 1) continue;
        try {
          feature_of(column).decode_numbers(slot.scalars + record_ * number_size(slot.scalar_kind));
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
// where it stopped. Tabular records spend nearly all their time here.
const char* Scan::scan_short_entries(const char* at, const char* const end) {
  constexpr size_t kEntryHeaderSize = 4;  // The tags and sizes of the entry and of its key.
  constexpr uint64_t kTags = delimited_tag(1) | delimited_tag(1) << 16;
  const KeyTable& keys = plan_.feature_keys_;
  Slot* const slots = slots_.data();
  const size_t found = found_, record = record_;
  size_t decoded = 0;

  while (static_cast<size_t>(end - at) >= kEntryHeaderSize + 8) {
    const uint64_t head = load_word(at);
    if ((head & 0x80ff80ff) != kTags) break;
    const size_t size = 2 + static_cast<uint8_t>(at[1]);
    const Bytes key(at + kEntryHeaderSize, static_cast<uint8_t>(at[3]));
    const size_t value_start = kEntryHeaderSize + key.size() + 2;
    if (size > static_cast<size_t>(end - at) || value_start > size || key.empty()) break;
    const Bytes value(at + value_start, size - value_start);
    uint16_t value_head;
    std::memcpy(&value_head, value.data() - 2, 2);
    if (value_head != (delimited_tag(2) | value.size() << 8)) break;
    at += size;

    const uint32_t number = keys.find_padded(key);
    if (number == KeyTable::kAbsent) continue;
    Slot& slot = slots[number];
    if (slot.seen < found && value.size() > 4) {
      const size_t run_size = value.size() - 4;
      uint32_t header;
      std::memcpy(&header, value.data(), 4);
      uint64_t integer;
      if (slot.scalar_kind == Kind::kInt64) {
        if (header == list_header(Kind::kInt64, run_size) &&
            decode_lone_varint(at, run_size, integer)) {
          std::memcpy(slot.scalars + 8 * record, &integer, 8);
          slot.seen = found + 1;
          ++decoded;
          continue;
        }
      } else if (slot.scalar_kind == Kind::kFloat) {
        if (header == list_header(Kind::kFloat, 4) && run_size == 4) {
          std::memcpy(slot.scalars + 4 * record, at - 4, 4);
          slot.seen = found + 1;
          ++decoded;
          continue;
        }
      }
    }
    note(slot, value);
  }
  decoded_scalars_ += decoded;
  return at;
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
