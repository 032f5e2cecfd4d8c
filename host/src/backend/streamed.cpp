#include "backend/streamed.hpp"

#include <cmath>

#include "backend/few_rows.hpp"

namespace gatefold::detail {
namespace {

// As `Config::on_chip` has them for recurrent layers.
constexpr int on_matrix_units = 1;
constexpr int by_multiply_adds = 3;

constexpr int team_lanes = 32;
constexpr int pack_lanes = 4;
constexpr int column_lanes = team_lanes / pack_lanes;

struct Shape {
  int multiplier, rows, item_columns, column_teams, depth_teams, stages;
};

int staged_size(int multiplier, const Operands& operands) {
  return multiplier == on_matrix_units ? size_of(operands.type) : 4;
}

std::vector<Shape> gpu_shapes(const Operands& operands) {
  const bool q = is_quantised(operands);
  const int stages = q ? 2 : 4;
  return {{3, 1, 2, 1, 8, stages}, {3, 1, 4, 1, 4, stages}, {3, 4, 4, 2, 2, stages / 2}, {3, 8, 4, 4, 1, stages / 2},
          {1, 8, 4, 2, 2, stages}, {1, 8, 2, 1, 8, stages}, {1, 16, 4, 4, 1, stages}};
}

// A block of rows takes 16 KB, unless one round of all teams is more.
Config gpu_config(Backend backend, const Shape& shape, const Operands& operands) {
  constexpr int block_bytes = 16 * kibibyte;
  const int round = shape.depth_teams * shape.stages * pack_lanes * pack_depth(operands.b_packing);
  return {.backend = backend,
          .sub_group_size = team_lanes,
          .tile_m = shape.rows,
          .tile_n = shape.item_columns * column_lanes * shape.column_teams,
          .tile_k = std::max(round, block_bytes / shape.rows / staged_size(shape.multiplier, operands)),
          .sub_groups_n = shape.column_teams,
          .k_slices = shape.depth_teams,
          .stages = shape.stages,
          .on_chip = shape.multiplier};
}

Index stream_local_bytes(const Config& config, const Operands& operands) {
  const Index parts = Index{config.k_slices} * (config.on_chip == on_matrix_units ? 1 : pack_lanes);
  const Index rest = kibibyte;
  return rest + config.tile_m *
                    std::max(Index{config.tile_k} * staged_size(config.on_chip, operands), 4 * parts * config.tile_n);
}

// A CPU's sums are a register each, of which AVX2 has 16.
int item_columns(const Config& config) {
  if (config.sub_group_size == 1) return config.tile_m == 1 ? 8 : 2;
  return config.tile_n / config.sub_groups_n / column_lanes;
}

}  // namespace

std::vector<Config> streamed_configs(Backend backend, const Operands& operands, const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(backend);
  if (!traits.lacks(device).empty() || traits.persistent || !operands.a_k_major || !operands.b_k_major ||
      !operands.b_aligned || operands.b_in_panels || operands.listed || operands.ragged_depth) {
    return {};
  }
  std::vector<Config> configs;
  if (backend == Backend::cpu || device.max_work_group_size < team_lanes) {
    for (const int rows : {1, 4}) {
      configs.push_back(
          {.backend = backend, .tile_m = rows, .tile_n = 64, .tile_k = 4096 / rows, .on_chip = by_multiply_adds});
    }
    return configs;
  }
  const bool has_units = !traits.stream_multiplier_file.empty() && operands.type != DataType::f32 && !operands.a_type;
  for (const Shape& shape : gpu_shapes(operands)) {
    const Config config = gpu_config(backend, shape, operands);
    if ((shape.multiplier != on_matrix_units || has_units) &&
        work_group_size(tile_of(config)) <= device.max_work_group_size &&
        stream_local_bytes(config, operands) <= std::min(device.local_memory_bytes, nvidia_local_memory_bytes)) {
      configs.push_back(config);
    }
  }
  return configs;
}

double streamed_ns(const Config& config, const Operands& operands, const DeviceInfo& device, TileWork work) {
  const Figures figures = figures_of(device);
  const double weights = config.tile_n * work.depth;
  const double core_tiles = std::ceil(work.tiles / figures.cores);
  const double decoding = is_quantised(operands) ? operands.b_packing.operations
                          : config.on_chip == on_matrix_units || weight_bytes(operands) == 4 ? 0
                                                                                             : 1;
  const double rows = std::min<double>(config.tile_m, work.rows + 0.5);
  if (config.sub_group_size == 1) {
    return core_tiles * (200 + weights * (decoding + rows) * 2 / figures.vector_flops_per_ns);
  }
  const double multiplying =
      config.on_chip == on_matrix_units ? 0.5 + config.tile_m / 32.0 : rows * (1 + 0.5 / item_columns(config));
  const double slowness = device.is_gpu ? 1 : 40;  // A CPU's runtime makes loops of work-items.
  const double operations = core_tiles * weights * (decoding + multiplying + 0.5) * slowness;
  const double together = std::max(1.0, 16.0 / sub_groups(tile_of(config)));
  const double round = 1.0 * config.k_slices * config.stages * pack_lanes * pack_depth(operands.b_packing);
  const double waiting = std::ceil(core_tiles / together) * (1500 + 500 * std::ceil(work.depth / round));
  const double computing = operations / (0.4 * figures.vector_flops_per_ns);
  const double loading = core_tiles * (weights * weight_bytes(operands) + rows * work.depth * size_of(operands.type)) /
                         figures.cache_bytes_per_ns;
  return std::max({computing, waiting, loading}) + 0.1 * (computing + waiting + loading);
}

Program streamed_program(std::string_view file, const Config& config, const Operands& operands,
                         const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(config.backend);
  const bool alone = config.sub_group_size == 1;
  Program program{
      file,
      {{"ARCH", traits.arch_file},
       {"MULTIPLIER", config.on_chip == on_matrix_units ? traits.stream_multiplier_file : "mma/stream_fma.cl"},
       {"MAINLOOP", alone ? "mainloop/swept.cl" : "mainloop/streamed.cl"}}};
  const int items = work_group_size(tile_of(config));
  define_division(program, {config.tile_m, config.tile_n, config.tile_k, 1, 1, 1, config.stages, items}, operands.type);
  define_operands(program, operands);
  program.define({{"TILE_K", config.tile_k},
                  {"VECTOR_SIZE", alone ? 8 : 2},
                  {"STRIP", alone ? 8 : config.tile_n / (operands.paired ? 2 : 1)},
                  {"MAP_BYTES", 0},
                  {"LANES", config.sub_group_size},
                  {"COLUMN_TEAMS", config.sub_groups_n},
                  {"DEPTH_TEAMS", config.k_slices},
                  {"ITEM_COLUMNS", item_columns(config)},
                  {"B_CHAINED", operands.chained}});
  define_architecture(program, config.backend, 0, device);
  return program;
}

}  // namespace gatefold::detail
