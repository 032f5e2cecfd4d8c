// Sees the library's launches, by defining three OpenCL functions ahead of the loader's.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "gatefold/opencl.h"

namespace gatefold::overhead {

struct KernelArgument {
  std::vector<std::byte> bytes;
  bool is_buffer = false;  ///< A buffer that this process created, or null.
};

struct Launch {
  std::vector<KernelArgument> arguments;
  std::size_t global_size = 0;
  std::size_t local_size = 0;
};

/// Runs `work`, and returns the launches that it made.
std::vector<Launch> record_launches(const std::function<void()>& work);

/// Runs `work` with its arguments and launches dropped, so that they cost nothing.
void drop_launches(const std::function<void()>& work);

}  // namespace gatefold::overhead
