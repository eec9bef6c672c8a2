#include "image/jpeg_huffman.h"

#include <algorithm>

namespace feedline::image {
namespace {

// A step that leaves the block by more than any run of zeros can.
constexpr uint8_t kEndOfBlock = 128;

uint8_t step_of(uint8_t symbol) {
  return symbol % 16 || symbol == 0xF0 ? symbol / 16 + 1 : kEndOfBlock;
}

bool ends_block(size_t k) { return k == 63 || k >= kEndOfBlock; }

bool read_ac(BitReader& bits, const HuffmanTable& table, int16_t* out) {
  for (size_t k = 0;;) {
    // A refill is followed by at most two pairs of 25 bits, or one long coefficient of 31. That
    // leaves the bits of the next lookup in hand, so it need not wait for the next refill.
#pragma GCC unroll 2
    for (const bool refills : {true, false}) {
      const size_t next = bits.peek(HuffmanTable::kLookupBits), length = table.pair_length(next);
      if (refills) bits.refill();
      if (__builtin_expect(length == 0, 0)) {
        bits.refill();
        const auto code = table.code(bits.peek(16));
        if (!code.length) return false;
        k += step_of(code.symbol);
        out[kPlaceInPair[k]] = take_value(bits, code);
        if (k >= 63) return ends_block(k);
        break;
      }
      const HuffmanTable::Pair& pair = table.pair(next);
      const size_t first = k + pair.first_step;
      k = first + pair.second_step;
      out[kPlaceInPair[first]] = pair.first;
      out[kPlaceInPair[k]] = pair.bias + bits.peek(length);
      if (__builtin_expect(k >= 63, 0)) {
        // If the first filled the block, the second was the start of the next one.
        bits.skip(first < 63 ? length : pair.first_length);
        return ends_block(first < 63 ? k : first);
      }
      bits.skip(length);
    }
  }
}

}  // namespace

#if defined(__x86_64__)
__attribute__((target("bmi2"), flatten))
#endif
bool read_mcu(BitReader& reader, const BlockCoding* codings, size_t count, BlockPair* blocks,
              size_t half) {
  BitReader bits = reader;  // A copy stays in registers.
  for (size_t i = 0; i < count; ++i) {
    int16_t* out = blocks[i].values + 8 * half;
    bits.refill();
    const auto code = codings[i].dc_table->code(bits.peek(16));
    if (!code.length) return false;
    out[0] = *codings[i].dc += take_value(bits, code);
    if (!read_ac(bits, *codings[i].ac_table, out)) return false;
  }
  reader = bits;
  return true;
}

CodedBytes::CodedBytes(std::string_view scan, uint8_t closing_marker)
    : bytes_(new uint8_t[scan.size() + kPadding]) {
  size_t size = 0;
  while (true) {
    const size_t at = scan.find('\xFF');
    if (at == scan.npos || at + 1 == scan.size()) break;
    const uint8_t marker = scan[at + 1];
    std::memcpy(&bytes_[size], scan.data(), at + 1);
    size += at + (marker == 0);
    scan.remove_prefix(at + 2);
    if (marker == 0) continue;
    ends_.push_back(size);
    if (marker == closing_marker) {
      std::memset(&bytes_[size], 0, kPadding);
      return;
    }
    if (marker != 0xD0 + (ends_.size() - 1) % 8) break;
  }
  ends_.clear();
}

bool HuffmanTable::load(std::string_view definition, Use use) {
  if (definition.empty()) return false;
  if (definition == definition_ && use == use_) return true;
  definition_.clear();
  std::fill(std::begin(short_codes_), std::end(short_codes_), Code{});
  for (int length = 1, code = 0, at = 16; length <= 16; ++length, code *= 2) {
    symbol_offset_[length] = at - code;
    end_code_[length] = code + uint8_t(definition[length - 1]);
    if (end_code_[length] >= 1 << length) return false;
    for (; code < end_code_[length]; ++code, ++at) {
      const Code found{uint8_t(length), uint8_t(definition.at(at))};
      if (use == kDc && found.symbol > 15) return false;
      const int spare = kShortBits - length;
      if (spare >= 0) std::fill_n(short_codes_ + (code << spare), 1 << spare, found);
    }
  }
  if (use == kSequentialAc) fill_pairs(definition);
  definition_ = definition, use_ = use;
  return true;
}

void HuffmanTable::fill_pairs(std::string_view definition) {
  // A code and its value's first bit, the sign. The value is `least` plus the `rest` more bits.
  struct Start {
    unsigned bits;
    uint8_t length, rest, step;
    int least;
  };
  std::vector<Start> starts;
  for (int length = 1, code = 0; length < kLookupBits; ++length, code *= 2) {
    for (; code < end_code_[length]; ++code) {
      const uint8_t symbol = definition[code + symbol_offset_[length]], size = symbol % 16;
      if (!size) starts.push_back({unsigned(code), uint8_t(length), 0, step_of(symbol), 0});
      for (unsigned sign = 0; size && sign < 2; ++sign) {
        starts.push_back({2 * code + sign, uint8_t(length + 1), uint8_t(size - 1), step_of(symbol),
                          signed_value(sign << (size - 1), size)});
      }
    }
  }
  std::sort(starts.begin(), starts.end(), [](auto a, auto b) { return a.length < b.length; });
  // Enters `last`, after the `length` bits of whatever `pair` already holds.
  const auto enter = [&](Pair pair, unsigned bits, int length, const Start& last) {
    bits = bits << last.length | last.bits;
    length += last.length;
    pair.bias = last.least - (bits << last.rest);
    const int spare = kLookupBits - length;
    std::fill_n(pairs_ + (bits << spare), 1 << spare, pair);
    std::fill_n(pair_lengths_ + (bits << spare), 1 << spare, length + last.rest);
  };
  std::fill(std::begin(pair_lengths_), std::end(pair_lengths_), 0);
  for (const Start& a : starts) {
    const uint8_t length = a.length + a.rest;
    enter({0, 0, a.step, 0, length}, 0, 0, a);
    if (a.step == kEndOfBlock || length >= kLookupBits) continue;
    for (unsigned rest = 0; rest < 1u << a.rest; ++rest) {
      for (const Start& b : starts) {
        if (length + b.length > kLookupBits) break;
        enter({int16_t(a.least + rest), 0, a.step, b.step, length}, a.bits << a.rest | rest, length,
              b);
      }
    }
  }
}

}  // namespace feedline::image
