// Spreads the tasks of one call over threads that end with it, so a fork finds none.
#pragma once

#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace feedline::tables {

struct Threads {
  size_t count;
  // If there are any, new threads run on these and not where OpenMP has bound the caller.
  std::vector<unsigned> cpus;

  // Calls `work(task)` for each task below `tasks`, and throws the first error after all ended.
  template <typename Work>
  void run(size_t tasks, const Work& work) const {
    std::atomic<size_t> next{0};
    std::atomic<bool> failed{false};
    std::exception_ptr error;
    const auto take_tasks = [&] {
      try {
        for (size_t task; (task = next++) < tasks;) work(task);
      } catch (...) {
        if (!failed.exchange(true)) error = std::current_exception();
      }
    };
    std::vector<std::thread> others;
    others.reserve(std::min(count, tasks));
    try {
      while (others.size() + 1 < std::min(count, tasks)) {
        others.emplace_back([&] {
          unbind();
          take_tasks();
        });
      }
    } catch (const std::exception&) {
      // The system has no more threads to give, so those that started do all the work.
    }
    take_tasks();
    for (std::thread& other : others) other.join();
    if (error) std::rethrow_exception(error);
  }

 private:
  void unbind() const {
#ifdef __linux__
    if (cpus.empty()) return;
    cpu_set_t set;
    CPU_ZERO(&set);
    for (const unsigned cpu : cpus) {
      if (cpu < CPU_SETSIZE) CPU_SET(cpu, &set);
    }
    sched_setaffinity(0, sizeof set, &set);
#endif
  }
};

}  // namespace feedline::tables
