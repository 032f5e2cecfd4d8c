// kernels/mma/wgmma_decoding.cl behind kernels/mainloop/tma.cl: what `nvidia-wgmma` is for a quantised B.

#include <algorithm>

#include "backend/nvidia.hpp"

namespace gatefold::detail {
namespace {

// Two work-groups with one sub-group of consumers share a unit.
int sharing(const TileConfig& tile) { return 2 / sub_groups(tile); }

int slabs(const TileConfig& tile, const Packing& packing) {
  const std::array sides{packing.high_bits, packing.fine_bytes, packing.coarse_depth};
  return tile.k / pack_depth(packing) + static_cast<int>(std::ssize(sides) - std::ranges::count(sides, 0));
}

Index block_bytes(const TileConfig& tile, const Operands& operands) {
  return Index{2} * (tile.m + slabs(tile, operands.b_packing) * tile.n / 8) * tile.stages * tile.k + kibibyte;
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  if (operands.type == DataType::f32 || !operands.a_aligned || !operands.a_k_major || operands.a_type ||
      operands.splits_panel)
    return {};
  std::vector<TileConfig> table = tile_table(
      operands, 4 * warp, {{160, 256, 64, 1, 2, 1, 8}, {96, 256, 64, 1, 2, 1, 8}, {96, 128, 64, 1, 1, 1, 8}});
  for (TileConfig& tile : table) {
    while (block_bytes(tile, operands) * sharing(tile) > hopper_local_memory_bytes) --tile.stages;
  }
  return table;
}

Speed speed(const TileConfig& tile, const Operands& /*operands*/, const DeviceInfo& device) {
  return {figures_of(device).matrix_flops_per_ns, 0, 650, sharing(tile)};
}

void define(Program& program, const TileConfig& tile, const Operands& operands, const DeviceInfo& /*device*/) {
  const bool alone = sharing(tile) == 1;
  program.register_limit = alone ? 168 : 128;
  program.define({{"HOPPER", 1},
                  {"B_SLABS", slabs(tile, operands.b_packing)},
                  {"B_BOX_LINES", tile.n / 16},
                  {"CONSUMER_REGISTERS", tile.m > 96 ? 232 : 200},
                  {"PRODUCER_REGISTERS", tile.m > 96 ? 40 : 56}});
  // Without pairs, all four of a work-item's columns are neighbours.
  for (Macro& macro : program.macros) {
    if (!operands.paired && (macro.name == "VECTOR_SIZE" || macro.name == "STRIP")) macro.value *= 2;
  }
}

BackendTraits decoding_traits() {
  BackendTraits traits = nvidia_wgmma_traits();
  traits.multiplier_file = "mma/wgmma_decoding.cl";
  traits.vector_size = 2;
  traits.strip = 64;
  traits.row_grain = 32;
  traits.tiles = tiles;
  traits.block_bytes = block_bytes;
  traits.speed = speed;
  traits.define = define;
  return traits;
}

}  // namespace

const BackendTraits& traits_of(Backend backend, const Operands& operands) {
  static const BackendTraits decoding = decoding_traits();
  return backend == Backend::nvidia_wgmma && is_quantised(operands) ? decoding : traits_of(backend);
}

}  // namespace gatefold::detail
