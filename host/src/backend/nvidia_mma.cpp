// kernels/mma/mma_sync.cl behind kernels/mainloop/cp_async.cl

#include <algorithm>

#include "backend/nvidia.hpp"
#include "backend/tiles.hpp"

namespace gatefold::detail {
namespace {

std::string_view lacks(const DeviceInfo& device) {
  return device.nvidia_sm >= 80 ? "" : "it needs an NVIDIA GPU of compute capability 8.0 or later";
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  // The depths are those of 16-bit types.
  std::vector<TileConfig> table = operands.gates > 0 ? tile_table(operands, warp,
                                                                  {{128, 64, 64, 4, 2, 1, 3},
                                                                   {128, 32, 64, 4, 1, 2, 3},
                                                                   {128, 32, 64, 8, 1, 1, 3},
                                                                   {64, 64, 64, 4, 2, 1, 3},
                                                                   {64, 32, 128, 4, 1, 2, 3},
                                                                   {64, 32, 32, 4, 1, 1, 3},
                                                                   {64, 32, 64, 4, 1, 1, 3},
                                                                   {32, 32, 64, 2, 1, 2, 3},
                                                                   {32, 32, 128, 2, 1, 4, 3},
                                                                   {16, 32, 128, 1, 1, 4, 4},
                                                                   {16, 32, 64, 1, 1, 4, 3}})
                                                     : tile_table(operands, warp,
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
  for (TileConfig& tile : table) tile.k = tile.k * 2 / size_of(operands.type);
  return table;
}

Index block_bytes(const TileConfig& tile, const Operands& operands) {
  const Index size = size_of(operands.type);
  const auto block = [&](Index lines, bool k_major) {
    return k_major ? lines * (tile.k * size + 16) : tile.k * (lines + 8) * size;
  };
  return tile.stages * (block(tile.m, operands.a_k_major || operands.gathered) + block(tile.n, operands.b_k_major));
}

Speed speed(const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  const bool f32 = operands.type == DataType::f32;
  // A warp loads, and in f32 splits, rows + columns lines for rows * columns products.
  const double rows = 1.0 * tile.m / tile.sub_groups_m;
  const double columns = 1.0 * tile.n / tile.sub_groups_n;
  const double efficiency = rows * columns / (rows * columns + 12 * (rows + columns));
  // Feeding the tensor cores from registers holds the fastest of them back.
  const Figures figures = figures_of(device);
  const double peak = std::min(figures.matrix_flops_per_ns, 8 * figures.vector_flops_per_ns);
  // Larger f32 tiles leave no registers to sum a block in place.
  const double f32_share = rows * columns <= 64 * warp ? 0.2 : 0.14;
  const bool copies_async = f32 || (operands.a_aligned && operands.b_aligned);
  const double registers = std::min<double>(
      rows * row_sums(tile, operands) / tile.sub_groups_n / warp + (f32 ? 90 : 60), figures.item_registers);
  return {peak * efficiency * (f32 ? f32_share : 0.6) * (operands.gates > 0 ? 0.7 : 1) *
              (f32 && sub_groups(tile) > 4 ? 0.85 : 1) * (copies_async ? 1 : 0.35),
          2500, copies_async ? 1400.0 / (tile.stages - 1) : 1400,
          std::max(static_cast<int>(figures.core_registers / (registers * warp * sub_groups(tile))), 1), 60};
}

void define(Program& program, const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  define_nvidia(program, local_bytes(tile, operands), device);
}

}  // namespace

const BackendTraits& nvidia_mma_traits() {
  static constexpr BackendTraits traits{.name = "nvidia-mma",
                                        .arch_file = "arch/nvidia.cl",
                                        .multiplier_file = "mma/mma_sync.cl",
                                        .mainloop_file = "mainloop/cp_async.cl",
                                        .vector_size = 8,
                                        .strip = 32,
                                        .strip_interleaved = true,
                                        .packs_k_major = true,
                                        .needs_probe = true,
                                        .orders_work_groups = true,
                                        .copies_async = true,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
