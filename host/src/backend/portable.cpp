// kernels/backend/portable.cl

#include <algorithm>

#include "backend/backends.hpp"

namespace gatefold::detail {
namespace {

std::string_view lacks(const DeviceInfo& /*device*/) { return {}; }

std::vector<Config> tiles(const Operands& operands, const DeviceInfo& device) {
  constexpr int sub_group_size = 32;
  if (operands.gated) {
    return to_configs(Backend::portable, sub_group_size,
                      {{64, 192, 8, 4, 2, 1, 2},
                       {64, 96, 16, 4, 1, 1, 2},
                       {32, 96, 16, 2, 1, 1, 1},
                       {16, 96, 32, 2, 1, 2, 1},
                       {4, 96, 32, 1, 1, 4, 1},
                       {8, 96, 16, 1, 1, 1, 1}});
  }
  std::vector<Config> configs = to_configs(Backend::portable, sub_group_size,
                                           {{128, 256, 8, 4, 2, 1, 2},
                                            {128, 128, 8, 4, 2, 1, 2},
                                            {64, 128, 16, 2, 2, 1, 2},
                                            {64, 64, 16, 4, 1, 1, 1},
                                            {32, 64, 32, 2, 1, 2, 1},
                                            {16, 64, 32, 1, 1, 4, 1},
                                            {16, 32, 64, 1, 1, 8, 1},
                                            {16, 64, 16, 1, 1, 1, 1}});
  // The first holds 128 sums in each work-item, which takes the 256 registers of these vendors' GPUs.
  if (!device.is_gpu || (device.vendor != Vendor::nvidia && device.vendor != Vendor::amd))
    configs.erase(configs.begin());
  return configs;
}

Index block_bytes(const Config& config, const Operands& /*operands*/) {
  constexpr int padding = 8;
  return Index{4} * config.stages * config.tile_k * (config.tile_m + config.tile_n + padding);
}

Speed speed(const Config& config, const Operands& /*operands*/, const DeviceInfo& device) {
  // Each k costs a work-item rows + columns loads from local memory, for rows * columns products.
  const double rows = config.tile_m / 4.0 / config.sub_groups_m;
  const double columns = config.tile_n / 8.0 / config.sub_groups_n;
  const double efficiency = 0.9 * rows * columns / (rows * columns + 1.5 * (rows + columns));
  // A CPU's runtime turns work-items into loops, and keeps their sums in memory. So do Intel's GPUs, which have fewer
  // registers than these tiles are sized for.
  const double spilling = device.intel_sub_groups ? 10 : 1;
  const double fit = device.is_gpu ? 1 : 0.1;
  return {vector_flops_per_ns(device) * efficiency * fit / spilling, 2000 * spilling,
          device.is_gpu ? 600 * spilling : 0,
          device.is_gpu ? std::max((rows * columns > 96 ? 8 : 16) / sub_groups(config), 1) : 1};
}

}  // namespace

const BackendTraits& portable_traits() {
  static constexpr BackendTraits traits{.name = "portable",
                                        .arch_file = "arch/generic.cl",
                                        .file = "backend/portable.cl",
                                        .run = 4,
                                        .strip = 32,
                                        .strip_interleaved = false,
                                        .packs_k_major = false,
                                        .needs_probe = false,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed};
  return traits;
}

}  // namespace gatefold::detail
