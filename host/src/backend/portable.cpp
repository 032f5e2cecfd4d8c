// kernels/mma/fma.cl behind kernels/mainloop/staged.cl

#include <algorithm>

#include "backend/tiles.hpp"

namespace gatefold::detail {
namespace {

constexpr int block_padding = 4;

std::string_view lacks(const DeviceInfo& /*device*/) { return {}; }

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& device) {
  constexpr int sub_group_size = 32;
  std::vector<TileConfig> table = operands.gates > 0 ? tile_table(operands, sub_group_size,
                                                                  {{128, 64, 8, 4, 2, 1, 2},
                                                                   {96, 32, 16, 4, 1, 1, 2},
                                                                   {64, 64, 8, 4, 2, 1, 2},
                                                                   {64, 32, 16, 4, 1, 1, 2},
                                                                   {48, 32, 16, 2, 1, 2, 2},
                                                                   {32, 32, 32, 2, 1, 2, 2},
                                                                   {32, 32, 16, 2, 1, 1, 1},
                                                                   {16, 32, 32, 2, 1, 2, 1},
                                                                   {4, 32, 32, 1, 1, 4, 1},
                                                                   {8, 32, 16, 1, 1, 1, 1}})
                                                     : tile_table(operands, sub_group_size,
                                                                  {{128, 256, 8, 4, 2, 1, 2},
                                                                   {128, 128, 8, 4, 2, 1, 2},
                                                                   {64, 128, 16, 2, 2, 1, 2},
                                                                   {64, 64, 16, 4, 1, 1, 1},
                                                                   {32, 64, 32, 2, 1, 2, 1},
                                                                   {16, 64, 32, 1, 1, 4, 1},
                                                                   {16, 32, 64, 1, 1, 8, 1},
                                                                   {16, 64, 16, 1, 1, 1, 1}});
  // A block that is a part of a pack fetches the whole of it, so a quantised B wants deeper ones.
  if (is_quantised(operands)) {
    std::erase_if(table, [](const TileConfig& tile) { return tile.k < 16 || tile.n > 64; });
    table.push_back({64, 128, 32, 2, 2, 1, 1, sub_group_size});
  }
  // Sums may take half of a work-item's registers. Intel's compiler gives these kernels only the small register file.
  const int most_sums = is_intel_gpu(device) ? 64 : (figures_of(device).item_registers + 1) / 2;
  // NVIDIA's older drivers keep a word of the 48 KB for themselves.
  const bool keeps_word = device.nvidia_sm > 0 && !is_hopper(device);
  std::erase_if(table, [&](const TileConfig& tile) {
    if (keeps_word && local_bytes(tile, operands) >= nvidia_local_memory_bytes) return true;
    return tile.m * row_sums(tile, operands) > most_sums * sub_group_size * tile.sub_groups_m * tile.sub_groups_n;
  });
  return table;
}

Index block_bytes(const TileConfig& tile, const Operands& /*operands*/) {
  return Index{4} * tile.stages * tile.k * (tile.m + tile.n + 2 * block_padding);
}

Speed speed(const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  // Each k costs a work-item rows + columns loads from local memory, for rows * columns products.
  const double rows = tile.m / 4.0 / tile.sub_groups_m;
  const double columns = tile.n / 8.0 / tile.sub_groups_n;
  const auto flops_per_ns = [&](double load_cost) {
    return 0.9 * figures_of(device).vector_flops_per_ns * rows * columns /
           (rows * columns + load_cost * (rows + columns));
  };
  // A CPU's runtime turns work-items into loops, and keeps their sums in memory. So do Intel's GPUs, which have fewer
  // registers than these tiles are sized for.
  const double spilling = device.intel_sub_groups ? 10 : 1;
  if (!device.is_gpu) return {flops_per_ns(1.5) * 0.1 / spilling, 2000 * spilling, 0};
  if (operands.gates == 0) {
    return {flops_per_ns(1.5) / spilling, 2000 * spilling, 600 * spilling,
            std::max((rows * columns > 96 ? 8 : 16) / sub_groups(tile), 1)};
  }
  // A cell's tile has fewer neighbours on its core to hide its waits, and a longer end.
  const double sums = rows * row_sums(tile, operands) / 8 / tile.sub_groups_n;
  return {flops_per_ns(2.1) * (tile.stages > 1 ? 1 : 0.74) / spilling, (3200 + 19 * sums / tile.k_slices) * spilling,
          (790 + 0.23 * rows * columns * tile.k / tile.k_slices) * spilling,
          std::max((sums > 64 || tile.k > 16 ? 8 : 12) / sub_groups(tile), 1)};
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
                                        .projects_input = true,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
