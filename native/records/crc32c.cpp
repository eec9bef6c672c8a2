#include "records/crc32c.h"

#include <algorithm>
#include <array>

#include "cpu/crc.h"
#include "cpu/portable.h"
#include "words.h"

namespace feedline::records {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;

// kTables[k][b] is the state after byte b and then k zero bytes.
constexpr auto kTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t state = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (state & 1 ? kPolynomial : 0);
      table[byte] = state;
    }
  }
  return tables;
}();

constexpr uint32_t add_word(uint32_t state, uint64_t word) {
  word ^= state;
  uint32_t next = 0;
  for (int byte = 0; byte < 8; ++byte) next ^= kTables[7 - byte][(word >> (8 * byte)) & 0xFF];
  return next;
}

uint32_t crc32c_portable(const char* data, size_t size) {
  uint32_t state = 0xFFFFFFFF;
  for (; size >= 8; data += 8, size -= 8) state = add_word(state, load<uint64_t>(data));
  for (; size > 0; ++data, --size) {
    state = (state >> 8) ^ kTables[0][(state ^ load<uint8_t>(data)) & 0xFF];
  }
  return ~state;
}

#ifdef CRC_CODE

// The CRC instruction takes up to three cycles and can start on each one, so three lanes of the
// input run side by side and are joined by a carry-less multiplication.
constexpr size_t kMinLaneWords = 4;
constexpr size_t kMaxLaneWords = 256;

// kShifts[w] is x^(64w - 33): multiplying by it and reducing moves a state past w zero words.
constexpr auto kShifts = [] {
  std::array<uint32_t, 2 * kMaxLaneWords + 1> shifts{};
  shifts[1] = 1;
  for (size_t words = 2; words < shifts.size(); ++words) {
    shifts[words] = add_word(shifts[words - 1], 0);
  }
  return shifts;
}();

const bool kHasCrc = cpu::has_crc(), kHasProduct = cpu::has_carryless_product();

CRC_CODE uint32_t crc32c_hardware(const char* data, size_t size) {
  using cpu::add_to_crc, cpu::carryless_product;
  uint64_t state = 0xFFFFFFFF;
  while (size >= 24 * kMinLaneWords && kHasProduct) {
    const size_t words = std::min(size / 24, kMaxLaneWords);
    const size_t lane = 8 * words;
    uint64_t second = 0, third = 0;
    for (size_t at = 0; at < lane; at += 8) {
      state = add_to_crc(state, load<uint64_t>(data + at));
      second = add_to_crc(second, load<uint64_t>(data + lane + at));
      third = add_to_crc(third, load<uint64_t>(data + 2 * lane + at));
    }
    state =
        carryless_product(state, kShifts[2 * words]) ^ carryless_product(second, kShifts[words]);
    state = add_to_crc(0, state) ^ third;
    data += 3 * lane;
    size -= 3 * lane;
  }
  for (; size >= 8; data += 8, size -= 8) state = add_to_crc(state, load<uint64_t>(data));
  if (size & 4) state = add_to_crc(state, load<uint32_t>(data));
  if (size & 2) state = add_to_crc(state, load<uint16_t>(data + (size & 4)));
  if (size & 1) state = add_to_crc(state, load<uint8_t>(data + (size & 6)));
  return ~state;
}

#endif

}  // namespace

uint32_t crc32c(const char* data, size_t size) {
#ifdef CRC_CODE
  if (kHasCrc && cpu::extensions_allowed()) return crc32c_hardware(data, size);
#endif
  return crc32c_portable(data, size);
}

}  // namespace feedline::records
