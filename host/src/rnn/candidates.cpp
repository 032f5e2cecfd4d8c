#include "rnn/candidates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "gemm/candidates.hpp"
#include "rnn/persistent.hpp"
#include "rnn/small.hpp"

namespace gatefold::detail {
namespace {

double mean_input(const GruProblem& problem) {
  return (problem.input + (problem.layers - 1.0) * problem.upper_input) / problem.layers;
}

// The best GEMM of some rows with one cell's weights.
double gemm_ns(const GruProblem& problem, const DeviceInfo& device, Index rows, double depth) {
  GemmProblem gemm{cell_operands(problem), 1, rows, Index{3} * problem.hidden, static_cast<Index>(depth), false};
  gemm.operands.gates = 0;
  double best = HUGE_VAL;
  for (const Candidate& candidate : candidates(gemm, device)) {
    if (shares_packing(candidate.config.backend, problem.packed_for)) best = std::min(best, candidate.ns);
  }
  // The products are f32, and so often take longer to store than to compute.
  const double store_ns = 4.0 * static_cast<double>(rows * gemm.columns) / figures_of(device).memory_bytes_per_ns;
  const double weight_bytes = static_cast<double>(gemm.columns) * depth * size_of(problem.type);
  const double load_ns =
      weight_bytes > figures_of(device).cache_bytes ? weight_bytes / figures_of(device).memory_bytes_per_ns : 0;
  return std::max(best, store_ns + load_ns) + figures_of(device).launch_ns;
}

// One tick of `cells` cells, in one launch.
double tick_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device, double cells) {
  const auto row_tiles = static_cast<double>(ceil_div(std::max<Index>(problem.batch, 1), config.tile_m));
  const auto unit_tiles = static_cast<double>(ceil_div(problem.hidden, config.tile_n / 3));
  const double input = config.project_input != 0 ? 0 : mean_input(problem);
  const int block = config.backend == Backend::cpu ? 1 : config.tile_k;  // The others multiply whole blocks.
  const double depth =
      static_cast<double>(round_up(problem.hidden, block)) + std::ceil(input / block) * block / problem.phases;
  const double rows = static_cast<double>(problem.batch) / row_tiles;
  const Operands operands = cell_operands(problem);
  // Weights that the cache cannot hold come from memory at every step.
  const double weight_bytes = cells * problem.directions * unit_tiles * config.tile_n * depth * size_of(problem.type);
  const double streaming =
      weight_bytes > figures_of(device).cache_bytes ? weight_bytes / figures_of(device).memory_bytes_per_ns : 0;
  if (config.strategy == Strategy::sequence) {
    const double tile = product_ns(tile_of(config), operands, device, {row_tiles * problem.directions, depth, 1, rows});
    return cells * unit_tiles * tile + streaming / 4;  // The products hide the rest.
  }
  const TileWork work{cells * problem.directions * row_tiles * unit_tiles, depth, 1, rows};
  return std::max(product_ns(tile_of(config), operands, device, work), streaming);
}

double tiled_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device) {
  const int layers = layers_per_pass(config, problem);
  const auto steps = static_cast<double>(std::max<Index>(problem.steps, 1));
  const double passes = 1.0 * problem.layers / layers;
  if (config.strategy == Strategy::sequence) {
    return figures_of(device).launch_ns +
           passes * (figures_of(device).launch_ns + steps * step_ns(config, problem, device));
  }
  // The wavefront takes some steps to widen and to narrow.
  const double diagonals = steps + layers - 1;
  const double tick = tick_ns(config, problem, device, steps * layers / diagonals);
  const bool one_launch = config.strategy == Strategy::resident;
  const double between =
      one_launch ? 500 : figures_of(device).launch_ns + (traits_of(config.backend).persistent ? 2000 : 0);
  // A CPU's other threads sleep between launches, and miss the start of each.
  const double waking = device.is_gpu ? 0 : std::min(tick * (figures_of(device).cores - 1), 15e3);
  return figures_of(device).launch_ns +
         passes * (figures_of(device).launch_ns + diagonals * problem.phases * (tick + between + waking));
}

void add_tiled(std::vector<Candidate>& found, Backend backend, const GruProblem& problem, const DeviceInfo& device,
               double projection_ns) {
  for (const TileConfig& tile : fitting_tiles(backend, cell_operands(problem), device)) {
    Config config = to_config(tile);
    config.overlap_layers = 1;
    const Strategy one_launch = traits_of(backend).persistent ? Strategy::resident : Strategy::sequence;
    for (const Strategy strategy : {Strategy::cell, one_launch}) {
      config.strategy = strategy;
      found.push_back({config, tiled_ns(config, problem, device)});
      if (!traits_of(backend).projects_input) continue;
      Config projected = config;
      projected.project_input = 1;
      projected.overlap_layers = 0;
      found.push_back({projected, tiled_ns(projected, problem, device) + projection_ns});
    }
  }
}

}  // namespace

bool shares_packing(Backend backend, Backend other) {
  return traits_of(backend).helper.value_or(backend) == traits_of(other).helper.value_or(other);
}

Operands cell_operands(const GruProblem& problem) {
  return {.type = problem.type,
          .b_k_major = traits_of(problem.packed_for).packs_k_major,
          .a_aligned = true,
          .b_aligned = true,
          .gates = 3,
          .sums = 4,
          .b_in_panels = traits_of(problem.packed_for).packs_panels};
}

bool is_small_tile(const Config& config, const DeviceInfo& device) {
  const int item_values = traits_of(config.backend).vector_size * config.sub_group_size * sub_groups(tile_of(config));
  return config.tile_m * config.tile_n / 3 <= 2 * item_values && !(device.is_gpu && device.vendor == Vendor::intel);
}

Program cell_program(const Config& config, const GruProblem& problem, const DeviceInfo& device) {
  const bool resident = config.strategy == Strategy::resident;
  Program program =
      tile_program(resident ? "rnn/wavefront.cl" : "rnn/cell.cl", tile_of(config), cell_operands(problem), device);
  program.define({{"WHOLE_SEQUENCE", config.strategy == Strategy::sequence},
                  {"PROJECTED", config.project_input},
                  {"SMALL_TILE", is_small_tile(config, device)}});
  return program;
}

double step_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device) {
  if (config.on_chip == in_work_items) return small_step_ns(config, problem, device);
  if (config.on_chip != 0) return on_chip_step_ns(config, problem, device);
  // Unfused steps are launches of their own, so no watchdog cares how many there are.
  if (config.strategy == Strategy::unfused) return 1;
  return problem.phases * tick_ns(config, problem, device, layers_per_pass(config, problem));
}

Request request_of(const GruProblem& problem) {
  return {Operation::gru,
          {static_cast<Index>(problem.type), static_cast<Index>(problem.packed_for), problem.input, problem.hidden,
           problem.layers, problem.directions, problem.upper_input, problem.phases},
          {problem.steps, problem.batch}};
}

std::string shape_class(const GruProblem& problem) {
  return fmt::format("gru {} steps={} batch={} input={} hidden={} layers={} directions={}{}", to_string(problem.type),
                     size_class(problem.steps), size_class(problem.batch), problem.input, problem.hidden,
                     problem.layers, problem.directions, problem.phases > 1 ? " reset-before" : "");
}

std::vector<Candidate> candidates(const GruProblem& problem, const DeviceInfo& device) {
  const Index steps = std::max<Index>(problem.steps, 1);
  const double cells = 1.0 * problem.layers * problem.directions;
  const double projection_ns = cells * gemm_ns(problem, device, steps * problem.batch, mean_input(problem));
  // On a CPU the gates' own kernel, with its short runs, takes longer than its launch.
  const double gates_ns =
      device.is_gpu ? 0 : 8.0 * static_cast<double>(problem.batch) * problem.hidden / figures_of(device).cores;
  const double unfused_tick_ns =
      gemm_ns(problem, device, problem.batch, problem.hidden) + 2 * figures_of(device).launch_ns + gates_ns;

  std::vector<Candidate> found;
  for (const Backend backend : all_backends) {
    if (!shares_packing(backend, problem.packed_for) || !traits_of(backend).lacks(device).empty()) continue;
    add_tiled(found, backend, problem, device, projection_ns);
    found.push_back({{.backend = backend, .strategy = Strategy::unfused, .project_input = 1},
                     figures_of(device).launch_ns + projection_ns +
                         cells * static_cast<double>(steps) * problem.phases * unfused_tick_ns});
    if (traits_of(backend).helper) continue;
    for (const Config& config : small_configs(backend, problem, device)) {
      const double layer_ns =
          figures_of(device).launch_ns + 1500 + static_cast<double>(steps) * step_ns(config, problem, device);
      found.push_back({config, problem.layers * layer_ns});
    }
    if (backend != Backend::nvidia_mma) continue;
    for (const Config& config : on_chip_configs(problem, device)) {
      found.push_back({config, on_chip_ns(config, problem, device) + (config.project_input != 0 ? projection_ns : 0)});
    }
  }
  return found;
}

}  // namespace gatefold::detail
