#include "rnn/persistent.hpp"

#include <algorithm>
#include <cmath>

#include "backend/nvidia.hpp"

namespace gatefold::detail {
namespace {

constexpr int as_fragments = 1;  // Config::on_chip
constexpr int schedulers = 4;
constexpr int slab_registers = 24;
constexpr Index slab_bytes = Index{slab_registers} * 4 * warp;
constexpr Index block_bytes = 512;
// The kernel is unrolled over slabs and rows, so this bounds the time to compile it.
constexpr int most_unrolled_slabs = 192;

// How many parts of a size it takes to cover a width.
int count_of(int width, int part) { return static_cast<int>(ceil_div(width, part)); }

// A configuration in the kernel's terms.
struct Division {
  bool by_fma, team;
  int row_tiles, row_chunks, unit_tiles, warps, parts, owned, block;

  Division(const Config& config, const GruProblem& problem)
      : by_fma(config.tile_m < 8),
        team(config.strategy == Strategy::resident),
        row_tiles(count_of(config.tile_m, 8)),
        row_chunks(by_fma ? config.tile_m : row_tiles),
        unit_tiles(config.tile_n / 3 / 16 / config.sub_groups_n),
        warps(sub_groups(tile_of(config))),
        parts(std::min(config.tile_m, 2) * row_tiles * unit_tiles),
        owned(count_of(parts, config.k_slices)),
        block(64 / size_of(problem.type)) {}
};

int turns(int depth, const Division& division, const Config& config) {
  return count_of(count_of(depth, division.block), config.k_slices);
}

Index partial_bytes(const Config& config, const Division& division) {
  const int sums = config.project_input != 0 ? 3 : 4;
  return config.k_slices > 1 ? Index{8} * division.parts * sums * division.warps * warp : 0;
}

// Teams that the device runs at once.
Index teams_at_once(const ChipPlan& plan, const Division& division, const DeviceInfo& device) {
  const Index by_registers =
      figures_of(device).core_registers / (round_up(plan.registers, 8) * warp * round_up(division.warps, schedulers));
  const Index by_memory = device.local_memory_bytes / (plan.local_bytes + kibibyte);
  return std::max<Index>(std::min(by_registers, by_memory), 1) * device.compute_units / plan.members;
}

double pass_step_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device, const ChipPlan& plan) {
  const Division division(config, problem);
  const bool f32 = problem.type == DataType::f32;
  const Index teams = ceil_div(std::max<Index>(problem.batch, 1), config.tile_m) * problem.directions;
  const Index at_once = std::min(teams, teams_at_once(plan, division, device));
  const auto sharing = static_cast<double>(ceil_div(at_once * plan.members, device.compute_units));
  const double scheduler_warps = std::ceil(sharing * division.warps / schedulers);

  // A warp takes `latency` for a slab, of which it keeps its scheduler for `issue`.
  const double rows = division.row_chunks;
  const double issue = division.by_fma ? 6 + 16 * rows : (f32 ? 60 + 70 * rows : 21 * rows);
  const double latency = division.by_fma ? 15 + 28 * rows : (f32 ? 60 + 90 * rows : 18 + 22 * rows);
  const int state_turns = turns(problem.hidden, division, config);
  const int streamed = plan.slabs - plan.register_slabs - plan.local_slabs;
  const double from_local = sharing * division.warps * plan.local_slabs * slab_bytes / 200;
  const double from_cache = streamed * std::max(1.0 * division.warps * slab_bytes / 60, 600.0 / plan.poll_turns);
  const double multiplying =
      std::max({plan.slabs * latency + 10 * plan.local_slabs, 0.7 * scheduler_warps * plan.slabs * issue, from_local}) +
      from_cache;

  const double collecting = division.by_fma ? 45 * rows * division.unit_tiles : 0;
  const double adding = config.k_slices > 1 ? 45 + 1 * config.k_slices +
                                                  sharing * static_cast<double>(partial_bytes(config, division)) / 160
                                            : 0;
  const double gates = division.owned * (f32 ? 1.4 : 1) * std::max(85.0, 30 * scheduler_warps);

  double step = multiplying + problem.phases * (collecting + adding + gates);
  if (division.team) {
    const auto real_rows = static_cast<double>(std::clamp<Index>(problem.batch, 1, config.tile_m));
    const double polled_bytes = sharing * real_rows * problem.hidden * size_of(problem.type) * config.sub_groups_n;
    const double reading =
        (streamed > 0 ? 200.0 : 100.0) * (count_of(state_turns, plan.poll_turns) - 1) + polled_bytes / 60;
    const double exchanging = 420 + 1.0 * plan.members / layers_per_pass(config, problem) + 15 * config.sub_groups_n;
    // Some of the input's products run while the state is on its way.
    const double input = multiplying * (1 - 1.0 * state_turns * division.unit_tiles / plan.slabs);
    step += problem.phases * (reading + exchanging) - std::min(input / 2, 150.0);
    // Projected inputs are fetched in the step that uses them, and from memory if the cache cannot hold them.
    const double projected_bytes =
        12.0 * static_cast<double>(problem.steps * problem.batch) * problem.hidden * problem.directions;
    if (plan.input == 0 && projected_bytes > figures_of(device).cache_bytes / 2) step += 250;
    if (layers_per_pass(config, problem) > 1) step += 90 + reading;
  } else {
    // Warps in step with each other all want the tensor cores, and then all the gate units, at the same time.
    step *= 0.65 + 0.45 * scheduler_warps;
    if (plan.input == 0) step = std::max(step, 600.0);  // Projected inputs are fetched in the step that uses them.
  }
  // With more than two warps on a scheduler, too few registers are left to hide any latency.
  if (division.warps > 2 * schedulers) step *= 1.25;
  return step * static_cast<double>(ceil_div(teams, at_once));
}

// A poll takes all of a warp's turns if that is at most 8 chunks. Otherwise it takes 4 or 8, at the cost of registers.
std::vector<int> poll_choices(const Config& config, const GruProblem& problem) {
  const Division division(config, problem);
  const int state_turns = turns(problem.hidden, division, config);
  if (!division.team) return {1};
  if (state_turns * division.row_chunks <= 8) return {state_turns};
  return {4 / division.row_chunks, 8 / division.row_chunks};
}

void add_if_fitting(std::vector<Config>& configs, Config config, const GruProblem& problem, const DeviceInfo& device) {
  const bool team = config.strategy == Strategy::resident;
  const bool can_overlap = team && problem.layers > 1 && problem.directions == 1;
  for (const auto& [project, overlap] : {std::pair{0, 0}, {1, 0}, {0, 1}}) {
    if (overlap != 0 && !can_overlap) continue;
    config.project_input = project;
    config.overlap_layers = overlap;
    // Steps of a lone work-group are short, so its input must be asked for further ahead.
    config.stages = project != 0 ? 2 : (team ? 4 : 8);
    for (const int poll_turns : poll_choices(config, problem)) {
      config.tile_k = poll_turns;
      if (plan_on_chip(config, problem, device, 0).fits &&
          (overlap != 0 || plan_on_chip(config, problem, device, problem.layers - 1).fits)) {
        configs.push_back(config);
      }
    }
  }
}

}  // namespace

ChipPlan plan_on_chip(const Config& config, const GruProblem& problem, const DeviceInfo& device, int first_layer) {
  const Division division(config, problem);
  const int layers = layers_per_pass(config, problem);
  ChipPlan plan{};
  if (config.project_input == 0) {
    plan.input = std::max({first_layer == 0 ? problem.input : problem.upper_input, layers > 1 ? problem.hidden : 0, 1});
  }
  const Index members = Index{layers} * count_of(problem.hidden, config.tile_n / 3);
  const int state_turns = turns(problem.hidden, division, config);
  const Index slabs = Index{state_turns + turns(plan.input, division, config)} * division.unit_tiles;
  if (members > device.compute_units || slabs * division.row_chunks > most_unrolled_slabs) return plan;
  plan.members = static_cast<int>(members);
  plan.slabs = static_cast<int>(slabs);
  plan.poll_turns = std::min(config.tile_k, state_turns);
  const int polls = (plan.poll_turns == state_turns ? 1 : 2) + (layers > 1 ? 1 : 0);
  plan.frame_bytes = Index{division.row_tiles} * count_of(problem.hidden, division.block) * block_bytes;

  const int items = division.warps * warp;
  const Index input_frame_bytes = Index{division.row_tiles} * count_of(plan.input, division.block) * block_bytes;
  const int feed_turns = static_cast<int>(ceil_div(input_frame_bytes / 16 * std::min(config.tile_m, 8) / 8, items));
  const int sums = plan.input == 0 ? 3 : 4;
  const int working = (division.team ? 44 : 28) +
                      sums * (division.by_fma ? 2 : 4) * division.row_chunks * division.unit_tiles +
                      (plan.input == 0 ? 23 : 15) * division.owned +
                      4 * division.row_chunks * (division.team ? polls * plan.poll_turns : 1) + 3 * feed_turns +
                      (problem.type == DataType::f32 && !division.by_fma ? 24 + 4 * division.row_tiles : 0);
  const int budget = std::min(
      figures_of(device).core_registers / warp / static_cast<int>(round_up(division.warps, schedulers)) / 8 * 8, 255);
  const bool all_in_registers = working + plan.slabs * slab_registers <= budget;
  // Weights from elsewhere need a slab's registers to pass through.
  const int spare_slabs = working > budget ? 0 : (budget - working) / slab_registers;
  plan.register_slabs = all_in_registers ? plan.slabs : spare_slabs - 1;
  plan.registers = all_in_registers ? working + plan.slabs * slab_registers : budget;

  const Index fixed = partial_bytes(config, division) + config.stages * input_frame_bytes +
                      (division.team ? 0 : 2 * plan.frame_bytes) + 512;
  plan.fits = plan.register_slabs >= 0 && fixed <= device.local_memory_bytes && items <= device.max_work_group_size;
  if (!plan.fits) return plan;
  plan.local_slabs = static_cast<int>(std::min<Index>(
      plan.slabs - plan.register_slabs, (device.local_memory_bytes - fixed) / (slab_bytes * division.warps)));
  // Those from the cache wait there for longer, a whole poll's at a time.
  if (plan.register_slabs + plan.local_slabs < plan.slabs) {
    plan.register_slabs = std::max(spare_slabs - plan.poll_turns * division.unit_tiles, 0);
  }
  plan.local_bytes = fixed + plan.local_slabs * slab_bytes * division.warps;
  return plan;
}

std::vector<Config> on_chip_configs(const GruProblem& problem, const DeviceInfo& device) {
  constexpr int most_warps = 16;
  const int all_unit_tiles = count_of(problem.hidden, 16);
  const int blocks = count_of(problem.hidden, 64 / size_of(problem.type));
  std::vector<Config> configs;
  for (const int rows : {1, 2, 4, 8, 16, 32}) {
    if (rows < 8 && problem.type != DataType::f32) continue;
    for (const int warp_tiles : {1, 2}) {
      for (int unit_warps = 1; unit_warps <= most_warps; ++unit_warps) {
        for (int slices = 1; slices <= blocks && slices * unit_warps <= most_warps;
             slices = slices < 4 ? slices + 1 : slices + 4) {
          Config config{.backend = Backend::nvidia_mma,
                        .sub_group_size = warp,
                        .tile_m = rows,
                        .tile_n = 3 * 16 * warp_tiles * unit_warps,
                        .sub_groups_n = unit_warps,
                        .k_slices = slices,
                        .on_chip = as_fragments};
          config.strategy = Strategy::sequence;
          if (unit_warps == count_of(all_unit_tiles, warp_tiles)) add_if_fitting(configs, config, problem, device);
          config.strategy = Strategy::resident;
          const bool worth_a_team = unit_warps <= 4 && warp_tiles * unit_warps <= all_unit_tiles;
          if (worth_a_team) add_if_fitting(configs, config, problem, device);
        }
      }
    }
  }
  return configs;
}

double on_chip_step_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device) {
  return pass_step_ns(config, problem, device, plan_on_chip(config, problem, device, 0));
}

double on_chip_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device) {
  const int layers = layers_per_pass(config, problem);
  const auto pass_ns = [&](int first_layer) {
    const ChipPlan plan = plan_on_chip(config, problem, device, first_layer);
    const double loading =
        1.0 * sub_groups(tile_of(config)) * (plan.register_slabs + plan.local_slabs) * slab_bytes / 50;
    const double departing = config.strategy == Strategy::resident ? 1200 : 0;
    return figures_of(device).launch_ns + 1500 + loading + departing +
           static_cast<double>(problem.steps + layers - 1) * pass_step_ns(config, problem, device, plan);
  };
  return pass_ns(0) + (layers < problem.layers ? (problem.layers - 1) * pass_ns(1) : 0);
}

}  // namespace gatefold::detail
