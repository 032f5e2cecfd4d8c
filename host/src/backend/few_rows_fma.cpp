// kernels/mma/few_rows_fma.cl. A round of polls is a band of rows. Its fixed times were measured on an H100.

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/few_rows.hpp"

namespace gatefold::detail {
namespace {

constexpr int block_depth = 4;
// The kernel is unrolled over slots and a band's rows, so this bounds the time to compile it.
constexpr int most_unrolled_products = 256;
constexpr int most_fetched_values = 16;

int blocks_of(int depth) { return static_cast<int>(ceil_div(depth, block_depth)); }
int items_of(const FewRowsConfig& config) { return config.units / 2 * config.k_slices; }
int bands_of(const FewRowsConfig& config) { return config.rows / config.round; }

// Slices whose sums are added by shuffles. That takes instructions for each sum, and so pays only with few rows.
int shuffled_slices(const FewRowsConfig& config) {
  const int lanes = traits_of(config.backend).shuffled_lanes;
  const int pairs = config.units / 2;
  const bool suits = config.rows <= 4 && lanes % pairs == 0 && items_of(config) % lanes == 0;
  return suits ? std::min(lanes / pairs, config.k_slices / 2) : 1;
}

// Those whose sums then meet in local memory.
int shared_slices(const FewRowsConfig& config) { return config.k_slices / shuffled_slices(config); }

// The values of x that each work-item holds.
int fetched_values(const FewRowsConfig& config, const FewRowsWork& work) {
  return static_cast<int>(
      ceil_div(config.stages * config.rows * blocks_of(work.input) * block_depth, items_of(config)));
}

void add_rows(std::vector<FewRowsConfig>& configs, FewRowsConfig config, const FewRowsWork& work) {
  for (config.rows = 1; config.rows <= 4 * config.k_slices && config.rows <= 64; config.rows *= 2) {
    for (const int band : {2, 4, 8}) {
      config.round = std::min(band, config.rows);
      if ((band > config.rows && band > 2) || (config.rows > band && (work.input > 0 || band == 8))) continue;
      // Steps of a lone work-group are short, so its input must be asked for further ahead.
      config.stages = work.input == 0 ? 1 : work.team ? 2 : 8;
      while (config.stages > 1 && fetched_values(config, work) > 4) config.stages /= 2;
      configs.push_back(config);
    }
  }
}

std::vector<FewRowsConfig> item_configs(Backend backend, const FewRowsWork& work, const DeviceInfo& device) {
  const int state_slices = std::max<int>(std::bit_ceil<unsigned>(blocks_of(work.hidden)), 2);
  const int most_slices = std::max<int>(state_slices, std::bit_floor<unsigned>(blocks_of(work.input)));
  const std::vector<int> unit_counts =
      work.team ? std::vector{8, 16, 32, 64} : std::vector{static_cast<int>(round_up(work.units, 2))};
  std::vector<FewRowsConfig> configs;
  for (const int units : unit_counts) {
    if (work.team && units > 8 && units >= work.units) continue;
    for (int slices = 2; slices <= most_slices; slices *= 2) {
      const FewRowsConfig config{&few_rows_fma, backend, 1, units, 1, 1, slices, 1, 1};
      const int items = items_of(config);
      const int fewest_items =
          std::min({work.team ? 128 : 32, device.max_work_group_size / 2, units / 2 * state_slices});
      if (items >= fewest_items && items <= std::min(device.max_work_group_size, 512)) add_rows(configs, config, work);
    }
  }
  return configs;
}

FewRowsPlan item_plan(const FewRowsConfig& config, const FewRowsWork& work, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  FewRowsPlan plan{};
  plan.items = items_of(config);
  plan.slots = count_slots(work, block_depth * config.k_slices, 1);
  plan.frame_bytes = Index{16} * config.rows * blocks_of(work.hidden);
  const int fetched = fetched_values(config, work);
  if (plan.slots * config.round > most_unrolled_products || fetched > most_fetched_values) return plan;
  // Such a compiler leaves longer loops rolled, and moves the weights that they index to memory.
  const bool wary = traits_of(config.backend).spills_readily && device.is_gpu;
  if (wary && (plan.slots * config.round > 48 || plan.slots > 20)) return plan;
  // One that needs spare registers also loads a row's values for all iterations at once.
  if (figures.spare_registers > 0 && plan.slots > 12 * work.gates) return plan;

  const auto polled = static_cast<int>(ceil_div(config.round * blocks_of(work.hidden), plan.items));
  const auto owned = static_cast<int>(ceil_div(config.rows, config.k_slices));
  const int working = (work.team ? 36 : 24) + figures.spare_registers + 2 * work.shared_sums() * config.round +
                      work.pair_registers * owned + (work.team ? 4 * polled * (work.stacked ? 2 : 1) : 0) +
                      (work.input > 0 ? fetched + 8 : 0);
  const auto share = static_cast<int>(figures.core_registers / round_up(plan.items, 4 * figures.simd_width) / 8 * 8);
  const int budget = std::min(device.is_gpu ? share : INT32_MAX, figures.item_registers);
  plan.registers = std::min(working + plan.slots * slot_registers, budget);
  // Weights from elsewhere pass through the registers of two iterations.
  const int passing = working + plan.slots * slot_registers <= budget ? 0 : 2 * work.gates;
  plan.register_slots = std::min((budget - working) / slot_registers - passing, plan.slots);
  if (plan.register_slots < 0 || working > budget || (passing > 0 && bands_of(config) > 1)) return plan;

  // The most groups that the work-items can add at once, and that there is room for.
  const int band_vectors = config.round * work.shared_sums() * config.units / 2;
  const Index input_bytes = Index{16} * config.stages * config.rows * blocks_of(work.input);
  const Index fixed = std::max(input_bytes, work.stacked ? plan.frame_bytes : 0) +
                      (work.team ? plan.frame_bytes / bands_of(config) : 2 * plan.frame_bytes) +
                      Index{8} * plan.items / shuffled_slices(config) * (config.round * work.shared_sums() | 1) + 256;
  const Index most_bytes = most_local_bytes(config.backend, device);
  const bool in_groups = bands_of(config) > 1 || shared_slices(config) > (wary ? 4 : 8);
  plan.slice_groups = in_groups ? std::clamp<int>(std::bit_floor<unsigned>(plan.items / band_vectors), 1,
                                                  std::min(4, shared_slices(config) / 2))
                                : shared_slices(config);
  const Index group_bytes = in_groups ? Index{8} * band_vectors * bands_of(config) : 0;
  while (plan.slice_groups > 1 && in_groups && fixed + plan.slice_groups * group_bytes > most_bytes) {
    plan.slice_groups /= 2;
  }
  plan.local_bytes = fixed + plan.slice_groups * group_bytes;
  plan.fits = plan.local_bytes <= most_bytes;
  if (!plan.fits) return plan;
  const Index room = (most_bytes - plan.local_bytes) / (Index{slot_bytes} * plan.items);
  plan.local_slots = static_cast<int>(std::min<Index>(plan.slots - plan.register_slots, room));
  plan.local_bytes += Index{plan.local_slots} * slot_bytes * plan.items;
  // A compiler that needs spare registers also asks for all streamed weights at once, and spills them.
  plan.fits = figures.spare_registers == 0 || plan.register_slots + plan.local_slots == plan.slots;
  return plan;
}

double item_step_ns(const FewRowsConfig& config, const FewRowsWork& work, const FewRowsPlan& plan,
                    const FewRowsLoad& load, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  const double bands = std::ceil(load.rows / config.round);
  const double items = load.sharing * static_cast<double>(round_up(plan.items, 4 * figures.simd_width));
  // One instruction of every work-item. Too few of them leave the lanes idle between dependent ones.
  const double instruction_ns = 2 * std::max(items, 170.0) / figures.vector_flops_per_ns;
  const double row_instructions = 12.0 * plan.slots + 9 * work.shared_sums();
  const double band_ns = instruction_ns * (config.round * row_instructions + 5 * plan.slots + 17 * plan.local_slots);
  const double adding_ns =
      plan.slice_groups < shared_slices(config) ? 100 + 6.4 * shared_slices(config) / plan.slice_groups : 0;
  // Only a vendor's own architecture has fast gate functions.
  const double pair_ns = (config.backend == Backend::portable ? 150 : 57) + 9 * plan.slice_groups + 0.07 * items;
  const double finishing_ns = std::ceil(load.rows / config.k_slices) * pair_ns;
  double step = bands * (band_ns + work.phases * (adding_ns + 52)) + work.phases * finishing_ns + 1.4 * config.rows;

  // Weights that are not on chip come from the cache, or from memory if it cannot hold them.
  const int streamed = plan.slots - (work.team && !load.waits ? 0 : plan.register_slots + plan.local_slots);
  const double bytes = 1.0 * streamed * plan.items * slot_registers * size_of(work.type);
  const double all_bytes = bytes * load.layer_members * load.layers;
  const double from_memory = all_bytes > figures.cache_bytes ? all_bytes / figures.memory_bytes_per_ns : 0;
  step += std::max(0.7 * load.sharing * bytes / figures.cache_bytes_per_ns, from_memory);
  if (streamed > 0) step += 100 + 35 * streamed;

  if (work.team) {
    const double reading = load.sharing * config.round * work.hidden * 4 / figures.cache_bytes_per_ns;
    step += work.phases * (0.42 * figures.exchange_ns + 0.56 * load.layer_members + reading) + (work.stacked ? 150 : 0);
    // Some of the input's products run while the state is on its way.
    step -= std::min(band_ns * work.input / (work.input + work.hidden), 110.0);
  } else if (work.input == 0) {
    step = std::max(step, 480.0);  // Projected inputs are fetched only a step ahead.
  }
  // Where matrix units could have them, 16-bit weights are loaded as fast, and take half the registers.
  if (traits_of(config.backend).few_rows != nullptr && work.type != DataType::f32) step *= 1.08;
  // A CPU's runtime turns work-items into loops, and keeps their weights in memory.
  return (step + (load.projected_leaves_cache ? 360 : 0)) * (device.is_gpu ? 1 : 20);
}

void define_items(Program& program, const FewRowsConfig& config, const FewRowsWork& /*work*/, const FewRowsPlan& plan) {
  program.define({{"BAND_ROWS", config.round},
                  {"SLICES_AT_ONCE", traits_of(config.backend).spills_readily ? 1 : 16},
                  {"SHUFFLED_SLICES", shuffled_slices(config)},
                  {"SLICE_GROUPS", plan.slice_groups}});
}

}  // namespace

const FewRowsProduct few_rows_fma{.number = 3,
                                  .file = "mma/few_rows_fma.cl",
                                  .reads_any_input = true,
                                  .suits_single_steps = true,
                                  .configs = item_configs,
                                  .plan = item_plan,
                                  .step_ns = item_step_ns,
                                  .define = define_items};

}  // namespace gatefold::detail
