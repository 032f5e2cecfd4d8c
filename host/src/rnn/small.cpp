#include "rnn/small.hpp"

#include <algorithm>
#include <cmath>

namespace gatefold::detail {
namespace {

constexpr int lanes = 32;

}  // namespace

std::vector<Config> small_configs(Backend backend, const GruProblem& problem, const DeviceInfo& device) {
  // Each column of the weights takes three registers. NVIDIA gives a work-item 255, and others about half that.
  const int most_columns = device.nvidia_sm > 0 ? 64 : 32;
  const int input = widest_input(problem);
  // The kernel does not read panels, and Intel's compiler spills its weights even at 16 columns.
  const bool suits = !traits_of(backend).packs_panels && backend != Backend::intel_subgroup;
  if (!suits || problem.hidden + input > most_columns) return {};
  // The registers that hold fetched input bound the steps.
  constexpr int most_fetched = 16;
  const int steps = std::clamp(most_fetched * problem.hidden / input, 1, 16);
  std::vector<Config> configs;
  for (const int items : {lanes, 4 * lanes}) {
    const int rows = std::clamp(items / problem.hidden, 1, lanes);
    const Index bytes = Index{4} * rows * ((steps + 1) * round_up(input, 4) + 2 * round_up(problem.hidden, 4));
    const Config config{.backend = backend,
                        .strategy = Strategy::sequence,
                        .tile_m = rows,
                        .tile_n = 3 * problem.hidden,
                        .stages = steps,
                        .on_chip = in_work_items};
    if (rows * problem.hidden <= device.max_work_group_size &&
        bytes <= std::min(device.local_memory_bytes, 32 * kibibyte) && (configs.empty() || configs.back() != config)) {
      configs.push_back(config);
    }
  }
  return configs;
}

double small_step_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device) {
  const double work_groups =
      1.0 * static_cast<double>(ceil_div(std::max<Index>(problem.batch, 1), config.tile_m)) * problem.directions;
  const double warps = std::ceil(1.0 * config.tile_m * problem.hidden / lanes);
  const double instructions =
      3.5 * (problem.hidden + widest_input(problem)) + (problem.type == DataType::f32 ? 70 : 45);
  const double warp_ns = instructions * 2 * lanes / figures_of(device).vector_flops_per_ns;
  const double latency = (device.is_gpu ? 60 + 5 * warps : 0) * problem.phases + (device.is_gpu ? 6 : 1) * warp_ns;
  return std::max(latency,
                  std::ceil(work_groups / figures_of(device).cores) * warps * warp_ns * (device.is_gpu ? 1.5 : 8));
}

}  // namespace gatefold::detail
