// The Huffman coding of a sequential JPEG scan (ITU-T T.81, annexes C and F).
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "image/jpeg_baseline.h"

namespace feedline::image {

// A scan without its stuffed bytes and restart markers.
class CodedBytes {
 public:
  // More than the longest MCU, so that a reader need check its place only once for each.
  static constexpr size_t kPadding = 2048;

  explicit CodedBytes(std::string_view scan);

  // None unless the markers are in order and the scan is followed by the end of the image.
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

  // Leaves at least 56 bits in hand.
  void refill() {
    uint64_t word;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= __builtin_bswap64(word) >> count_;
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

  // The one or two AC coefficients that the next kLookupBits hold in full, each as its distance
  // from the one before and its value. One alone is written twice, at a distance of 0.
  struct alignas(8) Pair {
    int16_t first, second;
    uint8_t first_step, second_step, first_length;
  };

  // Keeps the last tables, since the files of a dataset mostly share theirs. False if invalid.
  bool load(std::string_view definition, bool with_pairs);

  Code code(unsigned next_16_bits) const {
    const Code found = short_codes_[next_16_bits >> (16 - kLookupBits)];
    return found.length ? found : long_code(next_16_bits);
  }

  const Pair& pair(size_t next_bits) const { return pairs_[next_bits]; }
  // 0 if not even one fits. In an array of its own, since all else waits for it.
  size_t pair_length(size_t next_bits) const { return pair_lengths_[next_bits]; }

 private:
  Code long_code(unsigned next_16_bits) const {
    for (int length = kLookupBits + 1; length <= 16; ++length) {
      const int code = next_16_bits >> (16 - length);
      if (code < end_code_[length]) {
        return {uint8_t(length), uint8_t(definition_[code + symbol_offset_[length]])};
      }
    }
    return {};
  }

  void fill_pairs();

  uint8_t pair_lengths_[1 << kLookupBits];
  Pair pairs_[1 << kLookupBits];
  std::string definition_;
  int end_code_[17], symbol_offset_[17];
  Code short_codes_[1 << kLookupBits];
};

// The coefficients of two blocks, row by row in turn, then a place for what lies past their ends.
struct alignas(32) BlockPair {
  int16_t values[128 + 16];
};

// Reads one block into zeros at `out`, which is a pair's first or ninth value. False if damaged.
// On x86-64 it needs BMI2.
bool read_block(BitReader& reader, const HuffmanTable& dc_table, const HuffmanTable& ac_table,
                uint16_t& dc, int16_t* out);

}  // namespace feedline::image
