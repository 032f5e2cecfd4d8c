#include <algorithm>

#include "backend/nvidia.hpp"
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
constexpr Index worthwhile_ticks = 257;

// A member that finishes for its team is a few hundred times slower, and must still keep clear of a watchdog.
constexpr double longest_team_launch_ns = 2e6;

constexpr Scratch exchange_scratch{"exchange", ~cl_uint{0}};

bool is_team(const Config& config) { return config.strategy == Strategy::resident; }

Program program_of(const GruRun& run, const ChipPlan& plan, const GruPass& pass) {
  Program program{"rnn/on_chip.cl", {{"ARCH", "arch/nvidia.cl"}}};
  define_division(program, tile_of(run.config), run.problem.type);
  define_gates(program, run, 2);
  define_nvidia(program, plan.local_bytes, run.submission.device());
  program.define({{"STRIP", traits_of(run.config.backend).strip},
                  {"HIDDEN", run.problem.hidden},
                  {"INPUT", plan.input},
                  {"PACKED_DEPTH", run.model.packing.depth},
                  {"INPUT_START", run.model.packing.hidden_pitch},
                  {"TEAM", is_team(run.config)},
                  {"STACKED", pass.layers > 1},
                  {"INPUT_IN_CHUNKS", pass.input * size_of(run.problem.type) % 16 == 0},
                  {"REGISTER_SLABS", plan.register_slabs},
                  {"LOCAL_SLABS", plan.local_slabs},
                  {"POLL_TURNS", plan.poll_turns}});
  return program;
}

void launch_small(const GruRun& run, const Pass& pass, Index work_groups) {
  const BackendTraits& traits = traits_of(run.problem.packed_for);
  Program program{"rnn/small.cl", {{"ARCH", traits.arch_file}}};
  define_gates(program, run, 0);
  program.define({{"VECTOR_SIZE", 2},
                  {"HOPPER", 0},
                  {"OPERAND_TYPE", run.problem.type},
                  {"STRIP", traits.strip},
                  {"B_K_MAJOR", traits.packs_k_major},
                  {"HIDDEN", run.problem.hidden},
                  {"INPUT", std::max(pass.arguments.input, 1)},
                  {"TILE_M", run.config.tile_m},
                  {"STAGES", run.config.stages}});
  launch_pass(run, run.submission.stream().kernel(program, "small"),
              {work_groups, Index{run.config.tile_m} * run.problem.hidden}, pass, nullptr, {});
}

}  // namespace

ChipRecurrence::ChipRecurrence(const GruRun& run)
    : run_(run),
      device_(run.config.on_chip == in_work_items ? run.submission.device() : proven_device(run.model.context)),
      teams_(ceil_div(run.problem.batch, run.config.tile_m) * run.problem.directions),
      most_steps_(1) {
  if (run.problem.steps <= 1) return;
  const double longest = is_team(run.config) ? longest_team_launch_ns : longest_launch_ns;
  most_steps_ = static_cast<Index>(longest / step_ns(run.config, run.problem, device_));
  if (is_team(run.config)) {
    const Index tick_bytes = teams_ * layers_per_pass(run.config, run.problem) *
                             plan_on_chip(run.config, run.problem, device_, 0).frame_bytes;
    const Index history = std::clamp(worthwhile_ticks * tick_bytes, short_history, history_budget);
    most_steps_ = std::min(most_steps_, (history / tick_bytes - 1) / run.problem.phases);
  }
  most_steps_ = std::max<Index>(most_steps_, 1);
}

void ChipRecurrence::enqueue(Pass pass) const {
  GruPass& arguments = pass.arguments;
  Submission& submission = run_.submission;
  const GruProblem& problem = run_.problem;
  const GruPacking& packing = run_.model.packing;

  // Between chunks the state is carried in f32.
  const bool first = arguments.first_step == 0;
  const bool last = arguments.first_step + arguments.steps == arguments.total_steps;
  if (!first || !last || submission.prepares()) {
    const Index cell_values = problem.batch * packing.hidden_pitch;
    cl_mem carry = submission.scratch(Scratch::work, 4 * cell_values * packing.cells);
    const GruState carried{{0, cell_values, packing.hidden_pitch}, static_cast<int>(DataType::f32), -1};
    if (!first) std::tie(pass.h0, arguments.h0) = std::pair(carry, carried);
    if (!last) std::tie(pass.h_n, arguments.h_n) = std::pair(carry, carried);
  }

  if (run_.config.on_chip == in_work_items) return launch_small(run_, pass, teams_);

  const ChipPlan plan = plan_on_chip(run_.config, problem, device_, arguments.first_cell);
  Kernel& kernel = submission.stream().kernel(program_of(run_, plan, arguments), "on_chip");
  const Grid grid{teams_ * plan.members, Index{run_.config.sub_group_size} * sub_groups(tile_of(run_.config))};
  if (!is_team(run_.config)) return launch_pass(run_, kernel, grid, pass, nullptr, {Index{0}, Index{0}});

  // Each half of the exchange: the teams' counters, their resumable states, then their histories.
  const Index cells = teams_ * arguments.layers;
  const Index states_start = round_up(4 * teams_, 512);
  const Index history_start = round_up(states_start + 4 * cells * run_.config.tile_m * packing.hidden_pitch, 512);
  const auto history_bytes = [&](Index steps) { return cells * (steps * problem.phases + 1) * plan.frame_bytes; };
  const Index reserved = std::min(history_bytes(problem.steps), std::max(history_budget, history_bytes(1)));
  cl_mem exchange = submission.scratch(exchange_scratch, 2 * (history_start + reserved));
  ByteRange& stale = submission.dirty(exchange_scratch);
  const Index start = stale.start == 0 ? submission.scratch_size(exchange_scratch) / 1024 * 512 : 0;
  arguments.control_start = start;
  arguments.state_start = start + states_start;
  arguments.operands_start = start + history_start;
  launch_pass(run_, kernel, grid, pass, exchange, {stale.start, stale.bytes});
  if (submission.runs()) stale = {start, history_start + history_bytes(arguments.steps)};
}

}  // namespace gatefold::detail
