// kernels/backend/intel_subgroup.cl

#include <algorithm>

#include "backend/intel.hpp"
#include "backend/tiles.hpp"

namespace gatefold::detail {
namespace {

constexpr int run = 8;

// Every GPU that has XMX, or whose EUs are 16 wide, can trade half of its threads for twice the registers.
bool has_large_register_file(Backend backend, int lanes) { return backend == Backend::intel_xmx || lanes > 8; }

std::string_view lacks(const DeviceInfo& device) {
  return device.intel_sub_groups && intel_sub_group_size(device) > 0 ? "" : "it needs Intel's sub-group extensions";
}

std::vector<Config> tiles(const Operands& operands, const DeviceInfo& device) {
  const int step_depth = intel_sub_group_size(device);
  // Of 128 registers, arguments and addresses leave room for 32 sums.
  const int growth = has_large_register_file(Backend::intel_subgroup, intel_sub_group_size(device)) ? 2 : 1;
  if (operands.gated) {
    return to_configs(
        Backend::intel_subgroup, device, step_depth,
        {{growth, 3, 4 / growth, 4 * growth, 1, 2}, {1, 3, 1, 8, 1, 4}, {1, 3, 1, 2, 8, 1}, {1, 3, 1, 2, 1, 1}});
  }
  return to_configs(
      Backend::intel_subgroup, device, step_depth,
      {{4, growth, 2, 8, 1, 2}, {2, 2, 2, 8, 1, 2}, {2, 1, 1, 4, 4, 1}, {1, 2, 1, 4, 2, 2}, {1, 1, 1, 2, 8, 1}});
}

// Only A passes through local memory.
Index block_bytes(const Config& config, const Operands& operands) {
  return Index{config.stages} * (config.tile_m + 1) * config.tile_k * size_of(operands.type);
}

Speed speed(const Config& config, const Operands& /*operands*/, const DeviceInfo& device) {
  return intel_speed(config, device, 1);
}

void define(Program& program, const Config& config, const Operands& /*operands*/, const DeviceInfo& /*device*/) {
  program.define({{"LARGE_REGISTER_FILE", has_large_register_file(config.backend, config.sub_group_size)}});
}

}  // namespace

int intel_sub_group_size(const DeviceInfo& device) {
  for (const int size : {8, 16, 32}) {
    if (std::count(device.sub_group_sizes.begin(), device.sub_group_sizes.end(), size) > 0) return size;
  }
  return 0;
}

std::vector<Config> to_configs(Backend backend, const DeviceInfo& device, int step_depth,
                               std::initializer_list<IntelShape> shapes) {
  const int lanes = intel_sub_group_size(device);
  std::vector<Config> configs;
  for (const IntelShape& shape : shapes) {
    configs.push_back({.backend = backend,
                       .sub_group_size = lanes,
                       .tile_m = shape.item_rows * lanes * shape.sub_groups_m,
                       .tile_n = shape.item_runs * run * shape.sub_groups_n,
                       .tile_k = shape.steps * step_depth * shape.k_slices,
                       .sub_groups_m = shape.sub_groups_m,
                       .sub_groups_n = shape.sub_groups_n,
                       .k_slices = shape.k_slices,
                       .stages = 2});
  }
  return configs;
}

// These figures follow from the architecture's documented rates. None was measured.
Speed intel_speed(const Config& config, const DeviceInfo& device, double speedup) {
  // A step loads each of a work-item's rows and runs once, for rows * runs products.
  const double rows = 1.0 * config.tile_m / config.sub_groups_m / config.sub_group_size;
  const double runs = 1.0 * config.tile_n / config.sub_groups_n / run;
  const double efficiency = 0.9 * rows * runs / (rows * runs + 0.1 * speedup * (rows + 2 * runs));
  if (!device.is_gpu) return {vector_flops_per_ns(device) * 0.05 * speedup * efficiency, 2000, 0};

  // Each sub-group is a thread, and runs on one EU.
  const int eu_threads = has_large_register_file(config.backend, config.sub_group_size) ? 4 : 7;
  const int core_eus = std::max(device.compute_units / cores(device), 1);
  const double flops_per_ns = vector_flops_per_ns(device) * speedup * efficiency;
  const double alone = std::min(1.0 * sub_groups(config) / core_eus, 1.0);
  constexpr double load_latency_ns = 300;
  return {flops_per_ns, 2000,
          load_latency_ns + 2.0 * config.tile_m * config.tile_n * config.tile_k / (flops_per_ns * alone),
          std::max(core_eus * eu_threads / sub_groups(config), 1)};
}

const BackendTraits& intel_subgroup_traits() {
  static constexpr BackendTraits traits{.name = "intel-subgroup",
                                        .arch_file = "arch/intel.cl",
                                        .file = "backend/intel_subgroup.cl",
                                        .run = run,
                                        .strip = run,
                                        .strip_interleaved = false,
                                        .packs_k_major = true,
                                        .needs_probe = true,
                                        .projects_input = true,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
