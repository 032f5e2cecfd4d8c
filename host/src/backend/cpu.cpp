// kernels/mma/cpu.cl behind kernels/mainloop/packed.cl

#include <cmath>

#include "backend/backends.hpp"

namespace gatefold::detail {
namespace {

constexpr int vector_size = 16;

std::string_view lacks(const DeviceInfo& device) {
  if (device.is_gpu) return "the device is not a CPU";
  return has_lanes(device) ? "its driver compiles as for a GPU" : "";
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& device) {
  const auto shape = [](int rows, int vectors, int depth) {
    return TileConfig{rows, vectors * vector_size, depth, 1, 1, 1, 1};
  };
  // Some runtimes allow only 32 KB of local memory.
  const int depth = device.local_memory_bytes >= 128 * kibibyte ? 256 : 96;
  if (operands.gates == 0) return {shape(384, 4, depth), shape(96, 4, depth), shape(12, 4, depth)};
  // A tile is whole strips of every gate, and whole register tiles of AVX-512: 6 rows by 4 vectors, or 8 by fewer.
  if (4 % operands.gates == 0) return {shape(96, 4, 96), shape(24, 4, 96), shape(6, 4, 96), shape(1, 4, 96)};
  const int vectors = operands.gates;
  return {shape(128, vectors, 128), shape(32, vectors, 128), shape(8, vectors, 128), shape(1, vectors, 128)};
}

struct RegisterTile {
  int rows, vectors;
};

// AVX-512 has 32 registers of a vector each; AVX2 and NEON hold 8 vectors.
RegisterTile register_tile(const TileConfig& tile, const DeviceInfo& device) {
  const int vectors = tile.n / vector_size;
  if (tile.m == 1) return {1, vectors};
  if (device.float_vector_width >= vector_size) return {24 / vectors, vectors};
  return {6, 1};
}

Index block_bytes(const TileConfig& tile, const Operands& /*operands*/) {
  constexpr int most_register_rows = 8;
  return Index{4} * tile.k * (tile.n + most_register_rows);
}

Speed speed(const TileConfig& /*tile*/, const Operands& /*operands*/, const DeviceInfo& device) {
  return {figures_of(device).vector_flops_per_ns, 0, 0};
}

// Unlike a GPU's, this tile spends nothing on rows that do not exist, and cannot pack while it multiplies.
double product_ns(const TileConfig& tile, const Operands& operands, const DeviceInfo& device, TileWork work) {
  // Each cost is given as the rows, or the depth, that could be multiplied in that time.
  const double streaming_rows = 0.8 * size_of(operands.type);
  const double packing_rows = operands.b_in_panels ? 0 : is_quantised(operands) ? 16 : 8;
  const double finishing_depth = operands.gates > 0 ? 32 : 8;
  constexpr double clearing_depth = 2;
  const double column_products = work.depth * (std::hypot(work.rows, streaming_rows) + packing_rows) +
                                 finishing_depth * work.rows + clearing_depth * tile.m;
  return std::ceil(work.tiles / figures_of(device).cores) * 2 * tile.n * column_products /
         figures_of(device).vector_flops_per_ns;
}

void define(Program& program, const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  const RegisterTile registers = register_tile(tile, device);
  program.define({{"REGISTER_ROWS", registers.rows},
                  {"REGISTER_VECTORS", registers.vectors},
                  {"B_IN_PANELS", operands.b_in_panels}});
}

}  // namespace

const BackendTraits& cpu_traits() {
  static constexpr BackendTraits traits{.name = "cpu",
                                        .arch_file = "arch/cpu.cl",
                                        .multiplier_file = "mma/cpu.cl",
                                        .mainloop_file = "mainloop/packed.cl",
                                        .vector_size = vector_size,
                                        .strip = vector_size,
                                        .strip_interleaved = false,
                                        .packs_k_major = false,
                                        .needs_probe = false,
                                        .sums_by_block = true,
                                        .packs_panels = true,
                                        .projects_input = true,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .product_ns = product_ns,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
