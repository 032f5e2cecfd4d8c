// kernels/mma/fma.cl behind kernels/mainloop/staged.cl

#include <algorithm>

#include "backend/backends.hpp"

namespace gatefold::detail {
namespace {

constexpr int block_padding = 4;

std::string_view lacks(const DeviceInfo& /*device*/) { return {}; }

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& device) {
  constexpr int sub_group_size = 32;
  if (operands.gates > 0) {
    return tile_table(operands, sub_group_size,
                      {{64, 64, 8, 4, 2, 1, 2},
                       {64, 32, 16, 4, 1, 1, 2},
                       {32, 32, 16, 2, 1, 1, 1},
                       {16, 32, 32, 2, 1, 2, 1},
                       {4, 32, 32, 1, 1, 4, 1},
                       {8, 32, 16, 1, 1, 1, 1}});
  }
  std::vector<TileConfig> table = tile_table(operands, sub_group_size,
                                             {{128, 256, 8, 4, 2, 1, 2},
                                              {128, 128, 8, 4, 2, 1, 2},
                                              {64, 128, 16, 2, 2, 1, 2},
                                              {64, 64, 16, 4, 1, 1, 1},
                                              {32, 64, 32, 2, 1, 2, 1},
                                              {16, 64, 32, 1, 1, 4, 1},
                                              {16, 32, 64, 1, 1, 8, 1},
                                              {16, 64, 16, 1, 1, 1, 1}});
  // Sums may take half of a work-item's registers. Intel's compiler gives these kernels only the small register file.
  const int most_sums = is_intel_gpu(device) ? 64 : (figures_of(device).item_registers + 1) / 2;
  std::erase_if(table, [&](const TileConfig& tile) {
    return tile.m * tile.n > most_sums * sub_group_size * tile.sub_groups_m * tile.sub_groups_n;
  });
  return table;
}

Index block_bytes(const TileConfig& tile, const Operands& /*operands*/) {
  return Index{4} * tile.stages * tile.k * (tile.m + tile.n + 2 * block_padding);
}

Speed speed(const TileConfig& tile, const Operands& /*operands*/, const DeviceInfo& device) {
  // Each k costs a work-item rows + columns loads from local memory, for rows * columns products.
  const double rows = tile.m / 4.0 / tile.sub_groups_m;
  const double columns = tile.n / 8.0 / tile.sub_groups_n;
  const double efficiency = 0.9 * rows * columns / (rows * columns + 1.5 * (rows + columns));
  // A CPU's runtime turns work-items into loops, and keeps their sums in memory. So do Intel's GPUs, which have fewer
  // registers than these tiles are sized for.
  const double spilling = device.intel_sub_groups ? 10 : 1;
  const double fit = device.is_gpu ? 1 : 0.1;
  return {figures_of(device).vector_flops_per_ns * efficiency * fit / spilling, 2000 * spilling,
          device.is_gpu ? 600 * spilling : 0,
          device.is_gpu ? std::max((rows * columns > 96 ? 8 : 16) / sub_groups(tile), 1) : 1};
}

void define(Program& program, const TileConfig& /*tile*/, const Operands& /*operands*/, const DeviceInfo& /*device*/) {
  program.define({{"BLOCK_PADDING", block_padding}});
}

}  // namespace

const BackendTraits& portable_traits() {
  static constexpr BackendTraits traits{.name = "portable",
                                        .arch_file = "arch/generic.cl",
                                        .multiplier_file = "mma/fma.cl",
                                        .mainloop_file = "mainloop/staged.cl",
                                        .vector_size = 4,
                                        .strip = 32,
                                        .strip_interleaved = false,
                                        .packs_k_major = false,
                                        .needs_probe = false,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
