// kernels/backend/nvidia_wgmma.cl

#include "select/backends.hpp"

namespace gatefold::detail {
namespace {

constexpr int warp = 32;
constexpr int warp_group = 4 * warp;

std::string_view lacks(const DeviceInfo& device) {
  return is_hopper(device) ? "" : "it needs an NVIDIA GPU of compute capability 9.0";
}

std::vector<Config> tiles(const Operands& operands, const DeviceInfo& /*device*/) {
  if (operands.type == DataType::f32 || !operands.a_aligned || !operands.b_aligned) return {};
  if (operands.gated) {
    return to_configs(
        Backend::nvidia_wgmma, warp_group,
        {{128, 192, 64, 2, 1, 1, 5}, {128, 96, 64, 2, 1, 1, 7}, {64, 192, 64, 1, 2, 1, 6}, {64, 96, 64, 1, 1, 1, 8}});
  }
  std::vector<Config> configs = to_configs(Backend::nvidia_wgmma, warp_group,
                                           {{128, 256, 64, 2, 1, 1, 4},
                                            {128, 192, 64, 2, 1, 1, 5},
                                            {128, 128, 64, 2, 1, 1, 6},
                                            {128, 128, 64, 2, 1, 1, 3},

                                            {64, 256, 64, 1, 2, 1, 5},
                                            {64, 128, 64, 1, 1, 1, 4},
                                            {64, 64, 64, 1, 1, 1, 4}});
  // Each half of a pair is loaded in whole boxes of 64 columns.
  if (operands.paired) std::erase_if(configs, [](const Config& c) { return c.tile_n / c.sub_groups_n % 128 != 0; });
  return configs;
}

// A tensor map describes one regular tensor.
bool maps_a(const Operands& operands) { return !operands.listed && !operands.gathered; }
bool maps_b(const Operands& operands) { return !operands.listed; }

// The GRU has spare warps, to write maps and to report finished tiles.
int loading_items(const Operands& operands) { return maps_a(operands) && !operands.gated ? warp : warp_group; }

Index block_bytes(const Config& config, const Operands& /*operands*/) {
  return Index{2} * config.stages * config.tile_k * (config.tile_m + config.tile_n) + kibibyte;
}

Speed speed(const Config& config, const Operands& operands, const DeviceInfo& device) {
  // A sub-group reads its 64 rows from local memory again for each product, which narrow tiles cannot hide.
  const double columns = 1.0 * config.tile_n / config.sub_groups_n;
  const double efficiency = columns / (columns + 24) * (maps_b(operands) ? 1 : 0.85);
  const int registers = config.tile_n / config.sub_groups_n / 2 + 48;
  const int items = sub_groups(config) * warp_group + loading_items(operands);
  return {13 * vector_flops_per_ns(device) * efficiency, 600 + 0.05 * config.tile_m * config.tile_n,
          900.0 / config.stages, !operands.gated && 2 * registers * items <= 65536 ? 2 : 1};
}

void define(Program& program, const Config& config, const Operands& operands, const DeviceInfo& /*device*/) {
  program.define({{"HOPPER", 1},
                  {"WGMMA_N", config.tile_n / config.sub_groups_n},
                  {"LOADING_ITEMS", loading_items(operands)},
                  {"A_MAPPED", maps_a(operands)},
                  {"B_MAPPED", maps_b(operands)}});
}

}  // namespace

const BackendTraits& nvidia_wgmma_traits() {
  static constexpr BackendTraits traits{.name = "nvidia-wgmma",
                                        .file = "backend/nvidia_wgmma.cl",
                                        .run = 8,
                                        .strip = 32,
                                        .strip_interleaved = true,
                                        .packs_k_major = true,
                                        .is_vendors = true,
                                        .takes_many_tiles = true,
                                        .helper = Backend::nvidia_mma,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .loading_items = loading_items,
                                        .define = define};
  return traits;
}

}  // namespace gatefold::detail
