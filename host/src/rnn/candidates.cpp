#include "rnn/candidates.hpp"

#include <fmt/format.h>

#include "rnn/persistent.hpp"
#include "rnn/small.hpp"
#include "rnn/tiled.hpp"

namespace gatefold::detail {

bool shares_packing(Backend backend, Backend other) {
  return traits_of(backend).helper.value_or(backend) == traits_of(other).helper.value_or(other);
}

std::vector<Backend> packing_backends(RnnProblem problem, const DeviceInfo& device) {
  std::vector<Backend> backends(all_backends.rbegin(), all_backends.rend());
  std::erase_if(backends, [&](Backend backend) {
    problem.packed_for = backend;
    // A vendor's back end may run on that vendor's CPUs too, but slowly.
    return (traits_of(backend).needs_probe && !device.is_gpu) ||
           fitting_tiles(backend, cell_operands(problem), device).empty();
  });
  return backends;
}

Request request_of(const RnnProblem& problem) {
  const Cell& cell = problem.cell;
  return {Operation::rnn,
          {static_cast<Index>(problem.type), static_cast<Index>(problem.packed_for), problem.input, problem.hidden,
           problem.state_size, problem.layers, problem.directions, problem.upper_input,
           static_cast<Index>(Hash().add(cell.name).value()), cell.phases, cell.parameters,
           static_cast<Index>(problem.mode)},
          {problem.steps, problem.batch}};
}

std::string shape_class(const RnnProblem& problem) {
  const Cell& cell = problem.cell;
  const std::string variant = cell.projects()   ? fmt::format(" projection={}", problem.state_size)
                              : cell.phases > 1 ? " reset-before"
                                                : "";
  constexpr std::array modes{"", " training", " backward"};
  return fmt::format("{} {} steps={} batch={} input={} hidden={} layers={} directions={}{}{}", cell.name,
                     to_string(problem.type), size_class(problem.steps), size_class(problem.batch), problem.input,
                     problem.hidden, problem.layers, problem.directions, variant,
                     modes.at(static_cast<std::size_t>(problem.mode)));
}

bool reads_any_input(const Config& config) {
  if (config.project_input != 0 || driver_of(config) == Driver::tiled) return false;
  return driver_of(config) == Driver::small || few_rows_config(config, 1).product->reads_any_input;
}

std::vector<Candidate> candidates(const RnnProblem& problem, const DeviceInfo& device) {
  const double projecting_ns = projection_ns(problem, device);
  std::vector<Candidate> found;
  for (const Backend backend : all_backends) {
    if (!shares_packing(backend, problem.packed_for) || !traits_of(backend).lacks(device).empty()) continue;
    add_tiled(found, backend, problem, device);
    if (!is_backward(problem) && !traits_of(backend).helper) add_small(found, backend, problem, device);
    add_persistent(found, backend, problem, device);
  }
  const bool aligned = problem.input * size_of(problem.type) % 16 == 0;
  for (Candidate& candidate : found) {
    if (candidate.config.project_input != 0) candidate.ns += projecting_ns;
    if (!aligned && !reads_any_input(candidate.config)) candidate.ns += 1.7 * figures_of(device).launch_ns;
  }
  return found;
}

Program driver_program(const Config& config, const RnnProblem& problem, const RnnFeatures& features,
                       const DeviceInfo& device, int first_layer) {
  if (driver_of(config) == Driver::small) return small_program(config, problem, features, device, first_layer);
  if (driver_of(config) == Driver::persistent) {
    return PersistentPass(config, problem, device, first_layer).program(features);
  }
  return config.strategy == Strategy::unfused ? unfused_program(problem, features)
                                              : tiled_program(config, problem, features, device);
}

}  // namespace gatefold::detail
