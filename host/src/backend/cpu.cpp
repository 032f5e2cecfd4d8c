// kernels/backend/cpu.cl

#include <cmath>

#include "backend/backends.hpp"

namespace gatefold::detail {
namespace {

constexpr int run = 16;

std::string_view lacks(const DeviceInfo& device) { return device.is_gpu ? "the device is not a CPU" : ""; }

std::vector<Config> tiles(const Operands& operands, const DeviceInfo& device) {
  const auto shape = [](int rows, int columns, int depth) { return TileShape{rows, columns, depth, 1, 1, 1, 1}; };
  if (operands.gated) {
    return to_configs(Backend::cpu, 1, {shape(128, 48, 128), shape(32, 48, 128), shape(8, 48, 128), shape(1, 48, 128)});
  }
  // Some runtimes allow only 32 KB of local memory.
  const int depth = device.local_memory_bytes >= 128 * kibibyte ? 256 : 96;
  return to_configs(Backend::cpu, 1, {shape(384, 64, depth), shape(96, 64, depth), shape(12, 64, depth)});
}

struct RegisterTile {
  int rows, runs;
};

// AVX-512 has 32 registers of a run each; AVX2 and NEON hold 8 runs.
RegisterTile register_tile(const Config& config, const DeviceInfo& device) {
  const int runs = config.tile_n / run;
  if (config.tile_m == 1) return {1, runs};
  if (device.float_vector_width >= run) return {24 / runs, runs};
  return {config.tile_m % 6 == 0 ? 6 : 4, 1};
}

Index block_bytes(const Config& config, const Operands& /*operands*/) {
  constexpr int most_register_rows = 8;
  return Index{4} * config.tile_k * (config.tile_n + most_register_rows);
}

Speed speed(const Config& /*config*/, const Operands& /*operands*/, const DeviceInfo& device) {
  return {vector_flops_per_ns(device), 0, 0};
}

// Unlike a GPU's, this tile spends nothing on rows that do not exist, and cannot pack while it multiplies.
double product_ns(const Config& config, const Operands& operands, const DeviceInfo& device, TileWork work) {
  // Each cost is given as the rows, or the depth, that could be multiplied in that time.
  const double streaming_rows = 0.8 * size_of(operands.type);
  const double packing_rows = operands.b_in_panels ? 0 : 8;
  const double finishing_depth = operands.gated ? 32 : 8;
  constexpr double clearing_depth = 2;
  const double column_products = work.depth * (std::hypot(work.rows, streaming_rows) + packing_rows) +
                                 finishing_depth * work.rows + clearing_depth * config.tile_m;
  return std::ceil(work.tiles / cores(device)) * 2 * config.tile_n * column_products / vector_flops_per_ns(device);
}

void define(Program& program, const Config& config, const Operands& operands, const DeviceInfo& device) {
  const RegisterTile registers = register_tile(config, device);
  program.define(
      {{"REGISTER_ROWS", registers.rows}, {"REGISTER_VECTORS", registers.runs}, {"B_IN_PANELS", operands.b_in_panels}});
}

}  // namespace

const BackendTraits& cpu_traits() {
  static constexpr BackendTraits traits{.name = "cpu",
                                        .arch_file = "arch/cpu.cl",
                                        .file = "backend/cpu.cl",
                                        .run = run,
                                        .strip = run,
                                        .strip_interleaved = false,
                                        .packs_k_major = false,
                                        .needs_probe = false,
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
