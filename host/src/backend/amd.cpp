// kernels/mma/wmma.cl behind kernels/mainloop/staged.cl

#include "backend/backends.hpp"

namespace gatefold::detail {
namespace {

constexpr int wave = 32;
constexpr int mma_lines = 16;
constexpr int vector_size = 8;

std::string_view lacks(const DeviceInfo& device) {
  return wmma_generation(device) != 0 ? "" : "it needs an RDNA 3 or RDNA 4 GPU, with AMD's own driver";
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  // The depths are those of 16-bit types. A work-item has at most 64 sums, which leaves room for the next block.
  std::vector<TileConfig> table = operands.gates > 0 ? tile_table(operands, wave,
                                                                  {{128, 32, 32, 4, 2, 1, 2},
                                                                   {64, 32, 32, 2, 2, 1, 2},
                                                                   {32, 16, 64, 2, 1, 2, 2},
                                                                   {16, 16, 128, 1, 1, 8, 1}})
                                                     : tile_table(operands, wave,
                                                                  {{128, 128, 32, 2, 4, 1, 2},
                                                                   {64, 128, 32, 2, 4, 1, 2},
                                                                   {64, 64, 32, 2, 2, 1, 2},
                                                                   {32, 64, 64, 1, 2, 2, 2},
                                                                   {16, 64, 128, 1, 2, 4, 1},
                                                                   {16, 32, 128, 1, 1, 4, 2}});
  for (TileConfig& tile : table) tile.k = tile.k * 2 / size_of(operands.type);
  return table;
}

Index block_bytes(const TileConfig& tile, const Operands& operands) {
  const Index line_chunks = tile.k * size_of(operands.type) / 16;
  const auto pitch = [&](int lines) { return round_up(lines + lines / 8, 8) + ceil_div(8, line_chunks); };
  return 16 * line_chunks * tile.stages * (pitch(tile.m) + pitch(tile.n));
}

// These figures follow from the architecture's documented rates. None was measured.
Speed speed(const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  // A step loads each of a work-item's rows and columns once. With matrix units, those are whole fragments.
  const bool f32 = operands.type == DataType::f32;
  const double rows = 1.0 * tile.m / tile.sub_groups_m / mma_lines;
  const double columns = 1.0 * tile.n / tile.sub_groups_n / mma_lines * (f32 ? vector_size : 1);
  const double efficiency = 0.9 * rows * columns / (rows * columns + (f32 ? 1.5 : 0.3) * (rows + columns));
  const int registers = 96 + tile.m * row_sums(tile, operands) / (tile.sub_groups_m * tile.sub_groups_n * wave);
  return {(f32 ? figures.vector_flops_per_ns : figures.matrix_flops_per_ns) * efficiency, 2000, 600,
          std::max(figures.core_registers / (registers * wave * sub_groups(tile)), 1)};
}

void define(Program& program, const TileConfig& /*tile*/, const Operands& /*operands*/, const DeviceInfo& device) {
  program.define({{"RDNA", wmma_generation(device)}});
}

}  // namespace

const BackendTraits& amd_wmma_traits() {
  static constexpr BackendTraits traits{.name = "amd-wmma",
                                        .arch_file = "arch/amd.cl",
                                        .multiplier_file = "mma/wmma.cl",
                                        .mainloop_file = "mainloop/staged.cl",
                                        .vector_size = vector_size,
                                        .strip = mma_lines,
                                        .strip_interleaved = false,
                                        .packs_k_major = true,
                                        .needs_probe = true,
                                        .orders_work_groups = true,
                                        .projects_input = true,
                                        .shuffled_lanes = wave,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
