// kernels/mma/mma_sync.cl behind kernels/mainloop/cp_async.cl

#include <algorithm>
#include <span>

#include "backend/few_rows.hpp"
#include "backend/nvidia.hpp"
#include "backend/tiles.hpp"

namespace gatefold::detail {
namespace {

std::string_view lacks(const DeviceInfo& device) {
  return device.nvidia_sm >= 80 ? "" : "it needs an NVIDIA GPU of compute capability 8.0 or later";
}

// Tiles that make the most of 48 KB: their blocks are swizzled, and a step waits in registers. None is in the other
// tables. The depths are in bytes.
constexpr std::array<TileConfig, 8> compact_tiles{{{128, 128, 64, 2, 2, 1, 2},
                                                   {96, 128, 64, 2, 2, 1, 3},
                                                   {64, 128, 64, 1, 4, 1, 3},
                                                   {64, 64, 128, 2, 2, 1, 2},
                                                   {32, 128, 128, 1, 4, 1, 2},
                                                   {32, 64, 128, 1, 2, 2, 3},
                                                   {16, 64, 128, 1, 2, 2, 4},
                                                   {16, 64, 256, 1, 1, 4, 2}}};
constexpr std::array<TileConfig, 6> compact_cell_tiles{{{128, 32, 64, 4, 1, 1, 3},
                                                        {128, 32, 64, 4, 1, 1, 2},
                                                        {64, 64, 64, 2, 2, 1, 2},
                                                        {64, 32, 128, 4, 1, 1, 2},
                                                        {32, 32, 128, 2, 1, 2, 2},
                                                        {16, 32, 128, 1, 1, 2, 2}}};

std::span<const TileConfig> compact_rows(const Operands& operands) {
  return operands.gates > 0 ? std::span<const TileConfig>(compact_cell_tiles) : compact_tiles;
}

bool is_compact(const TileConfig& tile, const Operands& operands) {
  return std::ranges::any_of(compact_rows(operands), [&](const TileConfig& row) {
    return row.m == tile.m && table_columns(operands, row.n) == tile.n && row.k == tile.k * size_of(operands.type) &&
           row.sub_groups_m == tile.sub_groups_m && row.k_slices == tile.k_slices && row.stages == tile.stages;
  });
}

int item_sums(const TileConfig& tile, const Operands& operands) {
  return tile.m * row_sums(tile, operands) / (tile.sub_groups_m * tile.sub_groups_n * warp);
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& device) {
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
  const std::span<const TileConfig> rows = compact_rows(operands);
  for (TileConfig tile : tile_table(operands, warp, {rows.begin(), rows.end()})) {
    // With more local memory, only the lowest of a GEMM's gain, by having more work-groups in a unit.
    if (device.local_memory_bytes > nvidia_local_memory_bytes && (operands.gates > 0 || tile.m > 16)) continue;
    tile.k /= size_of(operands.type);
    // Splitting f32 values takes registers too.
    if (operands.type != DataType::f32 || item_sums(tile, operands) <= 96) table.push_back(tile);
  }
  return table;
}

struct Block {
  Index rows, pitch;
};

// Rows across lines are swizzled only if they are whole rows of banks, and are read by ldmatrix.
std::array<Block, 2> blocks_of(const TileConfig& tile, const Operands& operands) {
  const Index size = size_of(operands.type);
  const bool compact = is_compact(tile, operands);
  const auto block = [&](Index lines, bool k_major) {
    if (k_major) return Block{lines, tile.k * size + (compact ? 0 : 16)};
    return Block{tile.k, (lines + (compact && size == 2 && lines % 64 == 0 ? 0 : 8)) * size};
  };
  return {block(tile.m, operands.a_k_major || operands.gathered), block(tile.n, operands.b_k_major)};
}

Index block_bytes(const TileConfig& tile, const Operands& operands) {
  const auto [a, b] = blocks_of(tile, operands);
  // A program that declares all 48 KB does not build. No padded tile comes that close.
  const Index kept_by_driver = is_compact(tile, operands) ? 128 : 0;
  return tile.stages * (a.rows * a.pitch + b.rows * b.pitch) + kept_by_driver;
}

Speed speed(const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  const bool f32 = operands.type == DataType::f32;
  // A warp loads, and in f32 splits, rows + columns lines for rows * columns products.
  const double rows = 1.0 * tile.m / tile.sub_groups_m;
  const double columns = 1.0 * tile.n / tile.sub_groups_n;
  // Feeding the tensor cores from registers holds the fastest of them back, and all if the copies wait.
  const Figures figures = figures_of(device);
  const bool copies_async = f32 || (operands.a_aligned && operands.b_aligned);
  const double peak =
      std::min(figures.matrix_flops_per_ns, 8 * figures.vector_flops_per_ns * (copies_async ? 1 : 0.35));
  const double feeding = 12 * std::min(figures.matrix_flops_per_ns / (8 * figures.vector_flops_per_ns), 1.0);
  const double efficiency = rows * columns / (rows * columns + feeding * (rows + columns));
  // Larger f32 tiles leave no registers to sum a block in place.
  const double f32_share = rows * columns <= 64 * warp ? 0.2 : 0.14;
  const bool compact = is_compact(tile, operands);
  const double registers = std::min<double>(
      item_sums(tile, operands) + (f32 ? 90 : 60) + (compact ? (rows + columns) / 4 : 0), figures.item_registers);
  const double blocks_in_flight = tile.stages - 1 + (compact && tile.stages == 2 ? 0.5 : 0);
  const double share = f32 ? f32_share * (sub_groups(tile) > 4 ? 0.85 : 1) : (compact ? 0.7 : 0.6);
  // A cell's operands are in the cache, but in f32 its kept sums take the registers that the split wants.
  const double cell_share = f32 ? 0.58 : 1.3;
  return {peak * efficiency * share * (operands.gates > 0 ? cell_share : 1), 2500,
          copies_async ? 1400 / blocks_in_flight : 1400,
          std::max(static_cast<int>(figures.core_registers / (registers * warp * sub_groups(tile))), 1), 60};
}

void define(Program& program, const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  define_nvidia(program, local_bytes(tile, operands), device);
  const auto [a, b] = blocks_of(tile, operands);
  program.define({{"A_PITCH", a.pitch}, {"B_PITCH", b.pitch}, {"LOOKAHEAD", is_compact(tile, operands)}});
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
                                        .splits_f32 = true,
                                        .projects_input = true,
                                        .unlocks_local_memory = true,
                                        .few_rows = &few_rows_mma_sync,
                                        .stream_multiplier_file = "mma/stream_mma_sync.cl",
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define,
                                        .define_architecture = define_nvidia};
  return traits;
}

}  // namespace gatefold::detail
