// Choosing how an expert layer runs.
//
// In its `Config`, the strategy `cell` goes token by token in two launches, and `unfused` sorts the choices for two
// ragged GEMMs and a sum. A tile, if it has one, is that of both products, which otherwise choose their own.
#pragma once

#include "gemm/candidates.hpp"

namespace gatefold::detail {

struct ExpertProblem {
  Operands gate_up, down;  ///< As the ragged GEMMs have them.
  Index experts = 0, hidden = 0, intermediate = 0, top_k = 0;
  Index tokens = 0;
};

inline bool is_sorted(const Config& config) { return config.strategy == Strategy::unfused; }

/// The configuration of both products, if the layer's has one.
std::optional<Config> product_config(Config config);

/// The gate and up product, and the down product.
std::array<GemmProblem, 2> products_of(const ExpertProblem& problem, bool sorted);

Request request_of(const ExpertProblem& problem);
std::string shape_class(const ExpertProblem& problem);
std::vector<Candidate> candidates(const ExpertProblem& problem, const DeviceInfo& device);

}  // namespace gatefold::detail
