// The text of a program, from the kernel files embedded in the library.
#pragma once

#include <string>

#include "runtime/program.hpp"

namespace gatefold::detail {

/// Self-contained OpenCL C: the macros, then the files, with each `#include` expanded the first time it appears.
std::string expand_source(const Program& program);

}  // namespace gatefold::detail
