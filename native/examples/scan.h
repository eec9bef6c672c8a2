// The first pass of parsing: finds, counts and checks the wanted features of a batch of records.
// Single numbers are decoded on the way. Lists wait until there are arrays of the right size.
#pragma once

#include <string>
#include <vector>

#include "examples/feature.h"
#include "examples/key_table.h"
#include "examples/scalar_matcher.h"

namespace feedline::examples {

// What one output asks of one key. Several columns may share a key.
struct Column {
  std::string key;
  Kind kind;
  bool in_steps;  // Names one of a SequenceExample's feature lists.
  bool fixed;     // Needs `width` values, rather than any multiple of it.
  size_t width;
  bool required;
  std::string fallback;  // The Feature that stands in for a missing one; may be empty.
};

// Thrown for the first record that does not give what the columns ask.
struct Refusal {
  static constexpr int64_t kNowhere = -1;

  enum Reason { kMalformed, kMissing, kMismatch } reason;
  size_t record;
  int64_t column = kNowhere;
  int64_t step = kNowhere;
  Kind kind = Kind::kNone;
  size_t count = 0;
  const char* cause = "";

  static Refusal malformed(Malformed how, size_t record, int64_t column) {
    return {kMalformed, record, column, kNowhere, Kind::kNone, 0, how.cause};
  }
};

// The columns, arranged for scanning. Immutable, so threads may share one.
class Plan {
 public:
  explicit Plan(std::vector<Column> columns);
  Plan(const Plan&) = delete;  // The fallbacks and matchers point into it.

  const std::vector<Column>& columns() const { return columns_; }

  // Whether the scan itself decodes the column, one number a record.
  bool is_scalar(size_t column) const { return is_scalar_[column]; }
  size_t scalar_count(Kind kind) const { return scalar_counts_[static_cast<int>(kind)]; }
  bool counts_integers() const { return counts_integers_; }
  bool reads_steps() const { return list_keys_.size() > 0; }

 private:
  friend class Scan;

  std::vector<Column> columns_;
  std::vector<Feature> fallbacks_;
  std::vector<ScalarMatcher> matchers_;
  std::vector<std::vector<Pattern>> patterns_;
  std::vector<uint8_t> is_scalar_;
  size_t scalar_counts_[4] = {};
  bool counts_integers_ = false;
  std::vector<uint32_t> scalars_, lists_;  // The columns of either sort.
  std::vector<uint32_t> slot_of_;          // Slots number the feature keys, then the list keys.
  KeyTable feature_keys_, list_keys_;
};

// A column's features: one a record, or one a step.
struct Rows {
  std::vector<Feature> features;
  std::vector<int64_t> step_splits;
  size_t total = 0;  // Values in all of them.

  size_t record_of(size_t row) const;
};

class Scan {
 public:
  explicit Scan(const Plan& plan);

  // Every scalar column needs a place with room for one number a record.
  void write_scalars_to(size_t column, void* out);

  // Call once. The records must outlive the rows.
  void run(const Bytes* records, size_t count);

  const Rows& rows(size_t column) const { return rows_[column]; }

 private:
  struct Slot {
    size_t seen = 0;  // `found_` or `found_ + 1` (already decoded) if this record has the key.
    Scalar scalar;
    Bytes value;
  };

  // The scalars that records have had after the same first ones, each once, and then a blank.
  struct Order {
    uint64_t first_slots = 0;
    std::vector<Scalar> scalars;
  };

  void scan_record(Bytes record);
  void scan_features(Bytes features);
  const char* scan_short_entries(const char* at, const char* end);
  bool decode_scalar(Slot& slot, const char* entry, size_t size);
  void learn_order(const Scalar& scalar);
  void mark_followed();
  void note(Slot& slot, Bytes value);
  Feature feature_of(size_t column);
  void add_steps(size_t column);
  Feature checked(Bytes message, size_t column, int64_t step) const;

  const Plan& plan_;
  std::vector<Slot> slots_;
  std::vector<Rows> rows_;
  Joined joined_;
  size_t record_ = 0;
  const char* record_start_ = nullptr;
  size_t found_ = 0;
  size_t decoded_scalars_ = 0;

  // Each writing process has its own order of keys, and shuffling mixes their records. A record's
  // first scalars choose an order, which is followed until the record departs from it.
  std::vector<Order> orders_;
  Order* order_ = nullptr;
  uint64_t first_slots_ = 0;
  int lookups_ = 0;                   // Of this record's scalars.
  const Scalar* expected_ = nullptr;  // Null unless an order is being followed.
  const Scalar* unmarked_ = nullptr;  // From here to `expected_`, slots do not yet say `seen`.
};

}  // namespace feedline::examples
