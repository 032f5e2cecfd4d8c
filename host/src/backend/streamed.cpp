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

// A quantised step is four times as deep, and its rows take as much of the cache's rate as 32 columns.
std::vector<Shape> gpu_shapes(const Operands& operands, const DeviceInfo& device) {
  constexpr int units = on_matrix_units;
  constexpr int plain = by_multiply_adds;
  // A compiler that needs spare registers spills the others. More work-groups then hide the latency.
  if (figures_of(device).spare_registers > 0) {
    const int stages = is_quantised(operands) ? 1 : 2;
    return {
        {plain, 1, 2, 1, 8, stages}, {plain, 1, 2, 1, 4, stages}, {plain, 4, 2, 2, 2, stages}, {plain, 8, 2, 4, 1, 1}};
  }
  if (is_quantised(operands)) {
    // Scales for each block take longer to decode, which a single stage overlaps best.
    const int wide = operands.b_packing.fine_bytes > 0 ? 1 : 2;
    return {{units, 1, 2, 1, 16, 32 / pack_depth(operands.b_packing)},
            {units, 1, 2, 1, 8, 1},
            {units, 1, 2, 1, 4, 2},
            {units, 1, 4, 1, 4, 1},
            {units, 8, 2, 1, 4, 1},
            {units, 8, 4, 2, 2, wide},
            {units, 8, 4, 4, 1, wide},
            {units, 16, 4, 1, 4, 1},
            {units, 16, 4, 4, 1, wide},
            {units, 32, 4, 4, 1, 1},
            {plain, 1, 2, 1, 8, 2},
            {plain, 1, 2, 1, 4, 2},
            {plain, 1, 4, 1, 4, 1},
            {plain, 4, 2, 1, 4, 1},
            {plain, 4, 4, 4, 1, 1},
            {plain, 8, 4, 4, 1, 1}};
  }
  const int teams = device.max_work_group_size >= 16 * team_lanes ? 16 : 8;
  std::vector<Shape> shapes{{units, 1, 2, 1, teams, 32 / teams},
                            {units, 8, 2, 1, 8, 2},
                            {units, 8, 4, 1, 4, 2},
                            {units, 16, 2, 1, 4, 2},
                            {units, 16, 2, 2, 4, 2},
                            {plain, 1, 2, 1, teams, 32 / teams},
                            {plain, 4, 2, 1, 4, 4},
                            {plain, 4, 4, 2, 1, 4},
                            {plain, 8, 4, 2, 2, 2}};
  // Tokens that share an expert stay too far apart in a long chain of these.
  if (!operands.chained)
    shapes.insert(shapes.end(), {{units, 1, 4, 1, 4, 4}, {plain, 1, 4, 1, 4, 4}, {units, 1, 2, 1, teams, 64 / teams}});
  return shapes;
}

Config gpu_config(Backend backend, const Shape& shape, const Operands& operands) {
  return {.backend = backend,
          .sub_group_size = team_lanes,
          .tile_m = shape.rows,
          .tile_n = shape.item_columns * column_lanes * shape.column_teams,
          .tile_k = shape.depth_teams * shape.stages * pack_lanes * pack_depth(operands.b_packing),
          .sub_groups_n = shape.column_teams,
          .k_slices = shape.depth_teams,
          .stages = shape.stages,
          .on_chip = shape.multiplier};
}

Index stream_local_bytes(const Config& config, const Operands& operands) {
  const Index parts = Index{config.k_slices} * (config.on_chip == on_matrix_units ? 1 : pack_lanes);
  const Index rest = kibibyte;
  return rest + config.tile_m * std::max(Index{2} * config.tile_k * staged_size(config.on_chip, operands),
                                         4 * parts * config.tile_n);
}

// Whether a block's packs are asked for before those of the last are multiplied, and so need twice the registers. That
// pays where little else hides the wait: with one stage, and with the few work-groups of a chain.
bool is_double_buffered(const Config& config, const Operands& operands) {
  return config.on_chip == on_matrix_units && (config.stages == 1 || operands.chained);
}

// On a CPU each sum is a register, of which AVX2 has 16.
int item_columns(const Config& config) {
  if (config.sub_group_size == 1) return config.tile_m == 1 ? 4 : 2;
  return config.tile_n / config.sub_groups_n / column_lanes;
}

}  // namespace

std::vector<Config> streamed_configs(Backend backend, const Operands& operands, const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(backend);
  if (!traits.lacks(device).empty() || traits.helper || !operands.a_k_major || !operands.b_k_major ||
      !operands.b_aligned || operands.b_in_panels || operands.ragged_depth) {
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
  for (const Shape& shape : gpu_shapes(operands, device)) {
    const Config config = gpu_config(backend, shape, operands);
    if ((shape.multiplier != on_matrix_units || has_units) &&
        work_group_size(tile_of(config)) <= device.max_work_group_size &&
        stream_local_bytes(config, operands) <= std::min(device.local_memory_bytes, nvidia_local_memory_bytes)) {
      configs.push_back(config);
    }
  }
  return configs;
}

double smooth_max(std::initializer_list<double> times, double sharpness) {
  double sum = 0;
  for (const double time : times) sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

double streamed_ns(const Config& config, const Operands& operands, const DeviceInfo& device, TileWork work,
                   bool uneven) {
  const Figures figures = figures_of(device);
  const double weights = config.tile_n * work.depth;
  const double core_tiles = uneven ? work.tiles / figures.cores + 1.4 : std::ceil(work.tiles / figures.cores);
  const bool on_units = config.on_chip == on_matrix_units;
  const double decoding = is_quantised(operands) ? operands.b_packing.operations : on_units ? 0.3 : 1.3;
  const double rows = std::min<double>(config.tile_m, work.rows + 0.5);
  if (config.sub_group_size == 1) {
    // Quantised weights are decoded again for each row. Dense ones go eight at a time, and leave wider vectors idle.
    const double narrowness = device.float_vector_width > 8 ? 1.35 : 1;
    const double steps =
        is_quantised(operands) ? 0.33 * decoding * std::ceil(work.rows) : (decoding + rows) * narrowness;
    return core_tiles * (200 + weights * steps * 3.3 / figures.vector_flops_per_ns);
  }
  const int teams = sub_groups(tile_of(config));
  const double multiplying = on_units ? 0.43 + 0.058 * config.tile_m : rows * (1 + 1.5 / item_columns(config));
  const double operations =
      weights * (decoding + multiplying) + 2.2 * config.tile_m * work.depth + 300.0 * teams * team_lanes;
  const double slowness = device.is_gpu ? 1 : 40;  // A CPU's runtime makes loops of work-items.
  const double computing = core_tiles * operations * slowness / (0.34 * figures.vector_flops_per_ns);
  // About 13 teams share a core, or twice as many narrow ones that decode. Each waits for memory once a block.
  const double sharing = is_quantised(operands) && on_units && item_columns(config) == 2 ? 26.4 : 13.2;
  // Scales lengthen that wait for a single row. With more rows, a second buffer hides half of it.
  const double wait = !is_quantised(operands) || !on_units ? 340
                      : config.tile_m == 1                 ? 600
                      : config.stages == 1                 ? 170
                                                           : 340;
  const double alone = 130 + wait * std::ceil(work.depth / config.tile_k) + 0.027 * operations / teams;
  const double waiting = std::max(1.0, core_tiles / std::max(1.0, sharing / teams)) * alone;
  // The deepest rings leave registers for one work-group, which overlaps with no other.
  const double crowding = teams * config.stages >= 64 && core_tiles > 1 ? 1.5 : 1;
  // The nearest cache serves a part of the rows, but less of many.
  const double row_bytes = (rows > 8 && !is_quantised(operands) ? 1 : 0.5) * rows * work.depth;
  const double loading = core_tiles * (weights * weight_bytes(operands) + row_bytes) / figures.cache_bytes_per_ns;
  // A vendor's architecture has better loads and searches.
  return smooth_max({computing, waiting, loading}, 3) * crowding * (config.backend == Backend::portable ? 1.05 : 1);
}

Program streamed_program(std::string_view file, const Config& config, const Operands& operands,
                         const DeviceInfo& device, bool b_read_once) {
  const BackendTraits& traits = traits_of(config.backend);
  const bool alone = config.sub_group_size == 1;
  Program program{
      file,
      {{"ARCH", traits.arch_file},
       {"MULTIPLIER", config.on_chip == on_matrix_units ? traits.stream_multiplier_file : "mma/stream_fma.cl"},
       {"MAINLOOP", alone ? "mainloop/swept.cl" : "mainloop/streamed.cl"}}};
  const int items = work_group_size(tile_of(config));
  define_division(program, {config.tile_m, config.tile_n, config.tile_k, 1, 1, 1, config.stages, items}, operands.type);
  define_operands(program, operands, b_read_once);
  program.define({{"TILE_K", config.tile_k},
                  {"VECTOR_SIZE", alone ? 8 : 2},
                  {"STRIP", alone ? 8 : config.tile_n / (operands.paired ? 2 : 1)},
                  {"MAP_BYTES", 0},
                  {"LANES", config.sub_group_size},
                  {"COLUMN_TEAMS", config.sub_groups_n},
                  {"DEPTH_TEAMS", config.k_slices},
                  {"ITEM_COLUMNS", item_columns(config)},
                  {"DOUBLE_BUFFERED", is_double_buffered(config, operands)},
                  {"B_CHAINED", operands.chained}});
  define_architecture(program, config.backend, 0, device);
  return program;
}

}  // namespace gatefold::detail
