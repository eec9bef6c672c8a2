// Memory from the pool, for as long as a Python object lives.
#pragma once

#include "module.h"

namespace feedline::memory {

struct Lent {
  nb::object owner;
  char* data;
};

// At least `size` bytes, for blocks whose sizes vary a little.
Lent lend_about(size_t size);

}  // namespace feedline::memory
