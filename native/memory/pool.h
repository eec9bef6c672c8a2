// Memory that is kept once its array is gone. malloc gives a batch's worth of images back to the
// system each time, and faulting the pages in again costs more than filling them.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <new>

namespace feedline::memory {

// Below this, malloc reuses memory by itself.
constexpr size_t kLeastPooled = 128 << 10;

class Block {
 public:
  explicit Block(size_t size) : size(size), data(operator new(size, alignment())) {
#ifdef MADV_HUGEPAGE
    if (size >= kHugeFrom) madvise(data, size, MADV_HUGEPAGE);
#endif
  }
  Block(const Block&) = delete;
  ~Block() { operator delete(data, alignment()); }

  const size_t size;
  void* const data;

 private:
  static constexpr size_t kHugeFrom = size_t(4) << 20;  // As in NumPy.

  std::align_val_t alignment() const { return std::align_val_t(size >= kHugeFrom ? 4096 : 64); }
};

// Used only by threads that Python runs, which it holds still for a fork.
class Pool {
 public:
  // A list of one block, so that giving it back allocates nothing and cannot fail.
  using Loan = std::list<Block>;

  // At least `size` bytes. Sizes are rounded up by at most an eighth, so that near ones fit.
  Loan take(size_t size) {
    const size_t step = size_t(1) << (60 - __builtin_clzll(size | 8));
    size += -size % step;
    const std::lock_guard lock(mutex_);
    Loan loan;
    const auto fits = [&](const Block& block) { return block.size == size; };
    if (const auto block = std::find_if(idle_.begin(), idle_.end(), fits); block != idle_.end()) {
      idle_bytes_ -= size;
      loan.splice(loan.begin(), idle_, block);
    } else {
      shrink_to(kUnfitBytes);
      loan.emplace_back(size);
    }
    lent_bytes_ += size;
    return loan;
  }

  void give_back(Loan& loan) noexcept {
    const std::lock_guard lock(mutex_);
    lent_bytes_ -= loan.front().size;
    idle_bytes_ += loan.front().size;
    idle_.splice(idle_.begin(), loan);
    // Batches of any size go round while others are in use.
    shrink_to(std::max(kIdleBytes, lent_bytes_));
  }

 private:
  static constexpr size_t kIdleBytes = size_t(128) << 20;
  static constexpr size_t kUnfitBytes = size_t(32) << 20;  // Those that stay when none has fitted.

  void shrink_to(size_t bytes) noexcept {
    for (; idle_bytes_ > bytes; idle_.pop_back()) idle_bytes_ -= idle_.back().size;
  }

  std::mutex mutex_;
  std::list<Block> idle_;  // The most recently used first.
  size_t idle_bytes_ = 0, lent_bytes_ = 0;
};

// Never destroyed: arrays may outlive static objects.
inline Pool& pool() {
  static Pool& only = *new Pool;
  return only;
}

}  // namespace feedline::memory
