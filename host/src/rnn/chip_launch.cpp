#include <utility>

#include "dispatch/settings.hpp"
#include "rnn/launch.hpp"
#include "rnn/persistent.hpp"
#include "rnn/small.hpp"

namespace gatefold::detail {
namespace {

// A short history stays in the cache from its wiping to its use. It grows toward the budget only to keep a launch from
// having fewer steps than repay loading the weights.
constexpr Index short_history = 4 * mebibyte;
constexpr Index history_budget = 16 * mebibyte;
constexpr Index worthwhile_frames = 257;

constexpr Scratch exchange_scratch{"exchange", ~cl_uint{0}};
constexpr Scratch history_scratch{"history"};

// A larger local memory than the driver reports may be relied on only once it is proven.
const DeviceInfo& device_of(const RnnRun& run) {
  return traits_of(run.config.backend).needs_probe ? proven_device(run.model.context) : run.submission.device();
}

// What a pass's launches need of its plan.
struct ChipLaunch {
  Config config;
  RnnFeatures features;
  Kernel* kernel = nullptr;
  Grid grid{};
  Index most_steps = 0;
  Index teams = 0;       // Zero if a work-group has a whole cell.
  Index step_bytes = 0;  // Of all histories.
};

ChipLaunch plan_launch(const RnnRun& run, int layer) {
  RnnProblem problem = run.problem;
  problem.steps = 4096;  // The plan serves any number of them, and a long sequence has the slowest.
  const DeviceInfo& device = device_of(run);
  StreamState& stream = run.submission.stream();
  if (driver_of(run.config) == Driver::small) {
    const SmallConfig small = small_config(run.config);
    return {run.config,
            run.features,
            &stream.kernel(small_program(run.config, problem, run.features, device, layer), "small"),
            {ceil_div(problem.batch, small.rows) * problem.directions, Index{small.rows} * problem.hidden},
            static_cast<Index>(longest_launch_ns / small_step_ns(small, problem, device))};
  }
  const PersistentPass pass(run.config, problem, device, layer);
  const Index frames_bytes = pass.teams() * pass.layers * pass.plan.frame_bytes;  // One of every team and layer.
  const Index step_bytes = pass.step_frames(run.features) * frames_bytes;
  const Index history = std::clamp(worthwhile_frames * frames_bytes, short_history, history_budget);
  return {run.config,
          run.features,
          &stream.kernel(pass.program(run.features), "persistent"),
          {pass.teams() * pass.members, pass.plan.items},
          std::min(pass.most_steps(), pass.waits ? history / step_bytes - 1 : INT32_MAX),
          pass.work.team ? pass.teams() : 0,
          step_bytes};
}

// Planning takes as long as a single step's launch, so the stream remembers it.
const ChipLaunch& launch_of(const RnnRun& run, int layer) {
  constexpr std::size_t most = 4096;
  auto& known = run.submission.stream().state<std::map<std::array<Index, 4>, ChipLaunch>>();
  if (known.size() > most) known.clear();
  ChipLaunch& launch =
      known[{run.model.serial, std::min(layer, 1), run.problem.batch, static_cast<Index>(run.problem.mode)}];
  if (launch.kernel == nullptr || launch.config != run.config || launch.features != run.features) {
    launch = plan_launch(run, layer);
  }
  return launch;
}

}  // namespace

ChipRecurrence::ChipRecurrence(const RnnRun& run) : run_(run) {
  if (run.problem.steps <= 1) return;
  most_steps_ = launch_of(run, 0).most_steps;
  if (layers_per_pass(run.config, run.problem) < run.problem.layers) {
    most_steps_ = std::min(most_steps_, launch_of(run, 1).most_steps);
  }
}

// Between passes over the same layers, the states are carried in f32.
void ChipRecurrence::carry_states(Pass& pass) const {
  RnnPass& arguments = pass.arguments;
  const bool first = arguments.first_step == 0;
  const bool last = arguments.first_step + arguments.steps == arguments.total_steps;
  if (first && last && !run_.submission.prepares()) return;
  const RnnPacking& packing = run_.model.packing;
  const Index cell_values = run_.problem.batch * packing.hidden_pitch;
  const int states = run_.problem.cell.states;
  cl_mem carry = run_.submission.scratch(Scratch::work, 4 * cell_values * packing.cells * states);
  for (int state = 0; state < states; ++state) {
    const RnnState carried{
        {state * cell_values * packing.cells, cell_values, packing.hidden_pitch}, static_cast<int>(DataType::f32), -1};
    if (!first) std::tie(pass.initial.at(state), arguments.initial[state]) = std::pair(carry, carried);
    if (!last) std::tie(pass.final.at(state), arguments.final[state]) = std::pair(carry, carried);
  }
}

void ChipRecurrence::enqueue(Pass pass) const {
  carry_states(pass);
  RnnPass& arguments = pass.arguments;
  Submission& submission = run_.submission;
  const RnnProblem& problem = run_.problem;
  const ChipLaunch& launch = launch_of(run_, arguments.first_cell / problem.directions);
  Kernel& kernel = *launch.kernel;
  const Grid grid = launch.grid;
  if (driver_of(run_.config) == Driver::small) return launch_pass(run_, kernel, grid, pass, nullptr);
  if (launch.teams == 0) return launch_pass(run_, kernel, grid, pass, nullptr, 0);

  // The teams' counters, their saved states, then their histories.
  const Index saved_values =
      launch.teams * arguments.layers * problem.cell.states * run_.config.tile_m * arguments.packing.hidden_pitch;
  arguments.values_start = round_up(4 * launch.teams, 512);
  arguments.operands_start = round_up(arguments.values_start + 4 * saved_values, 512);
  const auto history_bytes = [&](Index steps) { return (steps + 1) * launch.step_bytes; };
  if (run_.config.strategy != Strategy::resident) {
    cl_mem history = submission.scratch(history_scratch, arguments.operands_start + history_bytes(1));
    const int diagonals =
        submission.runs() && arguments.steps > 0 ? (arguments.steps + arguments.layers - 1) * problem.cell.phases : 0;
    // Each buffer adds to the time of a launch, so the states go only to those that may use them.
    const int first_to_end = run_.features.has_lengths ? -1 : (arguments.steps - 1) * problem.cell.phases;
    const auto final = std::exchange(pass.final, {});
    for (int diagonal = -1; diagonal < diagonals; ++diagonal) {
      if (diagonal >= first_to_end) pass.final = final;
      launch_pass(run_, kernel, grid, pass, history, diagonal);
      pass.initial = {};
    }
    return;
  }

  // Launches take turns with the two halves of the exchange.
  const Index reserved = std::min(history_bytes(problem.steps), std::max(history_budget, history_bytes(1)));
  cl_mem exchange = submission.scratch(exchange_scratch, 2 * (arguments.operands_start + reserved));
  ByteRange& stale = submission.dirty(exchange_scratch);
  const Index start = stale.start == 0 ? submission.scratch_size(exchange_scratch) / 1024 * 512 : 0;
  const ByteRange used{start, arguments.operands_start + history_bytes(arguments.steps)};
  arguments.control_start = start;
  arguments.values_start += start;
  arguments.operands_start += start;
  launch_pass(run_, kernel, grid, pass, exchange, stale.start, stale.bytes);
  if (submission.runs()) stale = used;
}

}  // namespace gatefold::detail
