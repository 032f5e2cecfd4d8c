// `gatefold bench`
#pragma once

#include "options.hpp"
#include "speed/jobs.hpp"

namespace gatefold::cli {

struct BenchOptions {
  ProblemOptions problems{};
  std::size_t candidates = 0;  ///< How many of the dispatcher's candidates to time besides its choice.
  bool json = false;
};

/// Returns whether everything ran and was right. A failure ends only its own problem.
bool bench(const BenchOptions& options, const Target& target);

}  // namespace gatefold::cli
