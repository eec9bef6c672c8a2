// Memory from the pool, for as long as a Python object lives.
#pragma once

#include <nanobind/nanobind.h>

namespace feedline::memory {

struct Lent {
  nanobind::object owner;
  char* data;
};

// At least `size` bytes, for blocks whose sizes vary a little.
Lent lend_about(size_t size);

}  // namespace feedline::memory
