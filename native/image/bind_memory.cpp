// Pixel memory that is kept once its array is gone. malloc gives a batch's worth of images back to
// the system each time, and faulting the pages in again costs more than resizing into them.
#include <list>
#include <new>

#include "image/bindings.h"

namespace nb = nanobind;

namespace feedline::image {
namespace {

constexpr size_t kMaxIdleBytes = size_t(128) << 20, kAlignment = 64;

struct Block {
  explicit Block(size_t size)
      : size(size), data(operator new(size, std::align_val_t(kAlignment))) {}
  Block(const Block&) = delete;
  ~Block() { operator delete(data, std::align_val_t(kAlignment)); }

  const size_t size;
  void* const data;
};

// Used only with the GIL, which also keeps it whole across a fork.
class Pool {
 public:
  // A list of one block, so that giving it back allocates nothing and cannot fail.
  using Loan = std::list<Block>;

  Loan take(size_t size) {
    Loan loan;
    for (auto block = idle_.begin(); block != idle_.end(); ++block) {
      if (block->size != size) continue;
      idle_bytes_ -= size;
      loan.splice(loan.begin(), idle_, block);
      return loan;
    }
    loan.emplace_back(size);
    return loan;
  }

  void give_back(Loan& loan) noexcept {
    idle_bytes_ += loan.front().size;
    idle_.splice(idle_.begin(), loan);
    for (; idle_bytes_ > kMaxIdleBytes; idle_.pop_back()) idle_bytes_ -= idle_.back().size;
  }

 private:
  std::list<Block> idle_;  // The most recently used first.
  size_t idle_bytes_ = 0;
};

// Never destroyed: arrays may outlive static objects.
Pool& pool = *new Pool;

nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>> recycled_bytes(size_t size) {
  auto* loan = new Pool::Loan(pool.take(size));
  const nb::capsule owner(loan, [](void* pointer) noexcept {
    auto* loan = static_cast<Pool::Loan*>(pointer);
    pool.give_back(*loan);
    delete loan;
  });
  return {loan->front().data, {size}, owner};
}

}  // namespace

void bind_memory(nb::module_& module) { module.def("recycled_bytes", recycled_bytes); }

}  // namespace feedline::image
