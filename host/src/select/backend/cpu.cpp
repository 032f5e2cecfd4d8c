// kernels/backend/cpu.cl

#include <algorithm>

#include "select/backends.hpp"

namespace gatefold::detail {
namespace {

constexpr int run = 16;

std::string_view lacks(const DeviceInfo& device) { return device.is_gpu ? "the device is not a CPU" : ""; }

std::vector<Config> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  if (operands.gated) {
    return to_configs(Backend::cpu, 1,
                      {{128, 48, 128, 1, 1, 1, 1}, {32, 48, 128, 1, 1, 1, 1}, {8, 48, 64, 1, 1, 1, 1}, {1, 48, 64, 1, 1, 1, 1}});
  }
  return to_configs(Backend::cpu, 1, {{192, 64, 96, 1, 1, 1, 1}, {48, 64, 96, 1, 1, 1, 1}, {6, 64, 64, 1, 1, 1, 1}});
}

// AVX-512 has 32 registers of a run each; AVX2 and NEON hold 8 runs.
int register_runs(const DeviceInfo& device) { return device.float_vector_width >= run ? 24 : 6; }

Index block_bytes(const Config& config, const Operands& /*operands*/) {
  constexpr int most_register_rows = 8;
  return Index{4} * config.tile_k * (config.tile_n + most_register_rows);
}

Speed speed(const Config& config, const Operands& /*operands*/, const DeviceInfo& device) {
  // Packing a block of B takes as long as multiplying it by this many rows.
  constexpr double packing_rows = 8;
  return {vector_flops_per_ns(device) * config.tile_m / (config.tile_m + packing_rows), 0.2 * config.tile_m * config.tile_n, 0};
}

void define(Program& program, const Config& /*config*/, const Operands& /*operands*/, const DeviceInfo& device) {
  program.define({{"REGISTER_RUNS", register_runs(device)}});
}

}  // namespace

const BackendTraits& cpu_traits() {
  static constexpr BackendTraits traits{.name = "cpu",
                                        .file = "backend/cpu.cl",
                                        .run = run,
                                        .strip = run,
                                        .strip_interleaved = false,
                                        .packs_k_major = false,
                                        .is_vendors = false,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
