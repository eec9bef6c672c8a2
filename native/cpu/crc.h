// The instructions for CRC-32C, on x86-64 and on Arm. CRC_CODE marks a function that uses them.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#define CRC_CODE __attribute__((target("sse4.2,pclmul")))

namespace feedline::cpu {

inline bool has_crc() { return __builtin_cpu_init(), __builtin_cpu_supports("sse4.2"); }
inline bool has_carryless_product() { return has_crc() && __builtin_cpu_supports("pclmul"); }

template <typename Word>
CRC_CODE inline uint64_t add_to_crc(uint64_t state, Word word) {
  if constexpr (sizeof word == 1) return _mm_crc32_u8(state, word);
  if constexpr (sizeof word == 2) return _mm_crc32_u16(state, word);
  if constexpr (sizeof word == 4) return _mm_crc32_u32(state, word);
  return _mm_crc32_u64(state, word);
}

CRC_CODE inline uint64_t carryless_product(uint64_t a, uint64_t b) {
  return _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(a), _mm_cvtsi64_si128(b), 0));
}

}  // namespace feedline::cpu

#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#ifdef __linux__
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif
#define CRC_CODE

namespace feedline::cpu {

#ifdef __linux__
inline bool has_crc() { return getauxval(AT_HWCAP) & HWCAP_CRC32; }
inline bool has_carryless_product() { return getauxval(AT_HWCAP) & HWCAP_PMULL; }
#else
inline bool has_crc() { return true; }
inline bool has_carryless_product() { return true; }
#endif

// Assembly, because GCC and Clang disagree on how one function may enable these intrinsics.
// Volatile, so that none is moved ahead of the check that the processor has it.
#define CRC_STEP(code) \
  asm volatile(".arch_extension crc\n" code : "+r"(state) : "r"(uint64_t{word}))
template <typename Word>
uint64_t add_to_crc(uint64_t state, Word word) {
  if constexpr (sizeof word == 1) CRC_STEP("crc32cb %w0, %w0, %w1");
  if constexpr (sizeof word == 2) CRC_STEP("crc32ch %w0, %w0, %w1");
  if constexpr (sizeof word == 4) CRC_STEP("crc32cw %w0, %w0, %w1");
  if constexpr (sizeof word == 8) CRC_STEP("crc32cx %w0, %w0, %x1");
  return state;
}

inline uint64_t carryless_product(uint64_t a, uint64_t b) {
  uint64_t __attribute__((vector_size(16))) left = {a}, right = {b};
  asm volatile(".arch_extension aes\npmull %0.1q, %0.1d, %1.1d" : "+w"(left) : "w"(right));
  return left[0];
}

}  // namespace feedline::cpu
#endif
