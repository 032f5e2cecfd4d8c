// Host work on every core.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace gatefold::cli {

inline std::size_t host_threads() { return std::max(1U, std::thread::hardware_concurrency()); }

/// Calls `task(i)` for each i below `count`, and passes on an exception once all threads have stopped.
template <class Task>
void parallel_for(std::size_t count, Task task) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::min(count, host_threads()));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t i = next++; i < count; i = next++) task(i);
    });
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace gatefold::cli
