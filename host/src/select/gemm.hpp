// Choosing a GEMM's configuration.
#pragma once

#include "select/request.hpp"
#include "select/tiles.hpp"

namespace gatefold::detail {

struct GemmProblem {
  Operands operands;
  Index groups = 1;
  Index rows = 0;     ///< Of all groups together.
  Index columns = 0;  ///< Of B. For listed groups, this and the depth are means.
  Index depth = 0;
  bool may_split = true;  ///< Whether work-groups may share a tile's depth.
};

/// The most scratch memory that partial tiles take.
constexpr Index max_split_bytes = 32 * mebibyte;

Request request_of(const GemmProblem& problem);
std::string shape_class(const GemmProblem& problem);

/// Every configuration that can run the problem, with its estimated time. The set does not depend on the sizes.
std::vector<Candidate> candidates(const GemmProblem& problem, const DeviceInfo& device);

}  // namespace gatefold::detail
