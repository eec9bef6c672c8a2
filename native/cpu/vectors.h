// The compiler's vector types, and the choice of their instructions at run time.
#pragma once

#include "cpu/portable.h"
#include "words.h"

// VECTOR_CODE marks a function that may run only if `has_vectors()`: with AVX2, or with NEON.
#if defined(__x86_64__)
#define VECTOR_CODE __attribute__((target("avx2")))
#elif defined(__aarch64__)
#define VECTOR_CODE
#endif

namespace feedline::cpu {

template <typename Lane, size_t kBytes>
struct VectorOf {
  typedef Lane Type __attribute__((vector_size(kBytes)));
};

// Four floats, in whichever registers the target has. One holds a pixel of up to four channels.
using Float4 = VectorOf<float, 16>::Type;

#if defined(__x86_64__)
inline bool has_vectors() { return extensions_allowed() && __builtin_cpu_supports("avx2"); }

// Xeons from before Ice Lake lower their clock for a millisecond after 256-bit float arithmetic,
// which costs the JPEG decoder more than a short kernel saves. They are told by their AVX-512.
inline bool has_fast_wide_floats() {
  return !__builtin_cpu_supports("avx512f") || __builtin_cpu_supports("avx512vbmi");
}

template <typename Work>
VECTOR_CODE __attribute__((flatten)) void with_avx2(const Work& work) {
  work();
}
#else
inline bool has_vectors() { return extensions_allowed(); }
inline bool has_fast_wide_floats() { return false; }
#endif

// Runs `work`, compiled for the widest vectors at hand. Lanes never mix, so the bits are the same.
template <typename Work>
void vectorized(const Work& work) {
#if defined(__x86_64__)
  if (has_vectors()) return with_avx2(work);
#endif
  work();
}

}  // namespace feedline::cpu
