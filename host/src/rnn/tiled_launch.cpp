#include "dispatch/layouts.hpp"
#include "rnn/launch.hpp"
#include "rnn/tiled.hpp"

namespace gatefold::detail {
namespace {

Index row_tiles(const RnnRun& run) { return ceil_div(run.problem.batch, run.config.tile_m); }

Index cell_tiles(const RnnRun& run) {
  return row_tiles(run) * ceil_div(units_of(run.problem), run.config.tile_n / run.problem.cell.gates);
}

// Whether a launch that finds where each tile's rows end is likely to be repaid.
bool measures_tiles(const RnnRun& run) {
  constexpr Index fewest_steps = 8;
  return run.sequence.lengths.present() && !is_backward(run.problem) && run.problem.steps >= fewest_steps;
}

// Whether tiles can multiply h0 where it lies. In a single step they would still be reading it while others write h_n.
bool is_operand(const RnnRun& run) {
  const View& h0 = run.sequence.h0;
  return !is_backward(run.problem) && run.config.strategy != Strategy::unfused && !measures_tiles(run) &&
         is_small_tile(run.config, run.problem) && h0.present() && h0.type == run.problem.type &&
         !run.sequence.state_rows.present() && !run.features.has_resets && run.buffers_aligned &&
         has_aligned_chunks(h0, 2) && (run.problem.steps > 1 || !same_elements(h0, run.sequence.h_n));
}

}  // namespace

// The scratch memory holds the values, the operands, any unfused products, and each tile's longest row.
TiledRecurrence::TiledRecurrence(const RnnRun& run) : run_(run) {
  const RnnPacking& packing = run.model.packing;
  const Index copy = Index{packing.cells} * run.problem.batch * packing.hidden_pitch;
  operands_start_ = 4 * copy * run.problem.cell.values();
  products_start_ = operands_start_ + copy * run.problem.cell.operands * operand_copies(run.problem, run.features) *
                                          size_of(run.problem.type);
  const bool unfused = run.config.strategy == Strategy::unfused;
  control_start_ = products_start_ + (unfused ? 4 * run.problem.batch * packing.directions * packing.columns : 0);
  scratch_ = run.submission.scratch(Scratch::work, control_start_ + 4 * run.problem.batch);
}

Index TiledRecurrence::most_steps() const {
  return most_tiled_steps(run_.config, run_.problem, run_.submission.device());
}

void TiledRecurrence::begin(const Pass& pass) const {
  const RnnPass& arguments = pass.arguments;
  const int cells = arguments.packing.cells;
  const int starting_cell = is_backward(run_.problem) ? cells - arguments.packing.directions : 0;
  const bool is_first = arguments.first_step == 0 && arguments.first_cell == starting_cell;
  // A wavefront moves the initial states itself, unless its tiles are measured. With no steps, the copy is all there is
  // to do.
  const bool needless = (run_.config.strategy == Strategy::resident || arguments.h0_is_operand != 0) &&
                        run_.problem.steps > 0 && !run_.submission.prepares();
  if (!measures_tiles(run_) && (needless || !is_first)) return;
  launch_pass(run_, unfused_kernel(run_, "begin"), unfused_grid(run_, cells, units_of(run_.problem)), pass, scratch_,
              is_first ? 1 : 0, std::max(run_.config.tile_m, 1));
}

void TiledRecurrence::enqueue_unfused(const Pass& pass) const {
  const RnnPacking& packing = run_.model.packing;
  const RnnProblem& problem = run_.problem;
  const int phases = problem.cell.phases;
  const View operands(
      scratch_, problem.type,
      {Index{RNN_STATE_RING + 1} * packing.cells, problem.batch, Index{problem.cell.operands} * packing.hidden_pitch},
      operands_start_ / size_of(problem.type));
  const View products(scratch_, DataType::f32, {packing.directions, problem.batch, packing.columns},
                      products_start_ / 4);
  Kernel& finish_phase = unfused_kernel(run_, "finish_phase");
  const int first = pass.arguments.first_step * phases;
  const int steps = run_.submission.runs() ? pass.arguments.steps : 1;
  for (int phase_index = first; phase_index < first + steps * phases; ++phase_index) {
    const bool second = phase_index % phases == 1;
    const int copy = second ? RNN_STATE_RING : phase_index / phases % RNN_STATE_RING;
    const int depth = depth_of(problem, phase_index % phases);
    for (int direction = 0; direction < packing.directions; ++direction) {
      const int cell = pass.arguments.first_cell + direction;
      multiply(run_, operands.at(copy * packing.cells + cell).sliced(1, 0, depth),
               packed_matrix(run_.model, cell, second ? packing.second_start : 0, depth), products.at(direction),
               problem.batch, live_rows_from(pass, direction, (phase_index - first) / phases));
    }
    launch_pass(run_, finish_phase, unfused_grid(run_, packing.directions, units_of(problem)), pass, scratch_,
                phase_index, products_start_);
  }
}

void TiledRecurrence::enqueue(Pass pass) const {
  RnnPass& arguments = pass.arguments;
  const Config& config = run_.config;
  Submission& submission = run_.submission;
  arguments.operands_start = operands_start_;
  arguments.control_start = measures_tiles(run_) ? control_start_ : 0;
  arguments.h0_is_operand = is_operand(run_) ? 1 : 0;
  begin(pass);
  if (arguments.steps == 0) return;
  if (config.strategy == Strategy::unfused) return enqueue_unfused(pass);

  const DeviceInfo& device = submission.device();
  const bool waits = config.strategy == Strategy::resident;
  Kernel& kernel = submission.stream().kernel(tiled_program(config, run_.problem, run_.features, device),
                                              waits ? "wavefront" : "stepwise");
  const int directions = run_.problem.directions;
  const Index layer_tiles = directions * cell_tiles(run_);
  const Index most_work_groups = waits ? device.compute_units : arguments.layers * layer_tiles;
  const Index map_bytes = traits_of(config.backend).persistent ? RNN_MAPS * tensor_map_bytes : 0;
  cl_mem maps = submission.scratch(Scratch::tiles, map_bytes * most_work_groups);
  const auto launch = [&](Index work_groups, const auto& last) {
    launch_pass(run_, kernel, {work_groups, work_group_size(tile_of(config))}, pass, scratch_, maps, last);
  };

  const int phases = run_.problem.cell.phases;
  const int layer_phases = arguments.steps * phases;
  if (config.strategy == Strategy::sequence) return launch(directions * row_tiles(run_), 0);
  if (waits) {
    cl_mem counters =
        submission.scratch(Scratch::counters, 4 * (RNN_WAVEFRONT_COUNTERS + arguments.layers * layer_tiles));
    return launch(std::min(most_work_groups, layer_tiles * arguments.layers * layer_phases), counters);
  }
  for (int diagonal = 0; diagonal < layer_phases + (arguments.layers - 1) * phases; ++diagonal) {
    const int first_layer = std::max(diagonal - layer_phases + phases, 0) / phases;
    launch((std::min(diagonal / phases + 1, arguments.layers) - first_layer) * layer_tiles, diagonal);
  }
}

}  // namespace gatefold::detail
