// Zeroed memory that costs nothing until it is touched and goes back to the system when freed.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

namespace feedline::tables {

struct Unmap {
  size_t bytes;
  void operator()(void* start) const { munmap(start, bytes); }
};

template <class T>
using Pages = std::unique_ptr<T[], Unmap>;

template <class T>
Pages<T> allocate_pages(size_t count, [[maybe_unused]] bool prefer_huge) {
  const size_t bytes = count * sizeof(T);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (prefer_huge) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return Pages<T>(static_cast<T*>(start), Unmap{bytes});
}

}  // namespace feedline::tables
