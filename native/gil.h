#pragma once

#include <Python.h>

#include <chrono>
#include <optional>
#include <thread>

namespace feedline {

// Lets other Python threads run for as long as it lives.
class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is exiting, and ends a daemon thread by unwinding it. Out of a destructor that
      // would abort the process, so the thread waits here, as it does from Python 3.14 on.
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_;
};

// Below this many bytes, getting the GIL back would cost more than going over them.
constexpr size_t kReleaseBytes = 128 << 10;

class ReleaseIf {
 public:
  explicit ReleaseIf(bool worthwhile) {
    if (worthwhile) release_.emplace();
  }

 private:
  std::optional<GilRelease> release_;
};

}  // namespace feedline
