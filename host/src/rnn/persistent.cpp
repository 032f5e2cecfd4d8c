#include "rnn/persistent.hpp"

namespace gatefold::detail {
namespace {

// A team that waits spends its limit of polls over a whole launch, which must therefore be short.
constexpr double longest_waiting_launch_ns = 4e6;

FewRowsWork work_of(const RnnProblem& problem, bool team, bool projected, int layers, int first_layer) {
  const Cell& cell = problem.cell;
  return {.type = problem.type,
          .gates = cell.gates,
          .sums = cell.sums,
          .first_gates = cell.first_gates,
          .phases = cell.phases,
          .hidden = problem.hidden,
          .state_size = problem.state_size,
          .input = projected ? 0 : std::max({input_of(problem, first_layer), layers > 1 ? problem.state_size : 0, 1}),
          .team = team,
          .stacked = layers > 1,
          .pair_registers = 5 + 2 * (cell.states + cell.terms()) + (projected ? 2 * cell.gates + 2 : 0)};
}

}  // namespace

PersistentPass::PersistentPass(const Config& config, const RnnProblem& problem, const DeviceInfo& device,
                               int first_layer)
    : division(few_rows_config(config, problem.cell.gates)),
      waits(config.strategy == Strategy::resident),
      layers(layers_per_pass(config, problem)),
      members(layers * static_cast<int>(ceil_div(problem.hidden, division.units))),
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
  const Index by_memory = device_.local_memory_bytes / (plan.local_bytes + kibibyte);
  const Index work_groups = std::max<Index>(std::min(by_registers, by_memory), 1) * figures_.cores;
  return std::clamp<Index>(work_groups / (waits ? members : members / layers), 1, teams());
}

double PersistentPass::loading_ns() const {
  return 1.0 * plan.items * (plan.register_slots + plan.local_slots) * slot_bytes / figures_.cache_bytes_per_ns;
}

double PersistentPass::step_ns() const {
  const Index at_once = teams_at_once();
  const Index running = waits ? members : members / layers * std::clamp<Index>(problem_.steps, 1, layers);
  const double projected_bytes =
      4.0 * work.gates * static_cast<double>(problem_.steps * problem_.batch) * problem_.hidden * problem_.directions;
  const FewRowsLoad load{.sharing = static_cast<double>(ceil_div(at_once * running, figures_.cores)),
                         .rows = static_cast<double>(std::clamp<Index>(problem_.batch, 1, division.rows)),
                         .layer_members = members / layers,
                         .layers = layers,
                         .waits = waits,
                         .projected_leaves_cache = work.input == 0 && projected_bytes > figures_.cache_bytes / 2};
  return division.product->step_ns(division, work, plan, load, device_) *
         static_cast<double>(ceil_div(teams(), at_once));
}

double PersistentPass::total_ns() const {
  const auto diagonals = static_cast<double>(problem_.steps + layers - 1);
  const double launch = figures_.launch_ns;
  if (work.team && !waits) {
    // Its launches have more arguments than most, and those take the host longer.
    return 2 * launch + diagonals * work.phases * std::max(1.7 * launch, 0.8 * launch + step_ns());
  }
  const bool runs_together = !waits || figures_.runs_work_groups_together;
  const double steps = diagonals * step_ns() * (runs_together ? 1 : members);
  return 1.5 * launch + loading_ns() + (waits ? 1.28 * figures_.exchange_ns : 0) + steps;
}

Index PersistentPass::most_steps() const {
  if (work.team && !waits) return INT32_MAX;
  const double step = step_ns();
  if (!waits) return std::max<Index>(static_cast<Index>(longest_launch_ns / step), 1);
  // A member that recovers starts anew for each member and phase. Teams that do not run at once recover in turn.
  const auto waves = static_cast<double>(ceil_div(teams(), teams_at_once()));
  const double recovery = members * work.phases * (step + waves * (loading_ns() + 3 * figures_.exchange_ns));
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
  program.define({{"WAITS", waits},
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
