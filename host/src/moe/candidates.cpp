#include "moe/candidates.hpp"

#include <fmt/format.h>

#include <cmath>

#include "moe/arguments.h"

namespace gatefold::detail {
namespace {

// Of a back end's, or if it has none, of its helper's.
double least_ns(const std::vector<Candidate>& found, Backend backend) {
  const auto least_of = [&](Backend wanted) {
    double least = HUGE_VAL;
    for (const auto& [config, ns] : found) least = config.backend == wanted ? std::min(least, ns) : least;
    return least;
  };
  const double own = least_of(backend);
  return std::isfinite(own) ? own : least_of(traits_of(backend).helper.value_or(backend));
}

}  // namespace

std::optional<Config> product_config(Config config) {
  config.strategy = Strategy::cell;
  return config.tile_n > 1 ? std::optional(config) : std::nullopt;
}

std::array<GemmProblem, 2> products_of(const ExpertProblem& problem, bool sorted) {
  const Index experts = std::max<Index>(problem.experts, 1);
  const Index choices = problem.tokens * problem.top_k;
  GemmProblem gate_up{problem.gate_up, experts, choices, 2 * problem.intermediate, problem.hidden};
  GemmProblem down{problem.down, experts, choices, problem.hidden, problem.intermediate};
  if (sorted) return {gate_up, down};
  gate_up.by_token = down.by_token = down.operands.chained = down.operands.a_aligned = true;
  gate_up.operands.gathered = false;
  down.links = std::max<Index>(problem.top_k, 1);
  down.rows = problem.tokens;
  down.depth = problem.top_k * round_up(problem.intermediate, pack_depth(problem.down.b_packing));
  return {gate_up, down};
}

Request request_of(const ExpertProblem& problem) {
  return {Operation::experts,
          {static_cast<Index>(problem.gate_up.type), problem.gate_up.a_aligned, storage_kind(problem.gate_up),
           storage_kind(problem.down)},
          {problem.experts, problem.hidden, problem.intermediate, problem.top_k}};
}

std::string shape_class(const ExpertProblem& problem) {
  return fmt::format("experts {} experts={} tokens={} top={} hidden={} intermediate={}{}{}",
                     to_string(problem.gate_up.type), size_class(problem.experts), size_class(problem.tokens),
                     size_class(problem.top_k), size_class(problem.hidden), size_class(problem.intermediate),
                     storage_class(problem.gate_up), storage_class(problem.down));
}

std::vector<Candidate> candidates(const ExpertProblem& problem, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  const double summed_bytes = static_cast<double>(problem.tokens * problem.top_k) *
                              static_cast<double>(problem.hidden) * size_of(problem.down.type);
  std::vector<Candidate> found;
  for (const bool sorted : {false, true}) {
    if (sorted ? problem.top_k == 0 : problem.top_k > ROUTER_MOST_CHOSEN) continue;
    const auto [gate_up, down] = products_of(problem, sorted);
    if (down.depth > std::numeric_limits<int>::max() / 2) continue;
    const std::vector<Candidate> firsts = candidates(gate_up, device);
    const std::vector<Candidate> seconds = candidates(down, device);
    const double rest_ns = sorted ? 3 * figures.launch_ns + summed_bytes / figures.memory_bytes_per_ns : 0;
    const auto add = [&](Config config, double ns) {
      config.strategy = sorted ? Strategy::unfused : Strategy::cell;
      if (std::isfinite(ns)) found.push_back({config, ns + rest_ns});
    };
    for (const Backend backend : all_backends) {
      if (!traits_of(backend).lacks(device).empty()) continue;
      add({.backend = backend}, least_ns(firsts, backend) + least_ns(seconds, backend));
    }
    for (const Candidate& first : firsts) {
      const auto second = std::ranges::find(seconds, first.config, &Candidate::config);
      if (second != seconds.end()) add(first.config, 1.001 * (first.ns + second->ns));
    }
  }
  return found;
}

}  // namespace gatefold::detail
