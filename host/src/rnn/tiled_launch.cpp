#include <algorithm>

#include "dispatch/layouts.hpp"
#include "rnn/launch.hpp"

namespace gatefold::detail {
namespace {

constexpr Index most_launch_steps = 4096;

Index row_tiles(const GruRun& run) { return ceil_div(run.problem.batch, run.config.tile_m); }
Index cell_tiles(const GruRun& run) { return row_tiles(run) * ceil_div(run.problem.hidden, run.config.tile_n / 3); }

// Whether tiles can multiply h0 where it lies. In a single step they would still be reading it while others write h_n.
bool is_operand(const GruRun& run) {
  const View& h0 = run.sequence.h0;
  return run.config.strategy != Strategy::unfused && is_small_tile(run.config, run.submission.device()) &&
         h0.present() && h0.type == run.problem.type && !run.sequence.state_rows.present() && run.buffers_aligned &&
         has_aligned_chunks(h0, 2) && (run.problem.steps > 1 || !same_elements(h0, run.sequence.h_n));
}

}  // namespace

TiledRecurrence::TiledRecurrence(const GruRun& run) : run_(run) {
  const GruPacking& packing = run.model.packing;
  const Index values = Index{packing.cells} * run.problem.batch * packing.hidden_pitch;
  const bool unfused = run.config.strategy == Strategy::unfused;
  operands_start_ = 4 * values;
  saved_start_ = operands_start_ + GRU_OPERAND_COPIES * values * size_of(run.problem.type);
  products_start_ = saved_start_ + (run.problem.phases > 1 ? 8 * values : 0);
  const Index product_bytes = unfused ? 4 * run.problem.batch * packing.directions * packing.columns : 0;
  scratch_ = run.submission.scratch(Scratch::work, products_start_ + product_bytes);
}

void TiledRecurrence::copy_h0(const Pass& pass) const {
  // A wavefront moves h0 itself. With no steps, the copy is all there is to do.
  const bool needless = run_.config.strategy == Strategy::resident || pass.arguments.h0_is_operand != 0;
  if (needless && run_.problem.steps > 0 && !run_.submission.prepares()) return;
  const GruPacking& packing = run_.model.packing;
  launch_pass(run_, elementwise_kernel(run_, "begin"), elementwise_grid(run_, packing.cells, packing.hidden), pass,
              scratch_, {});
}

Index TiledRecurrence::most_steps() const {
  const double steps = longest_launch_ns / step_ns(run_.config, run_.problem, run_.submission.device());
  return static_cast<Index>(std::clamp<double>(steps, 1, most_launch_steps));
}

void TiledRecurrence::enqueue_unfused(const Pass& pass) const {
  const GruPacking& packing = run_.model.packing;
  const GruProblem& problem = run_.problem;
  const View operands(scratch_, problem.type,
                      {Index{GRU_OPERAND_COPIES} * packing.cells, problem.batch, packing.hidden_pitch},
                      operands_start_ / size_of(problem.type));
  const View products(scratch_, DataType::f32, {packing.directions, problem.batch, packing.columns},
                      products_start_ / 4);
  Kernel& gates = elementwise_kernel(run_, "gates");
  const int first_tick = pass.arguments.first_step * problem.phases;
  for (int tick = first_tick; tick < first_tick + pass.arguments.steps * problem.phases; ++tick) {
    const int copy = tick % problem.phases == 1 ? GRU_STATE_RING : tick / problem.phases % GRU_STATE_RING;
    for (int direction = 0; direction < packing.directions; ++direction) {
      const int cell = pass.arguments.first_cell + direction;
      multiply(run_, operands.at(copy * packing.cells + cell).sliced(1, 0, problem.hidden),
               packed_matrix(run_.model, cell, true, problem.hidden), products.at(direction), problem.batch);
    }
    launch_pass(run_, gates, elementwise_grid(run_, packing.directions, problem.hidden), pass, scratch_,
                {tick, products_start_});
    if (!run_.submission.runs()) return;
  }
}

void TiledRecurrence::enqueue(Pass pass) const {
  GruPass& arguments = pass.arguments;
  const Config& config = run_.config;
  arguments.operands_start = operands_start_;
  arguments.saved_start = saved_start_;
  arguments.h0_is_operand = is_operand(run_) ? 1 : 0;
  if (arguments.first_step == 0 && arguments.first_cell == 0) copy_h0(pass);
  if (arguments.steps == 0) return;
  if (config.strategy == Strategy::unfused) return enqueue_unfused(pass);

  const DeviceInfo& device = run_.submission.device();
  const BackendTraits& traits = traits_of(config.backend);
  const bool resident = config.strategy == Strategy::resident;
  Program program = cell_program(config, run_.problem, device);
  define_gates(program, run_, traits.vector_size);
  Kernel& kernel = run_.submission.stream().kernel(program, resident ? "wavefront" : "cell");

  const int directions = run_.problem.directions;
  const Index layer_tiles = directions * cell_tiles(run_);
  const Index most_work_groups = resident ? device.compute_units : arguments.layers * layer_tiles;
  cl_mem maps =
      run_.submission.scratch(Scratch::tiles, traits.persistent ? GRU_MAPS * tensor_map_bytes * most_work_groups : 0);
  const auto launch = [&](Index work_groups, std::initializer_list<Argument> more) {
    launch_pass(run_, kernel, {work_groups, work_group_size(tile_of(config))}, pass, scratch_, more);
  };

  const int phases = run_.problem.phases;
  const int ticks = arguments.steps * phases;
  if (config.strategy == Strategy::sequence) return launch(directions * row_tiles(run_), {maps, 0});
  if (resident) {
    cl_mem counters =
        run_.submission.scratch(Scratch::counters, 4 * (GRU_WAVEFRONT_COUNTERS + arguments.layers * layer_tiles));
    return launch(std::min(most_work_groups, layer_tiles * arguments.layers * ticks), {maps, counters});
  }
  for (int diagonal = 0; diagonal < ticks + (arguments.layers - 1) * phases; ++diagonal) {
    const int first_layer = std::max(diagonal - ticks + phases, 0) / phases;
    launch((std::min(diagonal / phases + 1, arguments.layers) - first_layer) * layer_tiles, {maps, diagonal});
  }
}

}  // namespace gatefold::detail
