#include "image/jpeg_progressive.h"

#include <algorithm>

#if defined(__x86_64__)
#include <immintrin.h>
#define WITH_BMI2 __attribute__((target("bmi2,popcnt")))
#else
#define WITH_BMI2
#endif

namespace feedline::image {
namespace {

// The set bit of `bits` that has `n` set bits below it, or 0 if there are too few.
WITH_BMI2 inline uint64_t nth_set_bit(uint64_t bits, int n) {
#if defined(__x86_64__)
  return _pdep_u64(uint64_t{1} << n, bits);
#else
  for (; n > 0; --n) bits &= bits - 1;
  return bits & -bits;
#endif
}

// Up to 32 bits, or none.
uint64_t take(BitReader& bits, int count) {
  const uint64_t value = bits.peek(32) >> (32 - count);
  bits.skip(count);
  return value;
}

// Reads one scan's part of a block. `nonzero` has a bit for each AC coefficient, in zigzag order.
struct BlockReader {
  BitReader bits;
  int first, last, low_bit;
  size_t blocks_to_skip = 0;
  uint16_t dc[3] = {};

  bool first_dc(const HuffmanTable& table, size_t component, int16_t* out) {
    bits.refill();
    const auto code = table.code(bits.peek(16));
    if (!code.length) return false;
    dc[component] += take_value(bits, code);
    out[0] = dc[component] << low_bit;
    return true;
  }

  void refine_dc(int16_t* out) {
    bits.refill();
    out[0] |= take(bits, 1) << low_bit;
  }

  bool first_ac(const HuffmanTable& table, int16_t* out, uint64_t& nonzero) {
    if (blocks_to_skip) return --blocks_to_skip, true;
    for (int k = first; k <= last; ++k) {
      bits.refill();
      const auto code = table.code(bits.peek(16));
      const int zeros = code.symbol / 16, size = code.symbol % 16;
      if (!size && zeros < 15) return end_band(code), code.length;
      k += zeros;
      if (k > last || size + low_bit > 15) return false;
      out[kPlaceInPair[k]] = take_value(bits, code) * (1 << low_bit);
      nonzero |= uint64_t{size != 0} << k;
    }
    return true;
  }

  // Each code skips zeros, and is followed by one more bit of each nonzero coefficient on the way.
  // Counting those in masks saves a branch for each coefficient, which no processor predicts.
  WITH_BMI2 bool refine_ac(const HuffmanTable& table, int16_t* out, uint64_t& nonzero) {
    const int step = 1 << low_bit;
    uint64_t ahead = (~uint64_t{0} << first) & (~uint64_t{0} >> (63 - last)), more_bits = 0;
    const uint64_t old = nonzero & ahead;
    if (blocks_to_skip) {
      --blocks_to_skip;
    } else {
      while (ahead) {
        bits.refill();
        const auto code = table.code(bits.peek(16));
        const int zeros = code.symbol / 16, size = code.symbol % 16;
        if (!code.length || size > 1) return false;
        if (!size && zeros < 15) {
          end_band(code);
          break;
        }
        const uint64_t place = nth_set_bit(ahead & ~old, zeros);
        if (!place) return false;
        out[kPlaceInPair[__builtin_ctzll(place)]] = take_value(bits, code) * step;
        nonzero |= place * size;
        append(more_bits, __builtin_popcountll(old & ahead & (place - 1)));
        ahead &= -place << 1;
      }
    }
    bits.refill();
    append(more_bits, __builtin_popcountll(old & ahead));
    more_bits <<= (64 - __builtin_popcountll(old)) & 63;
    for (uint64_t left = old; left; left &= left - 1, more_bits <<= 1) {
      int16_t& value = out[kPlaceInPair[__builtin_ctzll(left)]];
      value += (value >> 15 | 1) * int(more_bits >> 63) * step;
    }
    return true;
  }

 private:
  void end_band(HuffmanTable::Code code) {
    bits.skip(code.length);
    blocks_to_skip = (1u << code.symbol / 16) + take(bits, code.symbol / 16) - 1;
  }

  void append(uint64_t& word, int count) {
    if (__builtin_expect(count > 32, 0)) {
      word = word << 32 | take(bits, 32), count -= 32;
      bits.refill();
    }
    word = word << count | take(bits, count);
  }
};

class Gatherer {
 public:
  Gatherer(const Jpeg& jpeg, size_t mcu_rows)
      : jpeg_(jpeg),
        mcu_rows_(mcu_rows),
        luma_blocks_(jpeg.across * jpeg.down),
        mcu_blocks_(luma_blocks_ + jpeg.components - 1),
        row_pairs_((jpeg.mcus_across() + 1) / 2 * mcu_blocks_),
        pairs(mcu_rows * row_pairs_),
        nonzero_(2 * pairs.size()) {}

  WITH_BMI2 __attribute__((flatten)) bool read(const Jpeg::Scan& scan) {
    const bool is_dc = scan.first == 0;
    const auto use = is_dc ? HuffmanTable::kDc : HuffmanTable::kProgressiveAc;
    for (size_t i = 0; i < scan.count && !(is_dc && scan.refines); ++i) {
      if (!tables_[i].load(is_dc ? scan.parts[i].dc_table : scan.parts[i].ac_table, use)) {
        return false;
      }
    }
    // A unit is an MCU or, in a scan of one component, a block that touches the image.
    const bool is_luma_alone = scan.count == 1 && scan.parts[0].component == 0;
    const size_t columns = is_luma_alone ? (jpeg_.width + 7) / 8 : jpeg_.mcus_across();
    const size_t rows = is_luma_alone ? (jpeg_.height + 7) / 8 : jpeg_.mcus_down();
    const size_t rows_wanted = std::min(rows, mcu_rows_ * (is_luma_alone ? jpeg_.down : 1));
    const size_t interval_size = scan.restart_interval ? scan.restart_interval : rows * columns;
    const CodedBytes coded(scan.coded, scan.coded.back());
    if (coded.intervals() != (rows * columns - 1) / interval_size + 1) return false;
    const auto reader_of = [&](size_t interval) {
      return BlockReader{BitReader(coded.begin(interval)), scan.first, scan.last, scan.low_bit};
    };
    BlockReader reader = reader_of(0);
    size_t interval = 0, left_in_interval = interval_size;
    for (size_t y = 0; y < rows_wanted; ++y) {
      for (size_t x = 0; x < columns; ++x, --left_in_interval) {
        if (left_in_interval == 0) {
          if (reader.bits.bits_before(coded.end(interval)) >= 8) return false;
          reader = reader_of(++interval), left_in_interval = interval_size;
        }
        if (is_dc) {
          if (!read_dc_unit(reader, scan, y, x)) return false;
        } else {
          const size_t block = block_at(scan.parts[0].component, y, x);
          if (!(scan.refines ? reader.refine_ac(tables_[0], values(block), nonzero_[block])
                             : reader.first_ac(tables_[0], values(block), nonzero_[block]))) {
            return false;
          }
        }
        if (reader.bits.bits_before(coded.end(interval)) < 0) return false;
      }
    }
    return rows_wanted < rows || reader.bits.bits_before(coded.end(interval)) < 8;
  }

 private:
  bool read_dc_unit(BlockReader& reader, const Jpeg::Scan& scan, size_t y, size_t x) {
    for (size_t i = 0; i < scan.count; ++i) {
      const size_t c = scan.parts[i].component;
      const bool has_several = c == 0 && scan.count > 1;
      const size_t down = has_several ? jpeg_.down : 1, across = has_several ? jpeg_.across : 1;
      for (size_t row = y * down; row < (y + 1) * down; ++row) {
        for (size_t column = x * across; column < (x + 1) * across; ++column) {
          int16_t* out = values(block_at(c, row, column));
          if (scan.refines) {
            reader.refine_dc(out);
          } else if (!reader.first_dc(tables_[i], c, out)) {
            return false;
          }
        }
      }
    }
    return true;
  }

  // Twice the number of the block's pair, plus its half.
  size_t block_at(size_t component, size_t y, size_t x) const {
    size_t in_mcu = luma_blocks_ + component - 1;
    if (component == 0) {
      const size_t tall = jpeg_.down - 1, wide = jpeg_.across - 1;
      in_mcu = (y & tall) << wide | (x & wide);
      y >>= tall, x >>= wide;
    }
    return 2 * (y * row_pairs_ + x / 2 * mcu_blocks_ + in_mcu) + x % 2;
  }

  int16_t* values(size_t block) { return pairs[block / 2].values + 8 * (block % 2); }

  const Jpeg& jpeg_;
  const size_t mcu_rows_, luma_blocks_, mcu_blocks_, row_pairs_;

 public:
  std::vector<BlockPair> pairs;

 private:
  std::vector<uint64_t> nonzero_;
  const std::unique_ptr<HuffmanTable[]> tables_{new HuffmanTable[3]};
};

}  // namespace

std::vector<BlockPair> read_progressive_scans(const Jpeg& jpeg, size_t mcu_rows) {
  // The first scan has a bit or more for each unit, so a short file cannot claim much memory.
  if (8 * jpeg.scans[0].coded.size() < jpeg.mcus_across() * jpeg.mcus_down()) return {};
  Gatherer gatherer(jpeg, mcu_rows);
  for (const Jpeg::Scan& scan : jpeg.scans) {
    if (!gatherer.read(scan)) return {};
  }
  return std::move(gatherer.pairs);
}

}  // namespace feedline::image
