#include "image/jpeg_huffman.h"

#include <algorithm>

namespace feedline::image {
namespace {

// A step that leaves the block by more than any run of zeros can.
constexpr uint8_t kEndOfBlock = 128;

constexpr std::array<uint8_t, 256> kPlaceInPair = [] {
  std::array<uint8_t, 256> places{};
  for (size_t k = 0; k < 256; ++k) places[k] = k < 64 ? kZigzag[k] / 8 * 16 + kZigzag[k] % 8 : 128;
  return places;
}();

// The number that `size` bits stand for: those that start with 0 are negative.
int signed_value(unsigned bits, int size) {
  const unsigned range = 1u << size;
  return int(bits) - (2 * bits < range ? int(range) - 1 : 0);
}

uint8_t step_of(uint8_t symbol) {
  return symbol % 16 || symbol == 0xF0 ? symbol / 16 + 1 : kEndOfBlock;
}

bool ends_block(size_t k) { return k == 63 || k >= kEndOfBlock; }

int take_value(BitReader& bits, HuffmanTable::Code code) {
  const int size = code.symbol % 16, length = code.length + size;
  const int value = signed_value(bits.peek(length) & ((1u << size) - 1), size);
  bits.skip(length);
  return value;
}

bool read_ac(BitReader& bits, const HuffmanTable& table, int16_t* out) {
  for (size_t k = 0;;) {
    // No turn takes over 31 bits, so the lookup need not wait for the refill.
    const size_t next = bits.peek(HuffmanTable::kLookupBits), length = table.pair_length(next);
    bits.refill();
    if (__builtin_expect(length == 0, 0)) {
      const auto code = table.code(bits.peek(16));
      if (!code.length) return false;
      k += step_of(code.symbol);
      out[kPlaceInPair[k]] = take_value(bits, code);
      if (k >= 63) return ends_block(k);
      continue;
    }
    const HuffmanTable::Pair& pair = table.pair(next);
    const size_t first = k + pair.first_step;
    k = first + pair.second_step;
    out[kPlaceInPair[first]] = pair.first;
    out[kPlaceInPair[k]] = pair.second;
    if (__builtin_expect(k >= 63, 0)) {
      // If the first filled the block, the second was the start of the next one.
      bits.skip(first < 63 ? length : pair.first_length);
      return ends_block(first < 63 ? k : first);
    }
    bits.skip(length);
  }
}

}  // namespace

#if defined(__x86_64__)
__attribute__((target("bmi2"), flatten))
#endif
bool read_block(BitReader& reader, const HuffmanTable& dc_table, const HuffmanTable& ac_table,
                uint16_t& dc, int16_t* out) {
  BitReader bits = reader;  // A copy stays in registers.
  bits.refill();
  const auto code = dc_table.code(bits.peek(16));
  if (!code.length) return false;
  out[0] = dc += take_value(bits, code);
  const bool sound = read_ac(bits, ac_table, out);
  reader = bits;
  return sound;
}

CodedBytes::CodedBytes(std::string_view scan) : bytes_(new uint8_t[scan.size() + kPadding]) {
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
    if (marker == 0xD9) {
      std::memset(&bytes_[size], 0, kPadding);
      return;
    }
    if (marker != 0xD0 + (ends_.size() - 1) % 8) break;
  }
  ends_.clear();
}

bool HuffmanTable::load(std::string_view definition, bool with_pairs) {
  if (definition.empty()) return false;
  if (definition == definition_) return true;
  definition_.clear();
  std::fill(std::begin(short_codes_), std::end(short_codes_), Code{});
  for (int length = 1, code = 0, at = 16; length <= 16; ++length, code *= 2) {
    symbol_offset_[length] = at - code;
    end_code_[length] = code + uint8_t(definition[length - 1]);
    if (end_code_[length] >= 1 << length) return false;
    for (; code < end_code_[length]; ++code, ++at) {
      const Code found{uint8_t(length), uint8_t(definition.at(at))};
      if (!with_pairs && found.symbol > 15) return false;
      const int spare = kLookupBits - length;
      if (spare >= 0) std::fill_n(short_codes_ + (code << spare), 1 << spare, found);
    }
  }
  if (with_pairs) fill_pairs();
  definition_ = definition;
  return true;
}

void HuffmanTable::fill_pairs() {
  // Every run of bits that is one whole coefficient, at the left of kLookupBits.
  struct Single {
    unsigned bits;
    uint8_t length, step;
    int16_t value;
  };
  std::vector<Single> singles;
  for (unsigned bits = 0; bits < std::size(pairs_);) {
    const auto [code_length, symbol] = short_codes_[bits];
    if (!code_length) break;
    const int size = symbol % 16, spare = kLookupBits - code_length - size;
    if (spare >= 0) {
      const int16_t value = signed_value(bits >> spare & ((1u << size) - 1), size);
      singles.push_back({bits, uint8_t(code_length + size), step_of(symbol), value});
    }
    bits += 1 << (spare >= 0 ? spare : kLookupBits - code_length);
  }
  std::sort(singles.begin(), singles.end(), [](auto a, auto b) { return a.length < b.length; });
  const auto fill = [&](unsigned bits, int length, const Pair& pair) {
    std::fill_n(pairs_ + bits, 1 << (kLookupBits - length), pair);
    std::fill_n(pair_lengths_ + bits, 1 << (kLookupBits - length), length);
  };
  std::fill(std::begin(pair_lengths_), std::end(pair_lengths_), 0);
  for (const Single& a : singles) {
    fill(a.bits, a.length, {a.value, a.value, a.step, 0, a.length});
    for (const Single& b : singles) {
      if (a.step == kEndOfBlock || a.length + b.length > kLookupBits) break;
      fill(a.bits | b.bits >> a.length, a.length + b.length,
           {a.value, b.value, a.step, b.step, a.length});
    }
  }
}

}  // namespace feedline::image
