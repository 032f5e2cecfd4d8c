// A few configurations that between them suit every size up to a call's.
#pragma once

#include "backend/tiles.hpp"
#include "dispatch/request.hpp"

namespace gatefold::detail {

/// A configuration, and the largest sizes that it is to run.
struct Range {
  Config config;
  Sizes largest;
};

/// `rank` gives the candidates at some sizes, with the one that an unprepared call would take first. That of `largest`
/// comes first here too.
std::vector<Range> cover(const Sizes& largest, const std::function<std::vector<Candidate>(const Sizes&)>& rank);

}  // namespace gatefold::detail
