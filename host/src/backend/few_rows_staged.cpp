// kernels/mma/few_rows_staged.cl, by fma or on XMX. A round of polls is a band of rows. Its fixed times were measured
// on an H100.

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/few_rows.hpp"

namespace gatefold::detail {
namespace {

// The kernel is unrolled over slots and a band's rows, so this bounds the time to compile it.
constexpr int most_unrolled_products = 256;
constexpr int most_fetched_values = 16;

// What the multipliers differ in.
struct Block {
  int depth, unit_tiles, value_bytes;
  double row_instructions;  ///< For each slot.

  [[nodiscard]] int count(int values) const { return static_cast<int>(ceil_div(values, depth)); }
  [[nodiscard]] int chunks(int values) const { return count(values) * depth * value_bytes / 16; }
};

bool on_xmx(const FewRowsProduct* product) { return product == &few_rows_xmx; }
Block block_of(const FewRowsProduct* product) { return on_xmx(product) ? Block{16, 2, 2, 2} : Block{4, 1, 4, 12}; }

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
  const Index row_values = round_up(work.input, block_of(config.product).depth);
  return static_cast<int>(ceil_div(row_values * config.stages * config.rows, items_of(config)));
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

template <const FewRowsProduct* product>
std::vector<FewRowsConfig> item_configs(Backend backend, const FewRowsWork& work, const DeviceInfo& device) {
  if (on_xmx(product) && work.type == DataType::f32) return {};
  const Block block = block_of(product);
  const int grain = on_xmx(product) ? 2 * intel_sub_group_size(device) : 2;  // Of units.
  const int state_slices = std::max<int>(std::bit_ceil<unsigned>(block.count(work.hidden)), 2);
  const int most_slices = std::max<int>(state_slices, std::bit_floor<unsigned>(block.count(work.input)));
  const std::vector<int> unit_counts =
      work.team ? std::vector{8, 16, 32, 64} : std::vector{static_cast<int>(round_up(work.units, grain))};
  std::vector<FewRowsConfig> configs;
  for (const int units : unit_counts) {
    if (units % grain != 0 || (work.team && units > std::max(8, grain) && units >= work.units)) continue;
    for (int slices = 2; slices <= most_slices; slices *= 2) {
      const FewRowsConfig config{product, backend, 1, units, 1, 1, slices, 1, 1};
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
  const Block block = block_of(config.product);
  FewRowsPlan plan{};
  plan.items = items_of(config);
  plan.slots = count_slots(work, block.depth * config.k_slices, block.unit_tiles);
  plan.frame_bytes = Index{16} * config.rows * block.chunks(work.hidden);
  const int fetched = fetched_values(config, work);
  if (plan.slots * config.round > most_unrolled_products || fetched > most_fetched_values) return plan;
  // Such a compiler leaves longer loops rolled, and moves the weights that they index to memory.
  const bool wary = traits_of(config.backend).spills_readily && device.is_gpu;
  if (wary && (plan.slots / block.unit_tiles * config.round > 48 || plan.slots > 20)) return plan;
  // One that needs spare registers also loads a row's values for all iterations at once.
  const int iterations = plan.slots / work.gates / block.unit_tiles;
  if (figures.spare_registers > 0 && iterations > (config.round < 4 ? 12 : 4)) return plan;

  const auto polled = static_cast<int>(ceil_div(config.round * block.chunks(work.hidden), plan.items));
  const auto owned = static_cast<int>(ceil_div(config.rows, config.k_slices));
  // It keeps the addresses of the layer below too. Intel's adds those of x and of the next band, and XMX's operands.
  const int operands = on_xmx(config.product) ? 16 + config.round * iterations : 0;
  const int kept = (figures.spare_registers > 0 && work.stacked ? 20 : 0) +
                   (wary ? 4 * fetched + (bands_of(config) > 1 ? 12 : 0) + operands : 0);
  const int working = (work.team ? 36 : 24) + figures.spare_registers + 2 * work.shared_sums() * config.round +
                      work.pair_registers * owned + (work.team ? 4 * polled * (work.stacked ? 2 : 1) : 0) +
                      (work.input > 0 ? fetched + 8 : 0) + kept;
  const auto share = static_cast<int>(figures.core_registers / round_up(plan.items, 4 * figures.simd_width) / 8 * 8);
  const int budget = std::min(device.is_gpu ? share : INT32_MAX, figures.item_registers);
  plan.registers = std::min(working + plan.slots * slot_registers, budget);
  // Weights from elsewhere pass through the registers of two iterations.
  const int passing = working + plan.slots * slot_registers <= budget ? 0 : 2 * work.gates;
  plan.register_slots = std::min((budget - working) / slot_registers - passing, plan.slots);
  if (plan.register_slots < 0 || working > budget || (passing > 0 && bands_of(config) > 1)) return plan;

  // The most groups that the work-items can add at once, and that there is room for.
  const int band_vectors = config.round * work.shared_sums() * config.units / 2;
  const Index input_bytes = Index{16} * config.stages * config.rows * block.chunks(work.input);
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
  const double row_instructions = block_of(config.product).row_instructions * plan.slots + 9 * work.shared_sums();
  const double band_ns = instruction_ns * (config.round * row_instructions + 5 * plan.slots + 17 * plan.local_slots);
  const double adding_ns =
      plan.slice_groups < shared_slices(config) ? 100 + 6.4 * shared_slices(config) / plan.slice_groups : 0;
  // Only a vendor's own architecture has fast gate functions.
  const double pair_ns = (config.backend == Backend::portable ? 150 : 57) + 9 * plan.slice_groups + 0.07 * items;
  const double finishing_ns = std::ceil(load.rows / config.k_slices) * pair_ns;
  double step = bands * (band_ns + work.phases * (adding_ns + 52)) + work.phases * finishing_ns + 1.4 * config.rows;

  // Weights that are not on chip come from the cache, or from memory if it cannot hold them.
  const int streamed = plan.slots - (work.team && !load.waits ? 0 : plan.register_slots + plan.local_slots);
  const int value_bytes = block_of(config.product).value_bytes;
  const double bytes = 1.0 * streamed * plan.items * slot_bytes / value_bytes * size_of(work.type);
  const double all_bytes = bytes * load.layer_members * load.layers;
  const double from_memory = all_bytes > figures.cache_bytes ? all_bytes / figures.memory_bytes_per_ns : 0;
  step += std::max(0.7 * load.sharing * bytes / figures.cache_bytes_per_ns, from_memory);
  if (streamed > 0) step += 100 + 35 * streamed;

  if (work.team) {
    const double reading = load.sharing * config.round * work.hidden * value_bytes / figures.cache_bytes_per_ns;
    step += work.phases * (0.42 * figures.exchange_ns + 0.56 * load.layer_members + reading) + (work.stacked ? 150 : 0);
    // Some of the input's products run while the state is on its way.
    step -= std::min(band_ns * work.input / (work.input + work.hidden), 110.0);
  } else if (work.input == 0) {
    step = std::max(step, 480.0);  // Projected inputs are fetched only a step ahead.
  }
  // Where matrix units could have them, 16-bit weights are loaded as fast, and take half the registers.
  if (traits_of(config.backend).few_rows == &few_rows_mma_sync && work.type != DataType::f32) step *= 1.08;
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
                                  .configs = item_configs<&few_rows_fma>,
                                  .plan = item_plan,
                                  .step_ns = item_step_ns,
                                  .define = define_items};

const FewRowsProduct few_rows_xmx{.number = 1,
                                  .file = "mma/few_rows_xmx.cl",
                                  .reads_any_input = true,
                                  .suits_single_steps = true,
                                  .configs = item_configs<&few_rows_xmx>,
                                  .plan = item_plan,
                                  .step_ns = item_step_ns,
                                  .define = define_items};

}  // namespace gatefold::detail
