// kernels/mma/shuffle.cl and xmx.cl behind kernels/mainloop/block_read.cl

#include <algorithm>

#include "backend/few_rows.hpp"

namespace gatefold::detail {
namespace {

constexpr int vector_size = 8;

// Every GPU that has XMX, or whose EUs are 16 wide, can trade half of its threads for twice the registers.
bool has_large_register_file(Backend backend, int lanes) { return backend == Backend::intel_xmx || lanes > 8; }

// A row of a table of tiles, in terms that hold at every sub-group size.
struct IntelShape {
  int item_rows, item_vectors;  // Of each gate, for a recurrent cell.
  int sub_groups_m, sub_groups_n, k_slices;
  int steps;  // Of each slice, in a block.
};

// `step_depth` is the depth that a sub-group multiplies at a time.
std::vector<TileConfig> intel_table(const Operands& operands, const DeviceInfo& device, int step_depth,
                                    std::initializer_list<IntelShape> shapes) {
  if (!is_b_verbatim(operands) && !operands.b_k_major) return {};
  const int lanes = intel_sub_group_size(device);
  std::vector<TileConfig> rows;
  for (const IntelShape& shape : shapes) {
    rows.push_back({shape.item_rows * lanes * shape.sub_groups_m, shape.item_vectors * vector_size * shape.sub_groups_n,
                    shape.steps * step_depth * shape.k_slices, shape.sub_groups_m, shape.sub_groups_n, shape.k_slices,
                    2});
  }
  return tile_table(operands, lanes, rows);
}

std::string_view lacks(const DeviceInfo& device) {
  return device.intel_sub_groups && intel_sub_group_size(device) > 0 ? "" : "it needs Intel's sub-group extensions";
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& device) {
  const int step_depth = intel_sub_group_size(device);
  // Of 128 registers, arguments and addresses leave room for 32 sums.
  const int growth = has_large_register_file(Backend::intel_subgroup, intel_sub_group_size(device)) ? 2 : 1;
  if (operands.gates > 0) {
    return intel_table(
        operands, device, step_depth,
        {{growth, 1, 4 / growth, 4 * growth, 1, 2}, {1, 1, 1, 8, 1, 4}, {1, 1, 1, 2, 8, 1}, {1, 1, 1, 2, 1, 1}});
  }
  return intel_table(
      operands, device, step_depth,
      {{4, growth, 2, 8, 1, 2}, {2, 2, 2, 8, 1, 2}, {2, 1, 1, 4, 4, 1}, {1, 2, 1, 4, 2, 2}, {1, 1, 1, 2, 8, 1}});
}

std::string_view xmx_lacks(const DeviceInfo& device) {
  const bool has_xmx = lacks(device).empty() && device.intel_xmx && intel_sub_group_size(device) <= 16;
  return has_xmx ? "" : "it needs an Intel GPU with XMX units";
}

std::vector<TileConfig> xmx_tiles(const Operands& operands, const DeviceInfo& device) {
  constexpr int step_depth = 32;
  if (operands.type == DataType::f32) return {};
  if (operands.gates > 0) {
    const int most_rows = operands.carried > 0 && intel_sub_group_size(device) > 8 ? 2 : 3;  // More would spill.
    return intel_table(operands, device, step_depth,
                       {{most_rows, 1, 2, 8, 1, 1}, {2, 1, 1, 4, 2, 1}, {1, 1, 1, 8, 1, 2}, {1, 1, 1, 2, 4, 1}});
  }
  return intel_table(
      operands, device, step_depth,
      {{4, 3, 4, 8, 1, 1}, {4, 2, 2, 8, 1, 1}, {2, 2, 1, 4, 4, 1}, {1, 2, 1, 4, 2, 1}, {1, 2, 1, 1, 4, 1}});
}

// B passes through local memory only to be decoded.
Index block_bytes(const TileConfig& tile, const Operands& operands) {
  const Index size = size_of(operands.type);
  const Index b_bytes = is_b_verbatim(operands) ? 0 : tile.n * (tile.k * size + 4);
  return tile.stages * ((tile.m + 1) * tile.k * size + b_bytes);
}

// These figures follow from the architecture's documented rates. None was measured.
Speed speed(const TileConfig& tile, const Operands& /*operands*/, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  const double speedup =
      tile.backend == Backend::intel_xmx ? std::max(figures.matrix_flops_per_ns / figures.vector_flops_per_ns, 1.0) : 1;
  // A step loads each of a work-item's rows and vectors once, for rows * vectors products.
  const double rows = 1.0 * tile.m / tile.sub_groups_m / tile.sub_group_size;
  const double vectors = 1.0 * tile.n / tile.sub_groups_n / vector_size;
  const double efficiency = 0.9 * rows * vectors / (rows * vectors + 0.1 * speedup * (rows + 2 * vectors));
  if (!device.is_gpu) return {figures.vector_flops_per_ns * 0.05 * speedup * efficiency, 2000, 0};

  // Each sub-group is a thread, and runs on one EU.
  const int eu_threads = has_large_register_file(tile.backend, tile.sub_group_size) ? 4 : 7;
  const int core_eus = std::max(device.compute_units / figures.cores, 1);
  const double flops_per_ns = figures.vector_flops_per_ns * speedup * efficiency;
  const double alone = std::min(1.0 * sub_groups(tile) / core_eus, 1.0);
  constexpr double load_latency_ns = 300;
  return {flops_per_ns, 2000, load_latency_ns + 2.0 * tile.m * tile.n * tile.k / (flops_per_ns * alone),
          std::max(core_eus * eu_threads / sub_groups(tile), 1)};
}

void define(Program& program, const TileConfig& tile, const Operands& /*operands*/, const DeviceInfo& /*device*/) {
  program.define({{"EU_WIDTH", tile.sub_group_size},
                  {"LARGE_REGISTER_FILE", has_large_register_file(tile.backend, tile.sub_group_size)}});
}

void define_architecture(Program& program, Index /*local_bytes*/, const DeviceInfo& device) {
  program.define(
      {{"EU_WIDTH", intel_sub_group_size(device)}, {"LARGE_REGISTER_FILE", figures_of(device).item_registers > 128}});
}

}  // namespace

const BackendTraits& intel_subgroup_traits() {
  static constexpr BackendTraits traits{.name = "intel-subgroup",
                                        .arch_file = "arch/intel.cl",
                                        .multiplier_file = "mma/shuffle.cl",
                                        .mainloop_file = "mainloop/block_read.cl",
                                        .vector_size = vector_size,
                                        .strip = vector_size,
                                        .strip_interleaved = false,
                                        .packs_k_major = true,
                                        .needs_probe = true,
                                        .projects_input = true,
                                        .spills_readily = true,
                                        .lacks = lacks,
                                        .tiles = tiles,
                                        .block_bytes = block_bytes,
                                        .speed = speed,
                                        .define = define,
                                        .define_architecture = define_architecture};
  return traits;
}

const BackendTraits& intel_xmx_traits() {
  static const BackendTraits traits = [] {
    BackendTraits row = intel_subgroup_traits();
    row.name = "intel-xmx";
    row.multiplier_file = "mma/xmx.cl";
    row.few_rows = &few_rows_xmx;
    row.helper = Backend::intel_subgroup;
    row.lacks = xmx_lacks;
    row.tiles = xmx_tiles;
    return row;
  }();
  return traits;
}

}  // namespace gatefold::detail
