#include "records/crc32c.h"

#include <algorithm>
#include <array>

#include "cpu/portable.h"
#include "records/little_endian.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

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

#if defined(__x86_64__)

// The CRC instruction takes three cycles and can start on each one, so three lanes of the input
// run side by side and are joined by a carry-less multiplication.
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

__attribute__((target("sse4.2,pclmul"))) inline uint64_t shifted(uint64_t state, size_t words) {
  return _mm_cvtsi128_si64(
      _mm_clmulepi64_si128(_mm_cvtsi64_si128(state), _mm_cvtsi64_si128(kShifts[words]), 0));
}

__attribute__((target("sse4.2,pclmul"))) uint32_t crc32c_hardware(const char* data, size_t size) {
  uint64_t state = 0xFFFFFFFF;
  while (size >= 24 * kMinLaneWords) {
    const size_t words = std::min(size / 24, kMaxLaneWords);
    const size_t lane = 8 * words;
    uint64_t second = 0, third = 0;
    for (size_t at = 0; at < lane; at += 8) {
      state = _mm_crc32_u64(state, load<uint64_t>(data + at));
      second = _mm_crc32_u64(second, load<uint64_t>(data + lane + at));
      third = _mm_crc32_u64(third, load<uint64_t>(data + 2 * lane + at));
    }
    state = _mm_crc32_u64(0, shifted(state, 2 * words) ^ shifted(second, words)) ^ third;
    data += 3 * lane;
    size -= 3 * lane;
  }
  for (; size >= 8; data += 8, size -= 8) state = _mm_crc32_u64(state, load<uint64_t>(data));
  auto tail = static_cast<uint32_t>(state);
  if (size & 4) tail = _mm_crc32_u32(tail, load<uint32_t>(data));
  if (size & 2) tail = _mm_crc32_u16(tail, load<uint16_t>(data + (size & 4)));
  if (size & 1) tail = _mm_crc32_u8(tail, load<uint8_t>(data + (size & 6)));
  return ~tail;
}

bool has_hardware() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul");
}

#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))

// Assembly, because GCC and Clang disagree on how one function may enable these intrinsics.
uint32_t crc32c_hardware(const char* data, size_t size) {
  uint32_t state = 0xFFFFFFFF;
  for (; size >= 8; data += 8, size -= 8) {
    asm(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(load<uint64_t>(data)));
  }
  for (; size > 0; ++data, --size) {
    const uint32_t byte = load<uint8_t>(data);
    asm(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(state) : "r"(byte));
  }
  return ~state;
}

bool has_hardware() {
#if defined(__APPLE__)
  return true;
#else
  return getauxval(AT_HWCAP) & HWCAP_CRC32;
#endif
}

#else

constexpr auto crc32c_hardware = crc32c_portable;
bool has_hardware() { return false; }

#endif

const bool kHasHardware = has_hardware();

}  // namespace

uint32_t crc32c(const char* data, size_t size) {
  if (kHasHardware && cpu::extensions_allowed()) return crc32c_hardware(data, size);
  return crc32c_portable(data, size);
}

}  // namespace feedline::records
