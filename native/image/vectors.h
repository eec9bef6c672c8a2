// Vector instructions for the image kernels, chosen at run time.
#pragma once

#include <cstring>

#include "cpu/portable.h"

namespace feedline::image {

// Four floats, in whichever registers the target has. One holds a pixel of up to four channels.
using Float4 = float __attribute__((vector_size(16)));

inline Float4 load4(const float* from) {
  Float4 value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline void store4(float* to, Float4 value) { std::memcpy(to, &value, sizeof value); }

#if defined(__x86_64__)
inline bool has_avx2() { return cpu::extensions_allowed() && __builtin_cpu_supports("avx2"); }

template <typename Work>
__attribute__((target("avx2"), flatten)) void with_avx2(const Work& work) {
  work();
}
#endif

// Xeons from before Ice Lake lower their clock for a millisecond after 256-bit float arithmetic,
// which costs the JPEG decoder more than a short kernel saves. They are told by their AVX-512.
inline bool has_fast_avx2_floats() {
#if defined(__x86_64__)
  return has_avx2() && (!__builtin_cpu_supports("avx512f") || __builtin_cpu_supports("avx512vbmi"));
#else
  return false;
#endif
}

// Runs `work`, compiled for the widest vectors at hand. Lanes never mix, so the bits are the same.
template <typename Work>
void vectorized(const Work& work) {
#if defined(__x86_64__)
  if (has_avx2()) return with_avx2(work);
#endif
  work();
}

}  // namespace feedline::image
