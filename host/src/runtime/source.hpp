// The text of a program, from the kernel files embedded in the library.
#pragma once

#include <string>

#include "gatefold/device.hpp"
#include "runtime/program.hpp"

namespace gatefold::detail {

/// Self-contained OpenCL C: the macros, then the files, with each `#include` expanded the first time it appears.
/// Every program gets the macro `HAS_FMA`.
std::string expand_source(const Program& program, const DeviceInfo& device);

}  // namespace gatefold::detail
