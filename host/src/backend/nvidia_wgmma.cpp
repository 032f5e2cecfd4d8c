// kernels/mma/wgmma.cl behind kernels/mainloop/tma.cl

#include <algorithm>

#include "backend/nvidia.hpp"

namespace gatefold::detail {
namespace {

constexpr int warp_group = 4 * warp;

std::string_view lacks(const DeviceInfo& device) {
  return is_hopper(device) ? "" : "it needs an NVIDIA GPU of compute capability 9.0";
}

// The columns of B in one tensor copy: a strip of a cell's gates, or a square, of which a k-major B may take half.
int b_box_lines(const TileConfig& tile, const Operands& operands) {
  if (operands.gates > 0) return 32 * std::max(operands.gates, 2);
  const int neighbours = tile.n / tile.sub_groups_n / (operands.paired ? 2 : 1);
  return operands.b_k_major && neighbours % 64 != 0 ? 32 : 64;
}

Index block_bytes(const TileConfig& tile, const Operands& operands) {
  const Index lines = tile.m + round_up(tile.n, b_box_lines(tile, operands));
  return 2 * lines * tile.stages * tile.k + kibibyte;
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  if (operands.type == DataType::f32 || !operands.a_aligned || !operands.b_aligned || operands.a_type ||
      !is_b_verbatim(operands))
    return {};
  if (operands.gates > 0) {
    std::vector<TileConfig> table = tile_table(
        operands, warp_group,
        {{128, 64, 64, 2, 1, 1, 5}, {128, 32, 64, 2, 1, 1, 7}, {64, 64, 64, 1, 2, 1, 6}, {64, 32, 64, 1, 1, 1, 8}});
    for (TileConfig& tile : table) {
      while (block_bytes(tile, operands) > hopper_local_memory_bytes) --tile.stages;
    }
    return table;
  }
  std::vector<TileConfig> table = tile_table(operands, warp_group,
                                             {{256, 192, 64, 2, 1, 1, 4},
                                              {256, 160, 64, 2, 1, 1, 4},
                                              {128, 256, 64, 2, 1, 1, 4},
                                              {128, 224, 64, 2, 1, 1, 5},
                                              {128, 192, 64, 2, 1, 1, 5},
                                              {128, 128, 64, 2, 1, 1, 6},
                                              {128, 64, 64, 2, 1, 1, 9},

                                              {64, 128, 64, 1, 1, 1, 9},
                                              {64, 256, 64, 1, 2, 1, 5},
                                              {64, 128, 64, 1, 1, 1, 4},
                                              {64, 64, 64, 1, 1, 1, 12},
                                              {64, 64, 64, 1, 1, 1, 4}});
  // Each half of a pair is whole boxes, and two warps cannot gather more rows in the time of a product.
  std::erase_if(table, [&](const TileConfig& tile) {
    const int columns = tile.n / tile.sub_groups_n;
    return (operands.paired && columns / 2 % b_box_lines(tile, operands) != 0) || (operands.gathered && tile.m > 128);
  });
  return table;
}

// The sums that a consumer holds.
int sums(const TileConfig& tile, const Operands& operands) {
  return tile.m * row_sums(tile, operands) / (sub_groups(tile) * warp_group);
}

Speed speed(const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  // A sub-group reads its 64 rows from local memory again for each product, which narrow tiles cannot hide.
  const double columns = 1.0 * tile.n / tile.sub_groups_n;
  const double flops_per_ns = 0.8125 * figures_of(device).matrix_flops_per_ns * columns / (columns + 24);
  const int registers = sums(tile, operands) + 48;
  const int items = (sub_groups(tile) + 1) * warp_group;
  // All of a cell's tiles read the same few operands, which the cache serves faster.
  if (operands.gates > 0)
    return {.flops_per_ns = flops_per_ns,
            .tile_ns = 800 + 0.06 * tile.m * tile.n,
            .block_ns = 900.0 / tile.stages,
            .loading = 1.25};
  return {flops_per_ns, 600 + 0.05 * tile.m * tile.n, 900.0 / tile.stages,
          2 * registers * items <= figures_of(device).core_registers ? 2 : 1};
}

// Where a work-group has its unit to itself, the producer warps hand registers to the consumers. The tile of the
// known-answer test is such a one.
void define_registers(Program& program, const TileConfig& tile, const Operands& operands) {
  constexpr int at_start = 168;
  const bool alone = block_bytes(tile, operands) > hopper_local_memory_bytes / 2;
  // Spare ones hold C, or else an unpaired D. The fence for gathered rows would wait for either.
  const bool holds = alone && operands.gates == 0 && !operands.gathered && (operands.adds_c || !operands.paired);
  const int computing = alone ? std::clamp(sums(tile, operands) + (holds ? 104 : 80), 192, 232) : 0;
  program.register_limit = alone ? at_start : 0;
  program.define({{"CONSUMER_REGISTERS", computing},
                  {"SPARE_REGISTERS", holds ? computing - sums(tile, operands) - 40 : 0},
                  {"PRODUCER_REGISTERS", at_start - sub_groups(tile) * (computing - at_start)}});
}

void define(Program& program, const TileConfig& tile, const Operands& operands, const DeviceInfo& /*device*/) {
  program.define(
      {{"HOPPER", 1}, {"WGMMA_N", tile.n / tile.sub_groups_n}, {"B_BOX_LINES", b_box_lines(tile, operands)}});
  define_registers(program, tile, operands);
}

}  // namespace

const BackendTraits& nvidia_wgmma_traits() {
  static constexpr BackendTraits traits{.name = "nvidia-wgmma",
                                        .arch_file = "arch/nvidia.cl",
                                        .multiplier_file = "mma/wgmma.cl",
                                        .mainloop_file = "mainloop/tma.cl",
                                        .vector_size = 8,
                                        .strip = 32,
                                        .strip_interleaved = true,
                                        .packs_k_major = true,
                                        .needs_probe = true,
                                        .orders_work_groups = true,
                                        .persistent = true,
                                        .row_grain = 64,
                                        .copies_async = true,
                                        .helper = Backend::nvidia_mma,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .producer_items = warp_group,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
