// kernels/backend/nvidia_mma.cl

#include <algorithm>

#include "backend/nvidia.hpp"
#include "backend/tiles.hpp"

namespace gatefold::detail {
namespace {

std::string_view lacks(const DeviceInfo& device) {
  return device.nvidia_sm >= 80 ? "" : "it needs an NVIDIA GPU of compute capability 8.0 or later";
}

std::vector<Config> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  // The depths are those of 16-bit types.
  std::vector<Config> configs = operands.gated ? to_configs(Backend::nvidia_mma, warp,
                                                            {{128, 192, 64, 4, 2, 1, 3},
                                                             {128, 96, 64, 4, 1, 2, 3},
                                                             {128, 96, 64, 8, 1, 1, 3},
                                                             {64, 192, 64, 4, 2, 1, 3},
                                                             {64, 96, 128, 4, 1, 2, 3},
                                                             {64, 96, 32, 4, 1, 1, 3},
                                                             {64, 96, 64, 4, 1, 1, 3},
                                                             {32, 96, 64, 2, 1, 2, 3},
                                                             {32, 96, 128, 2, 1, 4, 3},
                                                             {16, 96, 128, 1, 1, 4, 4},
                                                             {16, 96, 64, 1, 1, 4, 3}})
                                               : to_configs(Backend::nvidia_mma, warp,
                                                            {{128, 128, 64, 2, 2, 1, 3},
                                                             {128, 128, 64, 4, 2, 1, 3},
                                                             {128, 128, 32, 2, 2, 1, 4},
                                                             {128, 128, 32, 4, 2, 1, 2},
                                                             {64, 128, 64, 2, 2, 1, 3},
                                                             {64, 128, 32, 2, 2, 1, 3},
                                                             {64, 128, 64, 2, 2, 1, 2},
                                                             {64, 64, 64, 2, 2, 1, 3},
                                                             {64, 64, 32, 4, 1, 1, 4},
                                                             {32, 128, 64, 2, 2, 1, 3},
                                                             {32, 64, 64, 2, 1, 2, 3},
                                                             {16, 64, 128, 1, 1, 4, 4}});
  for (Config& config : configs) config.tile_k = config.tile_k * 2 / size_of(operands.type);
  return configs;
}

Index block_bytes(const Config& config, const Operands& operands) {
  const Index size = size_of(operands.type);
  const auto block = [&](Index lines, bool k_major) {
    return k_major ? lines * (config.tile_k * size + 16) : config.tile_k * (lines + 8) * size;
  };
  return config.stages *
         (block(config.tile_m, operands.a_k_major || operands.gathered) + block(config.tile_n, operands.b_k_major));
}

Speed speed(const Config& config, const Operands& operands, const DeviceInfo& device) {
  const bool f32 = operands.type == DataType::f32;
  // A warp loads, and in f32 splits, rows + columns lines for rows * columns products.
  const double rows = 1.0 * config.tile_m / config.sub_groups_m;
  const double columns = 1.0 * config.tile_n / config.sub_groups_n;
  const double efficiency = rows * columns / (rows * columns + 12 * (rows + columns));
  const double peak = vector_flops_per_ns(device) * (is_hopper(device) || device.nvidia_sm == 80 ? 8 : 4);
  // Larger f32 tiles leave no registers to sum a block in place.
  const double f32_share = rows * columns <= 64 * warp ? 0.2 : 0.14;
  const bool copies_async = f32 || (operands.a_aligned && operands.b_aligned);
  const double registers = std::min(rows * columns / warp * (operands.gated ? 4.0 / 3 : 1) + (f32 ? 90 : 60), 255.0);
  return {peak * efficiency * (f32 ? f32_share : 0.6) * (operands.gated ? 0.7 : 1) *
              (f32 && sub_groups(config) > 4 ? 0.85 : 1) * (copies_async ? 1 : 0.35),
          2500, copies_async ? 1400.0 / (config.stages - 1) : 1400,
          std::max(static_cast<int>(unit_registers / (registers * warp * sub_groups(config))), 1), 60};
}

void define(Program& program, const Config& config, const Operands& operands, const DeviceInfo& device) {
  define_nvidia(program, local_bytes(config, operands), device);
}

}  // namespace

const BackendTraits& nvidia_mma_traits() {
  static constexpr BackendTraits traits{.name = "nvidia-mma",
                                        .arch_file = "arch/nvidia.cl",
                                        .file = "backend/nvidia_mma.cl",
                                        .run = 8,
                                        .strip = 32,
                                        .strip_interleaved = true,
                                        .packs_k_major = true,
                                        .needs_probe = true,
                                        .orders_work_groups = true,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
