// The device under test, and the settings of a test run.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "gatefold/gatefold.hpp"

namespace gatefold::test {

inline constexpr DataType f32 = DataType::f32;
inline constexpr DataType f16 = DataType::f16;
inline constexpr DataType bf16 = DataType::bf16;
inline constexpr DataType i32 = DataType::i32;
inline constexpr std::array floating_types{f32, f16, bf16};

/// One context on the default device, so that test cases share compiled programs. Prints the device on first use.
const Context& shared_context();

/// Whether the device's default back end has the `resident` strategy. A CPU's other back ends have it too.
bool runs_resident();
std::vector<Strategy> device_strategies();

/// Whether to cross every option with every load path and back end, which compiles several times as many programs. Set
/// by GATEFOLD_TEST_FULL, and on by default on a GPU.
bool full_run();

/// The number in an environment variable.
std::int64_t setting(const char* name, std::int64_t otherwise);

/// Throws unless a test's own OpenCL call succeeded.
void check_status(cl_int status);

/// The parts, printed one after another.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.precision(9);
  (out << ... << parts);
  return out.str();
}

}  // namespace gatefold::test
