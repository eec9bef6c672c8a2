// Asks for memory ahead of its use, where the processor could not guess it.
#pragma once

#include <algorithm>
#include <cstddef>

namespace feedline {

constexpr size_t kCacheLine = 64;
// Further into a run of bytes than this, the processor has noticed it.
constexpr size_t kMostPrefetched = 2048;

inline void prefetch_to_read(const char* start, size_t size) {
  size = std::min(size, kMostPrefetched);
  for (size_t at = 0; at < size; at += kCacheLine) __builtin_prefetch(start + at, 0, 2);
}

// Also takes the memory from the cache of whichever core last read it.
inline void prefetch_to_write(const char* start, size_t size) {
  size = std::min(size, kMostPrefetched);
  for (size_t at = 0; at < size; at += kCacheLine) {
#if defined(__x86_64__)
    // Compilers emit this only for a chosen processor, though those without it just ignore it.
    asm("prefetchw (%0)" : : "r"(start + at));
#else
    __builtin_prefetch(start + at, 1);
#endif
  }
}

// For a loop over objects that have waited in a buffer, and so have left the cache.
template <typename Object>
void prefetch_later_object(Object* const* objects, size_t index, size_t count) {
  constexpr size_t kAhead = 16;
  if (index + kAhead < count) {
    prefetch_to_write(reinterpret_cast<const char*>(objects[index + kAhead]), 1);
  }
}

}  // namespace feedline
