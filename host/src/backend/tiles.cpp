#include "backend/tiles.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace gatefold::detail {

int work_group_size(const TileConfig& tile) {
  return tile.sub_group_size * sub_groups(tile) + traits_of(tile.backend).producer_items;
}

Index local_bytes(const TileConfig& tile, const Operands& operands) {
  // The partial sums of K slices reuse the blocks' memory.
  const Index partials = tile.k_slices > 1 ? Index{4} * tile.k_slices * tile.m * row_sums(tile, operands) : 0;
  return std::max(traits_of(tile.backend, operands).block_bytes(tile, operands), partials);
}

int occupancy(const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  const Index by_memory = figures_of(device).core_local_bytes / (local_bytes(tile, operands) + kibibyte);
  const Index by_registers = traits_of(tile.backend, operands).speed(tile, operands, device).work_groups;
  return static_cast<int>(std::clamp<Index>(by_memory, 1, by_registers));
}

std::vector<TileConfig> fitting_tiles(Backend backend, const Operands& operands, const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(backend, operands);
  if (!traits.lacks(device).empty() || (operands.b_in_panels && !traits.packs_panels)) return {};
  std::vector<TileConfig> table = traits.tiles(operands, device);
  for (TileConfig& tile : table) tile.backend = backend;
  std::erase_if(table, [&](const TileConfig& tile) {
    return work_group_size(tile) > device.max_work_group_size ||
           local_bytes(tile, operands) > device.local_memory_bytes ||
           (operands.paired && tile.n / tile.sub_groups_n % (2 * traits.strip) != 0);
  });
  return table;
}

// What a core spends on decoding a block of B.
static double decoding_ns(const TileConfig& tile, const Operands& operands, const DeviceInfo& device) {
  if (!is_quantised(operands)) return 0;
  return (operands.b_packing.operations + std::pow(32.0 / pack_depth(operands.b_packing), 2)) * tile.n * tile.k /
         (0.4 * figures_of(device).vector_flops_per_ns);
}

double product_ns(const TileConfig& tile, const Operands& operands, const DeviceInfo& device, TileWork work) {
  if (const auto own = traits_of(tile.backend, operands).product_ns) return own(tile, operands, device, work);
  const Speed speed = traits_of(tile.backend, operands).speed(tile, operands, device);
  const Figures figures = figures_of(device);
  const double unit_tiles = std::ceil(work.tiles / figures.cores);
  const double together = std::min<double>(occupancy(tile, operands, device), unit_tiles);
  const double blocks = std::ceil(work.depth / tile.k);

  // A unit alone draws half as much again from the cache as it gets when all do.
  const double busy = std::min(work.tiles / figures.cores, 1.0);
  const double bytes_per_ns = speed.loading * figures.cache_bytes_per_ns * std::min(1.5, 1 / busy);
  const double rows = tile.m * work.fill;
  const double multiplying =
      2.0 * rows * tile.n * tile.k / speed.flops_per_ns + 1.8 * decoding_ns(tile, operands, device);
  const double loading = (rows * size_of(operands.type) + tile.n * weight_bytes(operands)) * tile.k / bytes_per_ns;

  // Work-groups that share a unit hide each other's latencies, but not each other's work.
  const double throughput = unit_tiles * blocks * (std::max(multiplying, loading) + speed.barrier_ns);
  // One that is alone leaves its unit idle at each barrier.
  const double idling = speed.barrier_ns > 0 && together < 2 ? 1.4 : 1;
  const double rounds = std::ceil(unit_tiles / std::max(together, 1.0));
  return std::max(throughput * idling, rounds * blocks * speed.block_ns) + rounds * speed.tile_ns;
}

void define_division(Program& program, const TileConfig& tile, DataType type) {
  program.barrier_free = tile.sub_group_size * sub_groups(tile) == 1;
  program.define({{"OPERAND_TYPE", type},
                  {"TILE_M", tile.m},
                  {"TILE_N", tile.n},
                  {"SUB_GROUP_SIZE", tile.sub_group_size},
                  {"SUB_GROUPS_M", tile.sub_groups_m},
                  {"SUB_GROUPS_N", tile.sub_groups_n},
                  {"K_SLICES", tile.k_slices},
                  {"STAGES", tile.stages}});
}

Program tile_program(std::string_view file, const TileConfig& tile, const Operands& operands,
                     const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(tile.backend, operands);
  Program program{
      file, {{"ARCH", traits.arch_file}, {"MULTIPLIER", traits.multiplier_file}, {"MAINLOOP", traits.mainloop_file}}};
  define_division(program, tile, operands.type);
  program.define({{"TILE_K", tile.k},
                  {"VECTOR_SIZE", traits.vector_size},
                  {"STRIP", traits.strip},
                  {"ROW_GRAIN", traits.row_grain},
                  {"MAP_BYTES", traits.persistent ? tensor_map_bytes : 0}});
  define_operands(program, operands);
  traits.define(program, tile, operands, device);
  return program;
}

void define_operands(Program& program, const Operands& operands, bool b_read_once) {
  const Packing& packing = operands.b_packing;
  program.bindings.push_back({"B_FORMAT", packing.file});
  program.define({{"A_TYPE", operands.a_type.value_or(operands.type)},
                  {"B_TYPE", operands.b_type.value_or(operands.type)},
                  {"A_K_MAJOR", operands.a_k_major},
                  {"B_K_MAJOR", operands.b_k_major},
                  {"A_ALIGNED", operands.a_aligned},
                  {"B_ALIGNED", operands.b_aligned},
                  {"A_GATHERED", operands.gathered},
                  {"B_PAIRED", operands.paired},
                  {"B_READ_ONCE", b_read_once}});
  if (!is_quantised(operands)) return;
  program.define({{"LOW_BITS", packing.low_bits},
                  {"HIGH_BITS", packing.high_bits},
                  {"FINE_BYTES", packing.fine_bytes},
                  {"COARSE_DEPTH", packing.coarse_depth}});
}

Index size_class(Index size) { return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(size))); }

}  // namespace gatefold::detail
