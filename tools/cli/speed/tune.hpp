// `gatefold tune`
#pragma once

#include "options.hpp"
#include "speed/jobs.hpp"

namespace gatefold::cli {

struct TuneOptions {
  ProblemOptions problems{};
  double seconds = 60;  ///< For all problems together.
};

/// Returns whether every problem ran. Takes over SIGINT, which then ends the search and keeps its results.
bool tune(const TuneOptions& options, const Target& target);

}  // namespace gatefold::cli
