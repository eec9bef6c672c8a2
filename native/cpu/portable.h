// The switch that every kernel consults before it uses an extension of the processor.
#pragma once

#include <atomic>

namespace feedline::cpu {

inline std::atomic<bool> portable_only{false};

inline bool extensions_allowed() { return !portable_only.load(std::memory_order_relaxed); }

}  // namespace feedline::cpu
