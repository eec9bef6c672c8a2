// The operations for which the compiler's vector types have no operator, each in AVX2 and in NEON.
// A vector is two parts of 16 bytes in the first and one in the second. Parts never mix.
#pragma once

#include <array>

#include "cpu/vectors.h"

#ifdef VECTOR_CODE
#if defined(__x86_64__)
#include <immintrin.h>
#define AVX2_OR_NEON(avx2, neon) avx2
#else
#include <arm_neon.h>
#define AVX2_OR_NEON(avx2, neon) neon
#endif

#define VECTOR_INLINE VECTOR_CODE __attribute__((always_inline)) inline

namespace feedline::cpu::lanes {

constexpr size_t kParts = AVX2_OR_NEON(2, 1), kVectorBytes = 16 * kParts;

template <typename Lane, size_t kBytes = kVectorBytes>
using Vector = typename VectorOf<Lane, kBytes>::Type;
using Octets = Vector<uint8_t>;
using Words = Vector<uint16_t>;  // Unsigned, so that sums wrap. What follows reads them as signed.
using Shorts = Vector<int16_t>;

// Those of words.h cannot pass a vector that needs AVX2.
template <typename Value>
VECTOR_INLINE Value load(const void* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename Value>
VECTOR_INLINE void store(void* to, Value value) {
  std::memcpy(to, &value, sizeof value);
}

// Each part comes from `kStep` bytes after the one before.
template <size_t kStep>
VECTOR_INLINE Octets load_parts(const void* from) {
#if defined(__x86_64__)
  const __m256i first = _mm256_broadcastsi128_si256(load<__m128i>(from));
  if constexpr (kStep == 0) return Octets(first);
  const auto second = load<__m128i>(static_cast<const char*>(from) + kStep);
  return Octets(_mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(from)), second, 1));
#else
  return load<Octets>(from);
#endif
}

// Bit i is the top bit of byte i, of 64.
VECTOR_INLINE uint64_t top_bits(const char* from) {
#if defined(__x86_64__)
  const uint32_t low = _mm256_movemask_epi8(load<__m256i>(from));
  return low | uint64_t(_mm256_movemask_epi8(load<__m256i>(from + 32))) << 32;
#else
  const uint8x16x4_t v = vld4q_u8(reinterpret_cast<const uint8_t*>(from));
  const uint8x16_t four =
      vsriq_n_u8(vsriq_n_u8(v.val[3], v.val[2], 1), vsriq_n_u8(v.val[1], v.val[0], 1), 2);
  return uint64_t(vshrn_n_u16(uint16x8_t(vsriq_n_u8(four, four, 4)), 4));
#endif
}

// The byte at each of `places`, which is below 16, or else from 128 up to give zero.
VECTOR_INLINE Octets pick(Octets from, Octets places) {
  return Octets(
      AVX2_OR_NEON(_mm256_shuffle_epi8(__m256i(from), __m256i(places)), vqtbl1q_u8(from, places)));
}

#if defined(__x86_64__)
VECTOR_INLINE Vector<uint8_t, 16> pick(Vector<uint8_t, 16> from, Vector<uint8_t, 16> places) {
  return Vector<uint8_t, 16>(_mm_shuffle_epi8(__m128i(from), __m128i(places)));
}
#endif

// The lanes of the first or the second half of `a` and of `b`, in turn.
VECTOR_INLINE Octets zip(Octets a, Octets b, int half) {
  return Octets(half ? AVX2_OR_NEON(_mm256_unpackhi_epi8(__m256i(a), __m256i(b)), vzip2q_u8(a, b))
                     : AVX2_OR_NEON(_mm256_unpacklo_epi8(__m256i(a), __m256i(b)), vzip1q_u8(a, b)));
}

VECTOR_INLINE Words zip(Words a, Words b, int half) {
  return Words(half
                   ? AVX2_OR_NEON(_mm256_unpackhi_epi16(__m256i(a), __m256i(b)), vzip2q_u16(a, b))
                   : AVX2_OR_NEON(_mm256_unpacklo_epi16(__m256i(a), __m256i(b)), vzip1q_u16(a, b)));
}

// The lanes of `a` and then those of `b`, clamped to -128 to 127, or to 0 to 255.
VECTOR_INLINE Octets narrow_signed(Words a, Words b) {
  return Octets(AVX2_OR_NEON(_mm256_packs_epi16(__m256i(a), __m256i(b)),
                             vqmovn_high_s16(vqmovn_s16(Shorts(a)), Shorts(b))));
}

VECTOR_INLINE Octets narrow_unsigned(Words a, Words b) {
  return Octets(AVX2_OR_NEON(_mm256_packus_epi16(__m256i(a), __m256i(b)),
                             vqmovun_high_s16(vqmovun_s16(Shorts(a)), Shorts(b))));
}

// value * factor / 65536, rounded down. The factor must be even.
VECTOR_INLINE Words high_product(Words value, int16_t factor) {
  return Words(AVX2_OR_NEON(_mm256_mulhi_epi16(__m256i(value), _mm256_set1_epi16(factor)),
                            vqdmulhq_n_s16(Shorts(value), factor / 2)));
}

// value * factor / 32768, rounded. The factor must not be -32768.
VECTOR_INLINE Words rounded_product(Words value, int16_t factor) {
  return Words(AVX2_OR_NEON(_mm256_mulhrs_epi16(__m256i(value), _mm256_set1_epi16(factor)),
                            vqrdmulhq_n_s16(Shorts(value), factor)));
}

// (a * a_factor + b * b_factor) / 65536, rounded.
VECTOR_INLINE Words rounded_sum(Words a, int16_t a_factor, Words b, int16_t b_factor) {
#if defined(__x86_64__)
  const auto factors = __m256i(zip(Words(Shorts{} + a_factor), Words(Shorts{} + b_factor), 0));
  const auto low = Vector<int32_t>(_mm256_madd_epi16(__m256i(zip(a, b, 0)), factors));
  const auto high = Vector<int32_t>(_mm256_madd_epi16(__m256i(zip(a, b, 1)), factors));
  return Words(_mm256_packs_epi32(__m256i((low + 32768) >> 16), __m256i((high + 32768) >> 16)));
#else
  const int32x4_t low = vmlal_n_s16(vmull_n_s16(vget_low_s16(Shorts(a)), a_factor),
                                    vget_low_s16(Shorts(b)), b_factor);
  const int32x4_t high =
      vmlal_high_n_s16(vmull_high_n_s16(Shorts(a), a_factor), Shorts(b), b_factor);
  return Words(vrshrn_high_n_s32(vrshrn_n_s32(low, 16), high, 16));
#endif
}

// The sum of each two adjacent products. Weights must be at most 64.
VECTOR_INLINE Words weighed_pairs(Octets values, Octets weights) {
  return Words(AVX2_OR_NEON(_mm256_maddubs_epi16(__m256i(values), __m256i(weights)),
                            vpaddq_u16(vmull_u8(vget_low_u8(values), vget_low_u8(weights)),
                                       vmull_high_u8(values, weights))));
}

// Writes the first byte of each of the three, then the second of each, and so on.
VECTOR_INLINE void store_triples(uint8_t* to, const Octets (&three)[3]) {
#if defined(__x86_64__)
  static constexpr auto kPlaces = [] {
    std::array<std::array<uint8_t, 32>, 9> places{};
    for (int i = 0; i < 9 * 32; ++i) {
      const int byte = i / 96 * 16 + i % 16;
      places[i / 32][i % 32] = byte % 3 == i / 32 % 3 ? byte / 3 : 128;
    }
    return places;
  }();
  for (int third = 0; third < 3; ++third, to += 16) {
    Octets mixed = {};
    for (int c = 0; c < 3; ++c) mixed |= pick(three[c], load<Octets>(&kPlaces[3 * third + c]));
    store(to, _mm256_castsi256_si128(__m256i(mixed)));
    store(to + 48, _mm256_extracti128_si256(__m256i(mixed), 1));
  }
#else
  vst3q_u8(to, (uint8x16x3_t{{three[0], three[1], three[2]}}));
#endif
}

}  // namespace feedline::cpu::lanes
#endif
