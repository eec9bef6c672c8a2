// An allocator for NumPy that takes its large arrays from the pool.
#pragma once

#include "numpy_api.h"

namespace feedline::memory {

PyDataMem_Handler* numpy_allocator();

}  // namespace feedline::memory
