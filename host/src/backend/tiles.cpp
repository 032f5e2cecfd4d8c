#include "backend/tiles.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace gatefold::detail {

int work_group_size(const Config& config) {
  return config.sub_group_size * sub_groups(config) + traits_of(config.backend).loading_items;
}

Index local_bytes(const Config& config, const Operands& operands) {
  // The partial sums of K slices reuse the blocks' memory. A GRU has four sums for three columns.
  const Index columns = operands.gated ? config.tile_n / 3 * 4 : config.tile_n;
  const Index partials = config.k_slices > 1 ? Index{4} * config.k_slices * config.tile_m * columns : 0;
  return std::max(traits_of(config.backend).block_bytes(config, operands), partials);
}

int occupancy(const Config& config, const Operands& operands, const DeviceInfo& device) {
  const Index by_memory = device.local_memory_bytes / (local_bytes(config, operands) + kibibyte);
  const Index by_registers = traits_of(config.backend).speed(config, operands, device).work_groups;
  return static_cast<int>(std::clamp<Index>(by_memory, 1, by_registers));
}

std::vector<Config> fitting_tiles(Backend backend, const Operands& operands, const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(backend);
  if (!traits.lacks(device).empty() || (operands.b_in_panels && !traits.packs_panels)) return {};
  std::vector<Config> configs = traits.tiles(operands, device);
  std::erase_if(configs, [&](const Config& config) {
    return work_group_size(config) > device.max_work_group_size ||
           local_bytes(config, operands) > device.local_memory_bytes ||
           (operands.paired && config.tile_n / config.sub_groups_n % (2 * traits.strip) != 0);
  });
  return configs;
}

double product_ns(const Config& config, const Operands& operands, const DeviceInfo& device, TileWork work) {
  if (const auto own = traits_of(config.backend).product_ns) return own(config, operands, device, work);
  const Speed speed = traits_of(config.backend).speed(config, operands, device);
  const double unit_tiles = std::ceil(work.tiles / cores(device));
  const double together = std::min<double>(occupancy(config, operands, device), unit_tiles);
  const double blocks = std::ceil(work.depth / config.tile_k);

  // A unit alone draws nearly twice the cache bandwidth that it gets when all do.
  const double busy = std::min(work.tiles / cores(device), 1.0);
  const double bytes_per_ns = vector_flops_per_ns(device) * (device.is_gpu ? std::min(0.15, 0.1 / busy) : 0.25);
  const double rows = config.tile_m * work.fill;
  const double multiplying = 2.0 * rows * config.tile_n * config.tile_k / speed.flops_per_ns;
  const double loading = (rows + config.tile_n) * config.tile_k * size_of(operands.type) / bytes_per_ns;

  // Work-groups that share a unit hide each other's latencies, but not each other's work.
  const double throughput = unit_tiles * blocks * (std::max(multiplying, loading) + speed.barrier_ns);
  // One that is alone leaves its unit idle at each barrier.
  const double idling = speed.barrier_ns > 0 && together < 2 ? 1.4 : 1;
  const double rounds = std::ceil(unit_tiles / std::max(together, 1.0));
  return std::max(throughput * idling, rounds * blocks * speed.block_ns) + rounds * speed.tile_ns;
}

void define_division(Program& program, const Config& config, DataType type) {
  program.define({{"OPERAND_TYPE", type},
                  {"TILE_M", config.tile_m},
                  {"TILE_N", config.tile_n},
                  {"SUB_GROUP_SIZE", config.sub_group_size},
                  {"SUB_GROUPS_M", config.sub_groups_m},
                  {"SUB_GROUPS_N", config.sub_groups_n},
                  {"K_SLICES", config.k_slices},
                  {"STAGES", config.stages}});
}

Program tile_program(std::string_view file, const Config& config, const Operands& operands, const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(config.backend);
  Program program{file, {{"ARCH", traits.arch_file}, {"TILE_PRODUCT", traits.file}}};
  define_division(program, config, operands.type);
  program.define({{"TILE_K", config.tile_k},
                  {"STRIP", traits.strip},
                  {"A_K_MAJOR", operands.a_k_major},
                  {"B_K_MAJOR", operands.b_k_major},
                  {"A_ALIGNED", operands.a_aligned},
                  {"B_ALIGNED", operands.b_aligned},
                  {"A_GATHERED", operands.gathered},
                  {"B_PAIRED", operands.paired}});
  traits.define(program, config, operands, device);
  return program;
}

std::vector<Config> ranked(std::vector<Candidate> candidates) {
  std::stable_sort(candidates.begin(), candidates.end(), [](const auto& a, const auto& b) { return a.ns < b.ns; });
  std::vector<Config> configs;
  configs.reserve(candidates.size());
  for (const Candidate& candidate : candidates) configs.push_back(candidate.config);
  return configs;
}

Index size_class(Index size) { return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(size))); }

}  // namespace gatefold::detail
