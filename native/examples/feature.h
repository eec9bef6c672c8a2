// The messages inside an Example, read as protobuf reads them.
#pragma once

#include <forward_list>
#include <string>

#include "examples/wire.h"

namespace feedline::examples {

// The numbers of the fields of Feature.
enum class Kind : uint8_t { kNone, kBytes, kFloat, kInt64 };

// The numbers of the fields of SequenceExample. An Example has the first only.
constexpr uint32_t kFeaturesField = 1;
constexpr uint32_t kFeatureListsField = 2;

constexpr size_t number_size(Kind kind) { return kind == Kind::kFloat ? 4 : 8; }

// A Feature whose values are counted but not yet decoded.
struct Feature {
  Kind kind = Kind::kNone;
  size_t count = 0;
  Bytes lists;  // The fields since the kind last changed, which protobuf merges.

  Feature() = default;
  explicit Feature(Bytes message);

  // Writes `count` float or int64 values.
  void decode_numbers(void* out) const;

  // Calls `visit` with each string, or each packed run of numbers.
  template <typename Visit>
  void for_each_run(Visit visit) const {
    const WireType unpacked = kind == Kind::kFloat   ? kFixed32
                              : kind == Kind::kInt64 ? kVarint
                                                     : kDelimited;
    for_each_message(lists, static_cast<uint32_t>(kind), [&](Bytes list) {
      for (Reader reader(list); !reader.done();) {
        const Field field = reader.field();
        if (field.number != 1) continue;
        // Protobuf would drop such a value as an unknown field.
        if (field.type != kDelimited && field.type != unpacked) {
          throw Malformed{"a list holds a value of another type"};
        }
        visit(field.payload);
      }
    });
  }
};

// Owns the values of map entries that came in several pieces and had to be joined.
using Joined = std::forward_list<std::string>;

struct Entry {
  Bytes key;
  Bytes value;

  Entry(Bytes message, Joined& joined);
};

}  // namespace feedline::examples
