// kernels/backend/nvidia_wgmma.cl

#include <algorithm>

#include "backend/nvidia.hpp"

namespace gatefold::detail {
namespace {

constexpr int warp_group = 4 * warp;

std::string_view lacks(const DeviceInfo& device) {
  return is_hopper(device) ? "" : "it needs an NVIDIA GPU of compute capability 9.0";
}

// The columns of B in one tensor copy: a strip of a GRU's gates, or a square, of which a k-major B may take half.
int b_box_lines(const Config& config, const Operands& operands) {
  if (operands.gated) return 96;
  const int neighbours = config.tile_n / config.sub_groups_n / (operands.paired ? 2 : 1);
  return operands.b_k_major && neighbours % 64 != 0 ? 32 : 64;
}

std::vector<Config> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  if (operands.type == DataType::f32 || !operands.a_aligned || !operands.b_aligned) return {};
  if (operands.gated) {
    return to_configs(
        Backend::nvidia_wgmma, warp_group,
        {{128, 192, 64, 2, 1, 1, 5}, {128, 96, 64, 2, 1, 1, 7}, {64, 192, 64, 1, 2, 1, 6}, {64, 96, 64, 1, 1, 1, 8}});
  }
  std::vector<Config> configs = to_configs(Backend::nvidia_wgmma, warp_group,
                                           {{256, 192, 64, 2, 1, 1, 4},
                                            {256, 160, 64, 2, 1, 1, 4},
                                            {128, 256, 64, 2, 1, 1, 4},
                                            {128, 224, 64, 2, 1, 1, 5},
                                            {128, 192, 64, 2, 1, 1, 5},
                                            {128, 128, 64, 2, 1, 1, 6},
                                            {64, 256, 64, 1, 2, 1, 5},
                                            {64, 128, 64, 1, 1, 1, 4},
                                            {64, 64, 64, 1, 1, 1, 12},
                                            {64, 64, 64, 1, 1, 1, 4}});
  // Each half of a pair is whole boxes, and two warps cannot gather more rows in the time of a product.
  std::erase_if(configs, [&](const Config& config) {
    const int columns = config.tile_n / config.sub_groups_n;
    return (operands.paired && columns / 2 % b_box_lines(config, operands) != 0) ||
           (operands.gathered && config.tile_m > 128);
  });
  return configs;
}

// The sums that a computing work-item holds.
int sums(const Config& config, const Operands& operands) {
  return config.tile_m * config.tile_n / (sub_groups(config) * warp_group) * (operands.gated ? 4 : 3) / 3;
}

Index block_bytes(const Config& config, const Operands& operands) {
  const Index lines = config.tile_m + round_up(config.tile_n, b_box_lines(config, operands));
  return 2 * lines * config.stages * config.tile_k + kibibyte;
}

Speed speed(const Config& config, const Operands& operands, const DeviceInfo& device) {
  // A sub-group reads its 64 rows from local memory again for each product, which narrow tiles cannot hide.
  const double columns = 1.0 * config.tile_n / config.sub_groups_n;
  const double efficiency = columns / (columns + 24);
  const int registers = sums(config, operands) + 48;
  const int items = (sub_groups(config) + 1) * warp_group;
  return {13 * vector_flops_per_ns(device) * efficiency, 600 + 0.05 * config.tile_m * config.tile_n,
          900.0 / config.stages, !operands.gated && 2 * registers * items <= unit_registers ? 2 : 1};
}

// Where a work-group has its unit to itself, the loading warps hand registers to the computing ones. The tile of the
// known-answer test is such a one.
void define_registers(Program& program, const Config& config, const Operands& operands) {
  constexpr int at_start = 168;
  const bool alone = block_bytes(config, operands) > hopper_local_memory_bytes / 2;
  const int computing = alone ? std::clamp(sums(config, operands) + 80, 192, 232) : 0;
  program.register_limit = alone ? at_start : 0;
  program.define({{"COMPUTING_REGISTERS", computing},
                  {"LOADING_REGISTERS", at_start - sub_groups(config) * (computing - at_start)}});
}

void define(Program& program, const Config& config, const Operands& operands, const DeviceInfo& /*device*/) {
  program.define({{"HOPPER", 1},
                  {"WGMMA_N", config.tile_n / config.sub_groups_n},
                  {"B_BOX_LINES", b_box_lines(config, operands)}});
  define_registers(program, config, operands);
}

}  // namespace

const BackendTraits& nvidia_wgmma_traits() {
  static constexpr BackendTraits traits{.name = "nvidia-wgmma",
                                        .arch_file = "arch/nvidia.cl",
                                        .file = "backend/nvidia_wgmma.cl",
                                        .run = 8,
                                        .strip = 32,
                                        .strip_interleaved = true,
                                        .packs_k_major = true,
                                        .needs_probe = true,
                                        .persistent = true,
                                        .helper = Backend::nvidia_mma,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .loading_items = warp_group,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
