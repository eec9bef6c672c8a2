// Rows of 16-bit floats, converted with integer arithmetic so that every processor agrees.
#pragma once

#include <algorithm>

#include "words.h"

namespace feedline {

enum class Precision { kFloat32, kFloat16, kBfloat16 };

inline size_t value_bytes(Precision precision) { return precision == Precision::kFloat32 ? 4 : 2; }

inline uint32_t bits_of(float value) { return load<uint32_t>(&value); }
inline float float_of(uint32_t bits) { return load<float>(&bits); }

// Both arms are computed, which lets the compiler make vectors of a loop.
inline uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -static_cast<uint32_t>(condition));
}

constexpr uint32_t kBiasDifference = 112u << 23;
constexpr uint32_t kInfinity = 0x7f800000;

inline float from_float16(uint32_t half) {
  const uint32_t size = half & 0x7fff;
  const uint32_t normal = (size << 13) + choose(size >= 0x7c00, 2, 1) * kBiasDifference;
  const uint32_t tiny = bits_of(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24f);
  return float_of((half & 0x8000) << 16 | choose(size < 0x400, tiny, normal));
}

// `round(fixed, bits)` drops that many low bits of a magnitude.
template <typename Round>
uint32_t to_float16(float value, Round round) {
  const uint32_t size = bits_of(value) & 0x7fffffff, least_normal = 113u << 23;
  const float scaled = float_of(std::min(size, least_normal)) * 0x1p37f;
  const int32_t whole = static_cast<int32_t>(scaled);
  const uint32_t tiny = whole | (static_cast<float>(whole) != scaled);
  const uint32_t half = round(choose(size < least_normal, tiny, size - kBiasDifference), 13);
  return (bits_of(value) >> 16 & 0x8000) |
         choose(size > kInfinity, 0x7e00, std::min(half, 0x7c00u));
}

template <typename Round>
uint32_t to_bfloat16(float value, Round round) {
  const uint32_t size = bits_of(value) & 0x7fffffff;
  return (bits_of(value) >> 16 & 0x8000) | choose(size > kInfinity, 0x7fc0, round(size, 16));
}

inline void widen(Precision precision, const uint8_t* row, size_t dim, float* __restrict out) {
  if (precision == Precision::kFloat32) {
    std::memcpy(out, row, dim * sizeof(float));
  } else if (precision == Precision::kFloat16) {
    for (size_t j = 0; j < dim; ++j) out[j] = from_float16(load<uint16_t>(row + 2 * j));
  } else {
    for (size_t j = 0; j < dim; ++j) out[j] = float_of(uint32_t{load<uint16_t>(row + 2 * j)} << 16);
  }
}

// `rounding(j)` gives the way to round value j.
template <typename Rounding>
void narrow(Precision precision, const float* values, size_t dim, uint8_t* __restrict row,
            Rounding rounding) {
  if (precision == Precision::kFloat32) {
    std::memcpy(row, values, dim * sizeof(float));
  } else if (precision == Precision::kFloat16) {
    for (size_t j = 0; j < dim; ++j)
      store<uint16_t>(row + 2 * j, to_float16(values[j], rounding(j)));
  } else {
    for (size_t j = 0; j < dim; ++j)
      store<uint16_t>(row + 2 * j, to_bfloat16(values[j], rounding(j)));
  }
}

inline void narrow_to_nearest(Precision precision, const float* values, size_t dim, uint8_t* row) {
  narrow(precision, values, dim, row, [](size_t) {
    return [](uint32_t fixed, int bits) {
      return (fixed + (1u << (bits - 1)) - 1 + (fixed >> bits & 1)) >> bits;
    };
  });
}

// Up or down by chance, so that steps below half of the last bit add up and are not lost.
inline void narrow_by_chance(Precision precision, const float* values, size_t dim, uint8_t* row,
                             uint64_t hash) {
  const uint32_t first = static_cast<uint32_t>(hash), stride = static_cast<uint32_t>(hash >> 32);
  narrow(precision, values, dim, row, [=](size_t j) {
    const uint32_t noise = first + static_cast<uint32_t>(j) * stride;
    return [noise](uint32_t fixed, int bits) { return (fixed + (noise >> (32 - bits))) >> bits; };
  });
}

}  // namespace feedline
