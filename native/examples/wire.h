// The protocol buffer wire format, read with every bound checked.
#pragma once

#include <string_view>

#include "words.h"

namespace feedline::examples {

using Bytes = std::string_view;

// Thrown for bytes that are not a protocol buffer.
struct Malformed {
  const char* cause;
};

enum WireType : uint8_t { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

constexpr int kMaxVarintBytes = 10;
constexpr Malformed kLongVarint{"an integer is longer than 10 bytes"};
constexpr Malformed kCutShort{"it ends in the middle of a field"};

constexpr uint8_t delimited_tag(int number) { return number << 3 | kDelimited; }

struct Field {
  uint32_t number;
  WireType type;
  Bytes payload;  // Still encoded, so that an unpacked number is a packed run of one.

  bool is_message(uint32_t wanted) const { return number == wanted && type == kDelimited; }
};

class Reader {
 public:
  explicit Reader(Bytes message) : at_(message.data()), end_(at_ + message.size()) {}

  bool done() const { return at_ == end_; }
  Bytes rest() const { return {at_, static_cast<size_t>(end_ - at_)}; }

  uint64_t varint() {
    if (at_ != end_ && static_cast<int8_t>(*at_) >= 0) return *at_++;
    uint64_t value = 0;
    for (int i = 0; i < kMaxVarintBytes; ++i) {
      if (at_ == end_) throw kCutShort;
      const uint8_t byte = *at_++;
      value |= uint64_t{byte & 0x7fu} << 7 * i;
      if (byte < 0x80) return value;
    }
    throw kLongVarint;
  }

  Field field() {
    const uint64_t tag = varint();
    if ((tag & 7) == kDelimited && is_tag(tag)) {
      return {static_cast<uint32_t>(tag >> 3), kDelimited, take(varint())};
    }
    return any_field(tag, 0);
  }

 private:
  static constexpr int kMaxGroupDepth = 100;  // As in the protobuf libraries.

  static bool is_tag(uint64_t tag) { return tag >= 8 && tag <= UINT32_MAX; }

  Bytes take(uint64_t size) {
    if (size > rest().size()) throw kCutShort;
    at_ += size;
    return {at_ - size, size};
  }

  Field any_field(uint64_t tag, int depth) {
    if (!is_tag(tag)) throw Malformed{"a field has an invalid number"};
    Field found{static_cast<uint32_t>(tag >> 3), static_cast<WireType>(tag & 7), {}};
    const char* start = at_;
    switch (found.type) {
      case kVarint:
        varint();
        found.payload = {start, static_cast<size_t>(at_ - start)};
        return found;
      case kFixed64:
        found.payload = take(8);
        return found;
      case kFixed32:
        found.payload = take(4);
        return found;
      case kDelimited:
        found.payload = take(varint());
        return found;
      case kGroupStart: {
        if (depth == kMaxGroupDepth) throw Malformed{"groups are nested too deeply"};
        const uint64_t closing = tag - kGroupStart + kGroupEnd;
        for (uint64_t inner; (inner = varint()) != closing;) any_field(inner, depth + 1);
        return found;
      }
      default:
        throw Malformed{"a field has an invalid wire type"};
    }
  }

  const char* at_;
  const char* end_;
};

// Calls `visit` with each occurrence of the message field `number`.
template <typename Visit>
void for_each_message(Bytes message, uint32_t number, Visit visit) {
  for (Reader reader(message); !reader.done();) {
    const Field field = reader.field();
    if (field.is_message(number)) visit(field.payload);
  }
}

}  // namespace feedline::examples
