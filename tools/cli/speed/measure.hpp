// Checking and timing a workload, as the dispatcher would run it or with one part's configuration forced.
#pragma once

#include <chrono>
#include <limits>
#include <optional>

#include "speed/workload.hpp"

namespace gatefold::cli {

using Clock = std::chrono::steady_clock;

/// One `Call` for each part of a workload.
using Calls = std::vector<Call>;

Calls preferred_calls(const Workload& workload);
Calls calls_forcing(const Workload& workload, std::size_t part, const Config& config);

/// What each part would choose. Runs nothing, and compiles only if the action says so.
std::vector<Choice> explain(Stream& stream, const Workload& workload, Calls calls, Action action = Action::explain);

/// Compiles the configurations of one part on every core. One that fails here fails again when it is measured.
void compile_in_parallel(const Context& context, const Workload& workload, std::size_t part,
                         std::span<const Config> configs);

enum class Timing {
  full,   ///< The median of at least seven rounds of ten calls and a finish, after a warm-up.
  quick,  ///< A few milliseconds, or one call if that is longer.
};

struct Measurement {
  double microseconds = std::numeric_limits<double>::quiet_NaN();  ///< NaN after a failure.
  double error = std::numeric_limits<double>::quiet_NaN();         ///< NaN if the call itself failed.
  std::string failure{};                                           ///< Empty if it ran and was right.
};

/// Checks the result first, and times only a right one. Reports the library's errors instead of throwing them.
Measurement measure(Stream& stream, const Workload& workload, const Calls& calls, Timing timing);

double median(std::vector<double> values);

}  // namespace gatefold::cli
