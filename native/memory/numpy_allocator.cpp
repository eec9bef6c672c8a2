#include "memory/numpy_allocator.h"

#include <cstdlib>
#include <cstring>
#include <memory>

#include "memory/pool.h"

namespace feedline::memory {
namespace {

// It stands just before an array's data, since NumPy does not always tell their size again.
struct alignas(std::max_align_t) Header {
  Pool::Loan* loan;  // Null if the memory is malloc's.
  size_t size;
};

constexpr size_t kMostBytes = SIZE_MAX / 2, kCacheLine = 64;

Header* header_of(void* data) { return static_cast<Header*>(data) - 1; }

void* after_header(void* block, size_t size) {
  return block ? new (block) Header{nullptr, size} + 1 : nullptr;
}

void* allocate(void*, size_t size) noexcept try {
  if (size < kLeastPooled) return after_header(std::malloc(sizeof(Header) + size), size);
  if (size > kMostBytes) return nullptr;
  auto loan = std::make_unique<Pool::Loan>();
  *loan = pool().take(size + kCacheLine);
  void* data = static_cast<char*>(loan->front().data) + kCacheLine;
  new (header_of(data)) Header{loan.release(), size};
  return data;
} catch (const std::bad_alloc&) {
  return nullptr;
}

// The system's pages of zeros cost nothing until they are written to.
void* allocate_zeros(void*, size_t count, size_t each) noexcept {
  if (each && count > kMostBytes / each) return nullptr;
  return after_header(std::calloc(1, sizeof(Header) + count * each), count * each);
}

void release(void*, void* data, size_t) noexcept {
  if (!data) return;
  if (const std::unique_ptr<Pool::Loan> loan{header_of(data)->loan}) return pool().give_back(*loan);
  std::free(header_of(data));
}

// An array that grows does so again and again, which realloc does without copying.
void* resize(void*, void* data, size_t size) noexcept {
  if (size > kMostBytes) return nullptr;
  Header* const header = data ? header_of(data) : nullptr;
  const bool is_pooled = header && header->loan;
  void* moved =
      after_header(std::realloc(is_pooled ? nullptr : header, sizeof(Header) + size), size);
  if (moved && is_pooled) {
    std::memcpy(moved, data, std::min(size, header->size));
    release(nullptr, data, 0);
  }
  return moved;
}

}  // namespace

PyDataMem_Handler* numpy_allocator() {
  static PyDataMem_Handler handler{
      "feedline", 1, {nullptr, allocate, allocate_zeros, resize, release}};
  return &handler;
}

}  // namespace feedline::memory
