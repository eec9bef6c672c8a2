// The Huffman coding of a JPEG scan (ITU-T T.81, annexes C and F).
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "image/jpeg_decoder.h"
#include "words.h"

namespace feedline::image {

// A scan without its stuffed bytes and restart markers.
class CodedBytes {
 public:
  // More than the longest MCU, so that a reader need check its place only once for each.
  static constexpr size_t kPadding = 2048;

  CodedBytes(std::string_view scan, uint8_t closing_marker);

  // None unless the markers are in order and the scan is followed by the closing one.
  size_t intervals() const { return ends_.size(); }
  const uint8_t* begin(size_t interval) const { return interval ? end(interval - 1) : &bytes_[0]; }
  const uint8_t* end(size_t interval) const { return &bytes_[ends_[interval]]; }

 private:
  std::unique_ptr<uint8_t[]> bytes_;
  std::vector<size_t> ends_;
};

class BitReader {
 public:
  explicit BitReader(const uint8_t* bytes) : next_(bytes) {}

  // Leaves 64 bits to peek at, of which at least 56 may be skipped.
  void refill() {
    bits_ |= __builtin_bswap64(load(next_)) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
  }

  uint64_t peek(int count) const { return bits_ >> (64 - count); }
  void skip(uint64_t count) { bits_ <<= count, count_ -= count; }
  ptrdiff_t bits_before(const uint8_t* end) const { return 8 * (end - next_) + ptrdiff_t(count_); }

 private:
  const uint8_t* next_;
  uint64_t bits_ = 0, count_ = 0;
};

class HuffmanTable {
 public:
  static constexpr int kLookupBits = 11;

  struct Code {
    uint8_t length, symbol;  // A length of 0 is no code.
  };

  // The one or two AC coefficients that the next kLookupBits tell, each as its distance from the
  // one before and its value. The last may reach beyond those bits, so its value is `bias` plus
  // the number that all the pair's bits make. One alone is the last, at a distance of 0 from a 0.
  struct alignas(8) Pair {
    int16_t first;
    uint16_t bias;
    uint8_t first_step, second_step, first_length;
  };

  enum Use { kDc, kSequentialAc, kProgressiveAc };

  // Keeps the last tables, since the files of a dataset mostly share theirs. False if invalid.
  bool load(std::string_view definition, Use use);

  Code code(unsigned next_16_bits) const {
    const Code found = short_codes_[next_16_bits >> (16 - kShortBits)];
    return found.length ? found : long_code(next_16_bits);
  }

  const Pair& pair(size_t next_bits) const { return pairs_[next_bits]; }
  // 0 if the first code is too long. In an array of its own, since all else waits for it.
  size_t pair_length(size_t next_bits) const { return pair_lengths_[next_bits]; }

 private:
  static constexpr int kShortBits = 8;

  Code long_code(unsigned next_16_bits) const {
    for (int length = kShortBits + 1; length <= 16; ++length) {
      const int code = next_16_bits >> (16 - length);
      if (code < end_code_[length]) {
        return {uint8_t(length), uint8_t(definition_[code + symbol_offset_[length]])};
      }
    }
    return {};
  }

  void fill_pairs(std::string_view definition);

  uint8_t pair_lengths_[1 << kLookupBits];
  Pair pairs_[1 << kLookupBits];
  std::string definition_;
  Use use_ = kDc;
  int end_code_[17], symbol_offset_[17];
  Code short_codes_[1 << kShortBits];
};

// The number that `size` bits stand for: those that start with 0 are negative.
inline int signed_value(unsigned bits, int size) {
  const unsigned range = 1u << size;
  return int(bits) - (2 * bits < range ? int(range) - 1 : 0);
}

inline int take_value(BitReader& bits, HuffmanTable::Code code) {
  const int size = code.symbol % 16, length = code.length + size;
  const int value = signed_value(bits.peek(length) & ((1u << size) - 1), size);
  bits.skip(length);
  return value;
}

// The coefficients of two blocks, row by row in turn, then a place for what lies past their ends.
struct alignas(32) BlockPair {
  int16_t values[128 + 16];
};

inline constexpr std::array<uint8_t, 256> kPlaceInPair = [] {
  std::array<uint8_t, 256> places{};
  for (size_t k = 0; k < 256; ++k) places[k] = k < 64 ? kZigzag[k] / 8 * 16 + kZigzag[k] % 8 : 128;
  return places;
}();

// What one of an MCU's blocks is read with: its component's tables and last DC coefficient.
struct BlockCoding {
  const HuffmanTable *dc_table, *ac_table;
  uint16_t* dc;
};

// Reads `count` blocks into zeros, each in half 0 or 1 of its pair. False if damaged.
// On x86-64 it needs BMI2.
bool read_mcu(BitReader& reader, const BlockCoding* codings, size_t count, BlockPair* blocks,
              size_t half);

}  // namespace feedline::image
