// kernels/mma/few_rows_mma_sync.cl. Its times are in nanoseconds of an H100, where they were measured.

#include <algorithm>
#include <cmath>

#include "backend/few_rows.hpp"
#include "backend/nvidia.hpp"

namespace gatefold::detail {
namespace {

constexpr int schedulers = 4;
constexpr int fragment_units = 16;
constexpr Index block_bytes = 64;
// The kernel is unrolled over slots and rows, so this bounds the time to compile it.
constexpr int most_unrolled_slots = 576;

// How many parts of a size it takes to cover a width.
int count_of(int width, int part) { return static_cast<int>(ceil_div(width, part)); }

// A configuration in the kernel's terms.
struct WarpDivision {
  bool by_fma;
  int row_tiles, row_chunks, unit_tiles, warps, parts, owned, block, state_iterations;
  Index partial_bytes;

  WarpDivision(const FewRowsConfig& config, const FewRowsWork& work)
      : by_fma(config.rows < 8 && work.type == DataType::f32),
        row_tiles(count_of(config.rows, 8)),
        row_chunks(by_fma ? config.rows : row_tiles / config.bands),
        unit_tiles(config.units / fragment_units / config.sub_groups_n),
        warps(config.sub_groups_n * config.k_slices),
        parts((config.rows < 8 ? 1 : 2) * row_tiles * unit_tiles),
        owned(count_of(parts, config.k_slices)),
        block(64 / size_of(work.type)),
        state_iterations(count_of(work.hidden, block * config.k_slices)),
        partial_bytes(config.k_slices > 1 ? Index{64} * std::min(config.rows, 4) * parts * work.shared_sums() * warps
                                          : 0) {}
};

// A poll takes all of a warp's iterations if that is at most 8 chunks, or 16 if the input comes last. Otherwise it
// takes 4 or 8, at the cost of registers.
void add_polls(std::vector<FewRowsConfig>& configs, FewRowsConfig config, const FewRowsWork& work) {
  const WarpDivision division(config, work);
  const bool at_once = !work.team || division.state_iterations * division.row_chunks <= (config.stages == 1 ? 16 : 8);
  config.round = !work.team ? 1 : at_once ? division.state_iterations : 4 / division.row_chunks;
  configs.push_back(config);
  config.round = 8 / division.row_chunks;
  if (!at_once) configs.push_back(config);
}

std::vector<FewRowsConfig> warp_configs(Backend backend, const FewRowsWork& work, const DeviceInfo& device) {
  constexpr int most_warps = 16;
  const int all_unit_tiles = count_of(work.units, fragment_units);
  const int blocks = count_of(work.hidden, 64 / size_of(work.type));
  // Steps of a lone work-group are short, so its input must be asked for further ahead.
  const int stages = work.input == 0 ? 2 : (work.team ? 4 : 8);
  const bool cramped = device.local_memory_bytes <= nvidia_local_memory_bytes && work.input > 0 && work.team;
  std::vector<FewRowsConfig> configs;
  for (const int rows : {1, 2, 4, 8, 16, 24, 32, 48, 64}) {
    for (const int warp_tiles : {1, 2}) {
      for (int unit_warps = 1; unit_warps <= most_warps; ++unit_warps) {
        const bool suits = work.team ? unit_warps <= 4 && warp_tiles * unit_warps <= all_unit_tiles
                                     : unit_warps == count_of(all_unit_tiles, warp_tiles);
        for (int slices = 1; suits && slices <= blocks && slices * unit_warps <= most_warps;
             slices = slices < 4 ? slices + 1 : slices + 4) {
          const int units = fragment_units * warp_tiles * unit_warps;
          const auto add = [&](int ring, int bands) {
            add_polls(configs, {&few_rows_mma_sync, backend, rows, units, warp, unit_warps, slices, 1, ring, bands},
                      work);
          };
          if (work.team && work.input == 0 && rows >= 32 && slices > 1) add(stages, rows / 8);
          if (rows > 32) continue;
          add(stages, 1);
          if (cramped) add(3, 1);
          if (work.stacked) add(1, 1);  // With one stage, the input comes last.
        }
      }
    }
  }
  return configs;
}

FewRowsPlan warp_plan(const FewRowsConfig& config, const FewRowsWork& work, const DeviceInfo& device) {
  const WarpDivision division(config, work);
  const Figures figures = figures_of(device);
  FewRowsPlan plan{};
  plan.input_last = config.stages == 1;
  plan.items = division.warps * warp;
  plan.slots = count_slots(work, division.block * config.k_slices, division.unit_tiles);
  if (plan.slots * division.row_chunks * config.bands > most_unrolled_slots) return plan;
  const auto frame_bytes = [&](int depth) {
    return Index{config.rows} * count_of(depth, division.block) * block_bytes;
  };
  plan.frame_bytes = frame_bytes(work.hidden);

  const int polls = (config.round == division.state_iterations && config.bands == 1 ? 1 : 2) +
                    (work.stacked && !plan.input_last ? 1 : 0);
  const auto fed = static_cast<int>(ceil_div(frame_bytes(work.input) / 16, plan.items));
  const int working = (work.team ? 44 : 28) +
                      work.shared_sums() * (division.by_fma ? 2 : 4) * division.row_chunks * division.unit_tiles +
                      work.pair_registers * division.owned +
                      4 * division.row_chunks * (work.team ? polls * config.round : 1) + 3 * fed +
                      (work.type == DataType::f32 && !division.by_fma ? 24 + 4 * division.row_chunks : 0);
  const auto share = static_cast<int>(figures.core_registers / warp / round_up(division.warps, schedulers) / 8 * 8);
  const int budget = std::min(share, figures.item_registers);
  const int spare_slots = std::max(budget - working, 0) / slot_registers;
  const Index fixed =
      division.partial_bytes + config.stages * frame_bytes(work.input) + (work.team ? 0 : 2 * plan.frame_bytes) + 512;
  const Index spare_bytes = device.local_memory_bytes - fixed - 1;  // The driver keeps some.
  const bool all_in_registers = plan.slots <= spare_slots;
  plan.registers = all_in_registers ? working + plan.slots * slot_registers : budget;
  // Left free, ptxas may rather spill than keep a second work-group off the core.
  plan.register_limit = 2 * plan.registers > share ? budget : 0;
  // Weights from elsewhere need an iteration's registers to pass through.
  plan.fits = (all_in_registers ? !plan.input_last : spare_slots >= work.gates) && spare_bytes >= 0 &&
              plan.items <= device.max_work_group_size;
  if (!plan.fits) return plan;
  const auto room = static_cast<int>(spare_bytes / (Index{slot_bytes} * plan.items));
  plan.register_slots = all_in_registers ? plan.slots : spare_slots - 1;
  plan.local_slots = plan.slots - plan.register_slots;
  // Those from the cache wait there for longer, a whole poll's at a time, and come an iteration's gates at a time.
  if (plan.local_slots > room) {
    plan.register_slots = std::max(spare_slots / work.gates - config.round * division.unit_tiles, 0) * work.gates;
    plan.local_slots = std::min(room / work.gates * work.gates, plan.slots - plan.register_slots);
  }
  plan.local_bytes = fixed + Index{plan.local_slots} * slot_bytes * plan.items;
  return plan;
}

double warp_step_ns(const FewRowsConfig& config, const FewRowsWork& work, const FewRowsPlan& plan,
                    const FewRowsLoad& load, const DeviceInfo& device) {
  const WarpDivision division(config, work);
  const Figures figures = figures_of(device);
  const bool f32 = work.type == DataType::f32;
  const double scheduler_warps = std::ceil(load.sharing * division.warps / schedulers);

  // A warp takes `latency` for a slot, of which it keeps its scheduler for `issue`.
  const double rows = division.row_chunks;
  const double issue = (division.by_fma ? 6 + 16 * rows : (f32 ? 99 + 78 * rows : 22 * rows)) / 3;
  const double latency = (division.by_fma ? 11 + 38 * rows : (f32 ? 110 + 120 * rows : 38 + 33 * rows)) / 3;
  const int streamed = plan.slots - plan.register_slots - plan.local_slots;
  const double cache_rate = 1.05 * figures.cache_bytes_per_ns;
  const double from_local = load.sharing * plan.items * plan.local_slots * slot_bytes / 170;
  const double from_cache =
      streamed * std::max(plan.items * slot_bytes / cache_rate, 450.0 / work.gates / config.round);
  // A slot is 8192 operations for each tile of rows. In f32 it is half as deep, in three products at half the rate.
  const double products = plan.slots * rows * (f32 && !division.by_fma ? 3 : 1);
  const double on_tensor_cores =
      division.by_fma ? 0 : 1.15 * load.sharing * division.warps * products * 8192 / figures.matrix_flops_per_ns;
  // The instruction cache holds only so much of the unrolled loop.
  const double slowdown = 1 + std::max(products - 600, 0.0) / 450;
  const double alone = plan.slots * latency + 3.33 * plan.local_slots;
  const double together = 0.7 * scheduler_warps * plan.slots * issue;
  const double multiplying = slowdown * std::max({alone, together, on_tensor_cores, from_local}) + from_cache;

  const double collecting = division.by_fma ? 150 * rows * division.unit_tiles : 0;
  const double adding =
      config.k_slices > 1 ? 37 + config.k_slices + load.sharing * static_cast<double>(division.partial_bytes) / 160 : 0;
  const double gates = division.owned * (f32 ? 1.55 : 1) * std::max(100.0, 35 * scheduler_warps);

  double step = config.bands * multiplying + work.phases * (collecting + adding + gates);
  if (work.team) {
    const double polled_bytes = load.sharing * load.rows * work.hidden * size_of(work.type) * config.sub_groups_n;
    const double reading = (streamed > 0 ? 130.0 : 110.0) * (count_of(division.state_iterations, config.round) - 1) +
                           0.32 * polled_bytes / cache_rate;
    const double exchanging = 0.34 * figures.exchange_ns + 2.7 * load.layer_members + 12 * config.sub_groups_n;
    // Some of the input's products run while the state is on its way.
    const int input_slots = count_of(work.input, division.block * config.k_slices) * division.unit_tiles * work.gates;
    step += work.phases * (reading + exchanging) - std::min(multiplying * input_slots / plan.slots / 2, 55.0);
    // Projected inputs that the cache cannot hold are prefetched, which hides the wait only for a few rows.
    if (load.projected_leaves_cache) step += load.all_rows <= 16 ? 80 : 430;
    if (work.input > 0 && work.phases > 1) step += 150;  // Feeding x delays a second exchange.
    if (work.stacked) step += 68 + reading;
    if (work.input > 0 && config.stages < 4) step += 20;  // x may come late.
    // Then nothing hides the wait for the input, but all layers multiply their first state at once.
    if (plan.input_last) step += 500 * load.full_share - (1 - load.full_share) * from_cache * (f32 ? 0.5 : 1);
  } else {
    // Warps in step with each other all want the tensor cores, and then all the gate units, at the same time.
    step *= 0.19 + 0.34 * scheduler_warps;
    if (work.input == 0) step = std::max(step, 1300.0);  // Projected inputs are fetched only a step ahead.
  }
  // With more than two warps on a scheduler, too few registers are left to hide any latency.
  return division.warps > 2 * schedulers ? step * 1.1 : step;
}

void define_warps(Program& program, const FewRowsConfig& config, const FewRowsWork& work, const FewRowsPlan& /*plan*/) {
  program.define({{"TILE_N", work.gates * config.units},
                  {"SUB_GROUP_SIZE", warp},
                  {"SUB_GROUPS_M", 1},
                  {"BANDS", config.bands},
                  {"SUB_GROUPS_N", config.sub_groups_n},
                  {"POLL_ITERATIONS", config.round}});
}

}  // namespace

const FewRowsProduct few_rows_mma_sync{.number = 1,
                                       .file = "mma/few_rows_mma_sync.cl",
                                       .reads_any_input = false,
                                       .suits_single_steps = false,
                                       .configs = warp_configs,
                                       .plan = warp_plan,
                                       .step_ns = warp_step_ns,
                                       .define = define_warps};

}  // namespace gatefold::detail
