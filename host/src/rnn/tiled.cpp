#include "rnn/tiled.hpp"

#include <cmath>

#include "backend/few_rows.hpp"
#include "gemm/candidates.hpp"
#include "rnn/candidates.hpp"

namespace gatefold::detail {
namespace {

double mean_input(const RnnProblem& problem) {
  return (problem.input + (problem.layers - 1.0) * problem.upper_input) / problem.layers;
}

// Of the recurrent products, over the phases.
double mean_depth(const RnnProblem& problem) { return (depth_of(problem, 0) + depth_of(problem, 1)) / 2.0; }

// Weights that the cache cannot hold come from memory at every use.
double streaming_ns(double bytes, const Figures& figures) {
  return bytes > figures.cache_bytes ? bytes / figures.memory_bytes_per_ns : 0;
}

// The best GEMM of some rows with one cell's weights.
double gemm_ns(const RnnProblem& problem, const DeviceInfo& device, Index rows, double depth) {
  const Figures figures = figures_of(device);
  GemmProblem gemm{cell_operands(problem),    1,    rows, Index{problem.cell.gates} * problem.hidden,
                   static_cast<Index>(depth), false};
  gemm.operands.gates = 0;
  double best = HUGE_VAL;
  for (const Candidate& candidate : candidates(gemm, device)) {
    if (shares_packing(candidate.config.backend, problem.packed_for)) best = std::min(best, candidate.ns);
  }
  // The products are f32, and so often take longer to store than to compute.
  const double store_ns = 4.0 * static_cast<double>(rows * gemm.columns) / figures.memory_bytes_per_ns;
  const double load_ns = streaming_ns(static_cast<double>(gemm.columns) * depth * size_of(problem.type), figures);
  return std::max(best + (device.is_gpu ? 0.4 * store_ns : 0), store_ns + load_ns) + figures.launch_ns;
}

// What training adds to the end of a tile. Backward waits for each load, and a value that lies in no whole vector takes
// a sector of the cache to itself.
double recording_ns(const TileConfig& tile, const RnnProblem& problem, const DeviceInfo& device, double rows) {
  constexpr int sector_bytes = 32;
  const bool whole = !device.is_gpu || problem.hidden % traits_of(tile.backend).vector_size == 0;
  const int bytes = (is_backward(problem) ? 3 : 1) * size_of(problem.type) + (whole ? 0 : sector_bytes);
  return rows * tile.n / problem.cell.gates * recorded_values(problem) * bytes / figures_of(device).cache_bytes_per_ns /
         problem.cell.phases;
}

// One phase of `cells` cells, in one launch.
double phase_ns(const Config& config, const RnnProblem& problem, const DeviceInfo& device, double cells) {
  const TileConfig tile = tile_of(config);
  const auto row_tiles = static_cast<double>(ceil_div(std::max<Index>(problem.batch, 1), tile.m));
  const auto unit_tiles = static_cast<double>(ceil_div(units_of(problem), tile.n / problem.cell.gates));
  const double input = config.project_input != 0 ? 0 : mean_input(problem);
  const int block = traits_of(tile.backend).packs_panels ? 1 : tile.k;  // Only panels end with their depth.
  const double depth =
      (std::ceil(mean_depth(problem) / block) + std::ceil(input / block) / problem.cell.phases) * block;
  const double rows = static_cast<double>(problem.batch) / row_tiles;
  const Operands operands = cell_operands(problem);
  const double streaming = streaming_ns(
      cells * problem.directions * unit_tiles * tile.n * depth * size_of(problem.type), figures_of(device));
  const double recording = recording_ns(tile, problem, device, rows);
  if (config.strategy == Strategy::sequence) {
    // With a core for each tile, the tallest decides.
    const double tiles = row_tiles * problem.directions;
    const bool tallest = !device.is_gpu && tiles <= figures_of(device).cores;
    const double tile_ns =
        product_ns(tile, operands, device, {tiles, depth, 1, tallest ? std::min<double>(problem.batch, tile.m) : rows});
    return cells * unit_tiles * (tile_ns + recording) + streaming / 4;  // The products hide the rest.
  }
  const TileWork work{cells * problem.directions * row_tiles * unit_tiles, depth, 1, rows};
  // Each work-item waits for its projected inputs after the products.
  const double fetching = config.project_input != 0 && device.is_gpu
                              ? 3 * work.tiles * rows * tile.n / figures_of(device).memory_bytes_per_ns
                              : 0;
  return std::max(product_ns(tile, operands, device, work), streaming) + fetching +
         recording * std::ceil(work.tiles / figures_of(device).cores);
}

double step_ns(const Config& config, const RnnProblem& problem, const DeviceInfo& device) {
  return problem.cell.phases * phase_ns(config, problem, device, layers_per_pass(config, problem));
}

double fused_ns(const Config& config, const RnnProblem& problem, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  const double launch = figures.launch_ns;
  const int layers = layers_per_pass(config, problem);
  const auto steps = static_cast<double>(std::max<Index>(problem.steps, 1));
  const double passes = 1.0 * problem.layers / layers;
  if (config.strategy == Strategy::sequence) {
    // What the loop over tiles keeps, and a backward step's values, do not fit in a small register file together.
    const BackendTraits& traits = traits_of(config.backend);
    const bool spills = is_backward(problem) && device.is_gpu && traits.spills_readily && !traits.helper;
    return launch + passes * (launch + steps * step_ns(config, problem, device) * (spills ? 2 : 1));
  }
  // The wavefront takes some steps to widen and to narrow.
  const double diagonals = steps + layers - 1;
  const double phase = phase_ns(config, problem, device, steps * layers / diagonals);
  const bool one_launch = config.strategy == Strategy::resident;
  const double between = one_launch ? 600 : launch + (traits_of(config.backend).persistent ? 3400 : 0);
  // A CPU's other threads sleep between launches, and miss the start of each.
  const double waking = device.is_gpu ? 0 : std::min(phase * (figures.cores - 1), 15e3);
  // Nothing follows the last phase.
  const double starting = device.is_gpu ? (one_launch ? 1.5 : 1) * launch - between : launch;
  return launch + passes * (starting + diagonals * problem.cell.phases * (phase + between + waking));
}

double unfused_ns(const RnnProblem& problem, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  // The gates' own kernel moves some 40 bytes for each unit. On a CPU its short vectors take longer than that.
  const double unit_ns = device.is_gpu
                             ? (40 + recorded_values(problem) * size_of(problem.type)) / figures.memory_bytes_per_ns
                             : 8.0 / figures.cores;
  const double gates_ns = unit_ns * static_cast<double>(problem.batch) * problem.hidden;
  const double phase =
      gemm_ns(problem, device, problem.batch, mean_depth(problem)) + 2.3 * figures.launch_ns + gates_ns;
  const auto steps = static_cast<double>(std::max<Index>(problem.steps, 1));
  return figures.launch_ns + steps * problem.layers * problem.directions * problem.cell.phases * phase;
}

}  // namespace

Operands cell_operands(const RnnProblem& problem) {
  return {.type = problem.type,
          .b_k_major = traits_of(problem.packed_for).packs_k_major,
          .a_aligned = true,
          .b_aligned = true,
          .gates = problem.cell.gates,
          .sums = problem.cell.sums,
          .carried = problem.cell.carried,
          .b_in_panels = traits_of(problem.packed_for).packs_panels};
}

bool is_small_tile(const Config& config, const RnnProblem& problem) {
  const TileConfig tile = tile_of(config);
  const int item_values = traits_of(tile.backend).vector_size * tile.sub_group_size * sub_groups(tile);
  return tile.m * tile.n / problem.cell.gates <= 2 * item_values && !traits_of(tile.backend).spills_readily;
}

double projection_ns(const RnnProblem& problem, const DeviceInfo& device) {
  const Index rows = std::max<Index>(problem.steps, 1) * problem.batch;
  // The recurrence's own launch then starts only once this one has drained.
  const double draining = device.is_gpu ? figures_of(device).launch_ns : 0;
  return problem.layers * (problem.directions * gemm_ns(problem, device, rows, mean_input(problem)) + draining);
}

void add_tiled(std::vector<Candidate>& found, Backend backend, const RnnProblem& problem, const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(backend);
  const int has_input = is_backward(problem) ? 0 : 1;
  for (const TileConfig& tile : fitting_tiles(backend, cell_operands(problem), device)) {
    for (const Strategy strategy : {Strategy::cell, traits.persistent ? Strategy::resident : Strategy::sequence}) {
      for (int projected = 0; projected <= (traits.projects_input ? has_input : 0); ++projected) {
        Config config = to_config(tile);
        config.strategy = strategy;
        config.project_input = projected;
        config.overlap_layers = has_input - projected;
        if (strategy == Strategy::resident && most_tiled_steps(config, problem, device) == 0) continue;
        found.push_back({config, fused_ns(config, problem, device)});
      }
    }
  }
  found.push_back(
      {{.backend = backend, .strategy = Strategy::unfused, .project_input = has_input}, unfused_ns(problem, device)});
}

Index most_tiled_steps(const Config& config, const RnnProblem& problem, const DeviceInfo& device) {
  constexpr double most = 4096;
  // Unfused steps are launches of their own, so no watchdog cares how many there are.
  if (config.strategy == Strategy::unfused) return most;
  const double step = step_ns(config, problem, device);
  if (config.strategy != Strategy::resident) return static_cast<Index>(std::clamp(longest_launch_ns / step, 1.0, most));
  return static_cast<Index>(std::min(longest_recovery_ns / (step * figures_of(device).cores), most));
}

Program tiled_program(const Config& config, const RnnProblem& problem, const RnnFeatures& features,
                      const DeviceInfo& device) {
  const bool waits = config.strategy == Strategy::resident;
  Program program = tile_program(waits ? "rnn/driver/wavefront.cl" : "rnn/driver/stepwise.cl", tile_of(config),
                                 cell_operands(problem), device);
  define_cell(program, problem, features, traits_of(config.backend).vector_size);
  const double weight_bytes = (mean_input(problem) + problem.state_size) * problem.cell.gates * problem.hidden *
                              layers_per_pass(config, problem) * problem.directions * size_of(problem.type);
  program.define({{"OPERAND_COPIES", operand_copies(problem, features)},
                  {"WEIGHTS_EXCEED_CACHE", device.is_gpu && weight_bytes > figures_of(device).cache_bytes},
                  {"WHOLE_SEQUENCE", config.strategy == Strategy::sequence},
                  {"PROJECTED", config.project_input},
                  {"SMALL_TILE", is_small_tile(config, problem)}});
  return program;
}

Program unfused_program(const RnnProblem& problem, const RnnFeatures& features) {
  Program program = vector_program("rnn/driver/unfused.cl", problem);
  define_cell(program, problem, features, unfused_vector_size);
  program.define({{"OPERAND_COPIES", operand_copies(problem, features)}});
  return program;
}

}  // namespace gatefold::detail
