#include "rnn/persistent.hpp"

namespace gatefold::detail {
namespace {

// A team that waits spends its limit of polls over a whole launch, which must therefore be short.
constexpr double longest_waiting_launch_ns = 4e6;

FewRowsWork work_of(const RnnProblem& problem, bool team, bool projected, int layers, int first_layer) {
  const Cell& cell = problem.cell;
  const bool backward = is_backward(problem);
  const int input = std::max({input_of(problem, first_layer), layers > 1 ? problem.state_size : 0, 1});
  const bool in_words = problem.type != DataType::f32 && problem.hidden % 2 == 0 && problem.state_size % 2 == 0;
  // Backward has no biases, but holds a record and dy as they were loaded. Both passes of training have more addresses.
  const int fetched = backward ? (cell.terms() + cell.states + 1) * (in_words ? 1 : 2)
                               : 2 * cell.terms() + (projected ? 2 * cell.gates + 2 : 0);
  const int addresses = backward ? 6 : problem.mode == RnnMode::training ? 2 : 0;
  return {.type = problem.type,
          .gates = cell.gates,
          .sums = cell.sums,
          .first_gates = cell.first_gates,
          .phases = cell.phases,
          .hidden = operand_width(problem),
          .state_size = std::min(depth_of(problem, 0), depth_of(problem, 1)),
          .input = projected || backward ? 0 : input,
          .team = team,
          .stacked = layers > 1,
          .pair_registers = 5 + 2 * cell.states + fetched + addresses,
          .units = units_of(problem)};
}

}  // namespace

PersistentPass::PersistentPass(const Config& config, const RnnProblem& problem, const DeviceInfo& device,
                               int first_layer)
    : division(few_rows_config(config, problem.cell.gates)),
      waits(config.strategy == Strategy::resident),
      layers(layers_per_pass(config, problem)),
      members(layers * static_cast<int>(ceil_div(units_of(problem), division.units))),
      work(work_of(problem, config.strategy != Strategy::sequence, config.project_input != 0, layers, first_layer)),
      problem_(problem),
      device_(device),
      figures_(figures_of(device)),
      input_(input_of(problem, first_layer)) {
  // Members that wait need a core each. A CPU is given teams only on request, and recovers if it has too few threads.
  constexpr int most_cpu_members = 64;
  const int most_members = !device.is_gpu ? most_cpu_members : figures_.runs_work_groups_together ? figures_.cores : 0;
  if (!waits || members <= most_members) plan = division.product->plan(division, work, device);
}

Index PersistentPass::teams() const {
  return ceil_div(std::max<Index>(problem_.batch, 1), division.rows) * problem_.directions;
}

Index PersistentPass::teams_at_once() const {
  // A core has four schedulers, each with a quarter of the registers.
  const Index by_registers =
      figures_.core_registers / (round_up(plan.registers, 8) * round_up(plan.items, 4 * figures_.simd_width));
  const Index by_memory = figures_.core_local_bytes / (plan.local_bytes + kibibyte);
  const Index work_groups = std::max<Index>(std::min(by_registers, by_memory), 1) * figures_.cores;
  return std::clamp<Index>(work_groups / (waits ? members : members / layers), 1, teams());
}

// Until the work-groups that share a core hold their weights.
double PersistentPass::loading_ns() const {
  const double held_bytes = 1.0 * plan.items * (plan.register_slots + plan.local_slots) * slot_bytes;
  return 0.5 * sharing() * held_bytes / figures_.cache_bytes_per_ns + 47 * plan.local_slots + 8 * plan.register_slots;
}

// Weights that the cache cannot keep from call to call come from memory, and no faster than one core can ask for them.
double PersistentPass::fetching_ns() const {
  const auto all_bytes = static_cast<double>(packing_of(problem_).terms_start);
  if (all_bytes <= figures_.cache_bytes) return 0;
  const double bytes = all_bytes * layers / problem_.layers;
  return std::max(0.6 * bytes / figures_.memory_bytes_per_ns,
                  bytes / problem_.directions / members / figures_.cache_bytes_per_ns);
}

double PersistentPass::sharing() const {
  const Index running = waits ? members : members / layers * std::clamp<Index>(problem_.steps, 1, layers);
  return static_cast<double>(ceil_div(teams_at_once() * running, figures_.cores));
}

double PersistentPass::waves() const { return static_cast<double>(ceil_div(teams(), teams_at_once())); }

// Backward waits for its records, and its histories are too long to stay in the cache. Forward only stores.
double PersistentPass::recording_ns() const {
  if (problem_.mode == RnnMode::inference) return 0;
  const bool backward = is_backward(problem_);
  const int values = recorded_values(problem_) + (backward && waits ? 2 * problem_.cell.operands : 0);
  const double bytes = static_cast<double>(problem_.batch) * problem_.hidden * problem_.directions * layers * values *
                       size_of(problem_.type);
  return (backward ? 150 : 80) * waves() + (backward ? 1.2 : 0.5) * bytes / figures_.memory_bytes_per_ns;
}

double PersistentPass::step_ns() const {
  const auto steps = static_cast<double>(std::max<Index>(problem_.steps, 1));
  const double projected_bytes =
      4.0 * work.gates * static_cast<double>(problem_.steps * problem_.batch) * problem_.hidden * problem_.directions;
  const FewRowsLoad load{
      .sharing = sharing(),
      .rows = static_cast<double>(std::clamp<Index>(problem_.batch, 1, division.rows)),
      .all_rows = problem_.batch * problem_.directions,
      .layer_members = members / layers,
      .layers = layers,
      .waits = waits,
      .projected_leaves_cache = work.input == 0 && !is_backward(problem_) && projected_bytes > figures_.cache_bytes / 2,
      .full_share = steps / (steps + layers - 1)};
  return division.product->step_ns(division, work, plan, load, device_) * waves() + recording_ns();
}

double PersistentPass::total_ns() const {
  const auto diagonals = static_cast<double>(problem_.steps + layers - 1);
  const double launch = figures_.launch_ns;
  if (work.team && !waits) {
    // Its launches have more arguments than most, and those take the host longer.
    return 3.4 * launch + diagonals * work.phases * std::max(1.8 * launch, 0.86 * launch + step_ns());
  }
  const bool runs_together = !waits || figures_.runs_work_groups_together;
  const double steps = diagonals * step_ns() * (runs_together ? 1 : members);
  const double starting = loading_ns() + (waits ? 2.3 * figures_.exchange_ns : 330);
  return 1.5 * launch + fetching_ns() + waves() * starting + steps;
}

Index PersistentPass::most_steps() const {
  if (work.team && !waits) return INT32_MAX;
  const double step = step_ns();
  if (!waits) return std::max<Index>(static_cast<Index>(longest_launch_ns / step), 1);
  // A member that recovers starts anew for each member and phase. Teams that do not run at once recover in turn.
  const double recovery = members * work.phases * (step + waves() * (loading_ns() + 3 * figures_.exchange_ns));
  return static_cast<Index>(std::min(std::max(longest_waiting_launch_ns / step, 1.0), longest_recovery_ns / recovery));
}

int PersistentPass::step_frames(const RnnFeatures& features) const {
  return work.phases + (features.has_resets && work.stacked ? 1 : 0);
}

Program PersistentPass::program(const RnnFeatures& features) const {
  const RnnPacking packing = packing_of(problem_);
  Program program{"rnn/driver/persistent.cl"};
  define_few_rows(program, division, work, plan, device_);
  define_cell(program, problem_, features, 2);
  program.register_limit = plan.register_limit;
  program.define({{"WAITS", waits},
                  {"LIMITS_REGISTERS", plan.register_limit > 0},
                  {"UNITS", work.units},
                  {"KNOWN_HIDDEN", problem_.hidden},
                  {"KNOWN_STATE_SIZE", problem_.state_size},
                  {"STEP_FRAMES", step_frames(features)},
                  {"INPUT_IN_CHUNKS", input_ * size_of(problem_.type) % 16 == 0},
                  {"PACKED_DEPTH", packing.depth},
                  {"PACKED_COLUMNS", packing.columns},
                  {"SECOND_START", packing.second_start},
                  {"INPUT_START", packing.input_start}});
  program.newest_language = waits && device_.device_atomics;
  return program;
}

void add_persistent(std::vector<Candidate>& found, Backend backend, const RnnProblem& problem,
                    const DeviceInfo& device) {
  for (const FewRowsProduct* product : few_rows_products(backend)) {
    for (const Strategy strategy : {Strategy::sequence, Strategy::resident, Strategy::cell}) {
      const bool team = strategy != Strategy::sequence;
      if (strategy == Strategy::cell && !product->suits_single_steps) continue;
      for (const auto& [projected, overlaps] : {std::pair{false, false}, {true, false}, {false, true}}) {
        if ((projected || overlaps) && is_backward(problem)) continue;
        if (overlaps && (!team || problem.layers == 1 || problem.directions > 1)) continue;
        const FewRowsWork work = work_of(problem, team, projected, overlaps ? problem.layers : 1, 0);
        for (const FewRowsConfig& division : product->configs(backend, work, device)) {
          Config config = to_config(division, problem.cell.gates);
          config.strategy = strategy;
          config.project_input = projected;
          config.overlap_layers = overlaps;
          const PersistentPass first(config, problem, device, 0);
          if (!first.fits() || first.most_steps() == 0) continue;
          double ns = first.total_ns();
          if (first.layers < problem.layers) {
            const PersistentPass upper(config, problem, device, 1);
            if (!upper.fits()) continue;
            ns += (problem.layers - 1) * upper.total_ns();
          }
          found.push_back({config, ns});
        }
      }
    }
  }
}

}  // namespace gatefold::detail
