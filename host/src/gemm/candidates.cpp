#include "gemm/candidates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "backend/streamed.hpp"

namespace gatefold::detail {
namespace {

// How many of `count` groups get any of `total` rows, if those fall at random.
double filled_groups(Index total, Index count) {
  const auto groups = static_cast<double>(count);
  return groups * (1 - std::pow(1 - 1 / groups, static_cast<double>(total)));
}

// How many pieces of `width` cover `count` uneven extents that add up to `total`: half a piece each is wasted.
double pieces(Index total, Index count, int width) {
  if (count <= 1 || width == 1) return static_cast<double>(ceil_div(total, width));
  const auto filled = filled_groups(total, count);
  return std::max(filled, static_cast<double>(total) / width + filled / 2);
}

// The pieces of `height` that cover the rows of all groups.
double row_pieces(const GemmProblem& problem, int height) {
  return problem.operands.ragged_depth ? static_cast<double>(problem.groups) * pieces(problem.rows, 1, height)
                                       : pieces(problem.rows, problem.groups, height);
}

// Memory runs at full speed only with enough of B on its way to each unit. 0 is enough, and 1 is nothing.
double shortfall_in_flight(const TileConfig& tile, const GemmProblem& problem, const DeviceInfo& device,
                           TileWork work) {
  if (!traits_of(tile.backend).copies_async) return 1;
  constexpr double enough_bytes = 96 * kibibyte;
  const double together =
      std::min<double>(occupancy(tile, problem.operands, device), work.tiles / device.compute_units);
  const double block_bytes = 1.0 * tile.n * tile.k * weight_bytes(problem.operands);
  return std::max(1 - together * (tile.stages - 1) * block_bytes / enough_bytes, 0.0);
}

// One warp adds its rows of the other shares in turn.
double joining_ns(const TileConfig& tile, int k_splits) {
  return k_splits > 1 ? 1300 + 0.095 * (k_splits - 1) * tile.m * tile.n : 0;
}

// Work-groups that take tile after tile multiply only the bands of rows that exist: kernels/gemm/queue.cl.
double queued_ns(const TileConfig& tile, int k_splits, const GemmProblem& problem, const DeviceInfo& device,
                 TileWork work) {
  const BackendTraits& traits = traits_of(tile.backend, problem.operands);
  const bool decodes = is_quantised(problem.operands);
  const int band = traits.row_grain;
  const Figures figures = figures_of(device);
  const double row_tiles = std::max(row_pieces(problem, tile.m), 1.0);
  const double bands = std::max(row_pieces(problem, band) / row_tiles, decodes ? 1.0 * tile.m / band - 2 : 1.0);
  const double rows = std::min<double>(bands * band, tile.m);
  const double multiplying = 2 * rows * tile.n * tile.k / (0.7875 * figures.matrix_flops_per_ns);
  const bool queues = work.tiles > device.compute_units;  // Otherwise the cache has no stores to take meanwhile.
  const double loading = (2 * rows + tile.n * weight_bytes(problem.operands)) * tile.k /
                         ((queues ? 1.47 : 1.8) * figures.cache_bytes_per_ns);

  // Work-groups that share a unit hide each other's waits, epilogues and searches, which grow past 1024 groups.
  const int together = occupancy(tile, problem.operands, device);
  const int sharing = queues ? together : 1;
  const double waiting = traits.speed(tile, problem.operands, device).block_ns / sharing;
  // Other widths take more copies, and narrow tiles more reads of local memory.
  const double copying = tile.n % 64 == 0 && (tile.n > 64 || tile.m == 64) ? 1 : 1.04;
  double block = copying * (std::max({multiplying, loading, waiting}) + 0.03 * std::min(multiplying, loading) +
                            (queues ? 0 : 0.1 * waiting));
  // Decoding is mostly waiting, and hides only a part of the product. A narrow tile has twice the rows to bring.
  const double decoding = (17 + problem.operands.b_packing.operations) * tile.n * tile.k / figures.vector_flops_per_ns;
  if (decodes) block = std::max((0.62 * multiplying + decoding) * (tile.n > 128 ? 1 : 1.1), waiting);
  const double many_groups = std::max(static_cast<double>(problem.groups) - 1024, 0.0);
  const double joining = joining_ns(tile, k_splits);
  // The larger a tile, the less of its C waits in registers.
  const double adding = problem.operands.adds_c ? 4.5e-6 * std::pow(rows * tile.n, 2) : 0;
  // Groups over depth are mostly epilogue, which the largest tiles have too few registers for.
  const double crowding = problem.operands.ragged_depth && tile.m * tile.n > 128 * 256 ? 1.3 : 1;
  const double finishing = crowding * (300 + 0.04 * rows * tile.n) / together + joining + adding;
  const double finding = (1800 + 0.15 * many_groups) / together;
  const double tile_ns = std::max(std::ceil(work.depth / tile.k) * block + finishing, finding);

  // Uneven groups leave half a wave idle. A single one ends in whole waves, the last of lower tiles if those are
  // enough.
  const double waves = work.tiles / device.compute_units;
  const bool lowered = waves > 1 && k_splits == 1 && waves - (std::ceil(waves) - 1) <= 1 - 1.0 * band / tile.m;
  const double last_wave = lowered ? 0.8 : 1;
  const double tiles = problem.groups == 1 ? std::ceil(waves) - 1 + last_wave : std::max(waves + 0.5, 1.0);
  return 2000 + 2.5 * many_groups + tiles * tile_ns;
}

// The time that B takes to come from memory, or none if the cache holds it. Few cores read each line.
double memory_ns(const GemmProblem& problem, const Figures& figures) {
  const double bytes = filled_groups(problem.rows * problem.links, problem.groups) *
                       static_cast<double>(problem.depth) / static_cast<double>(problem.links) *
                       static_cast<double>(problem.columns) * weight_bytes(problem.operands);
  return bytes > 1.25 * figures.cache_bytes ? bytes / figures.memory_bytes_per_ns : 0;
}

// A pipeline that runs on across tiles keeps memory busiest, until only the last tiles are left. Groups over depth have
// small operands, and it is D that streams, whatever the tile.
double streaming_ns(const TileConfig& tile, const GemmProblem& problem, const DeviceInfo& device, TileWork work) {
  const Figures figures = figures_of(device);
  const double weight_ns = weight_bytes(problem.operands) / figures.memory_bytes_per_ns;
  if (problem.operands.ragged_depth) return row_pieces(problem, 1) * static_cast<double>(problem.columns) * weight_ns;
  const double all_ns = memory_ns(problem, figures);
  const double shortfall = is_quantised(problem.operands) ? 0 : shortfall_in_flight(tile, problem, device, work);
  if (!traits_of(tile.backend).persistent) return all_ns * (1.13 + 0.6 * shortfall);
  // Taller groups keep the matrix units busy meanwhile.
  if (problem.rows > 96 * problem.groups) return all_ns * (1 + 0.6 * shortfall);
  const double wave_ns = 1.0 * figures.cores * occupancy(tile, problem.operands, device) * tile.n *
                         static_cast<double>(problem.depth) * weight_ns;
  // A group's further rows of tiles find only most of B in the cache.
  const double further = row_pieces(problem, tile.m) / std::max(filled_groups(problem.rows, problem.groups), 1.0) - 1;
  return all_ns * (1.05 + 0.2 * shortfall + 0.2 * std::clamp(further - 0.25, 0.0, 0.3)) +
         (problem.groups > 1 ? 0.3 * std::min(wave_ns, all_ns) : 0);
}

double estimate_ns(const TileConfig& tile, int k_splits, const GemmProblem& problem, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  const double row_tiles = std::max(row_pieces(problem, tile.m), 1.0);
  const Index spread = problem.operands.listed ? problem.groups : 1;
  const double column_tiles = pieces(problem.columns * spread, spread, tile.n) / static_cast<double>(spread);
  // A sub-group that has no rows does not multiply. But where each has a scheduler to itself, the others gain nothing.
  const int parts = tile.backend == Backend::portable && tile.sub_groups_m == 4 ? 1 : tile.sub_groups_m;
  const double fill = row_pieces(problem, tile.m / parts) / parts / row_tiles;
  const double stacked = problem.operands.ragged_depth ? static_cast<double>(problem.groups) : 1;
  const TileWork work{std::max(row_tiles * column_tiles, 1.0) * k_splits,
                      static_cast<double>(problem.depth) / stacked / k_splits, std::min((1 + 3 * fill) / 4, 1.0),
                      stacked * static_cast<double>(problem.rows) / row_tiles};
  const bool persistent = traits_of(tile.backend).persistent;
  const double splitting =
      k_splits > 1 && !persistent
          ? 1500 + 0.03 * k_splits * tile.m * tile.n + work.tiles * tile.m * tile.n * 8 / figures.memory_bytes_per_ns
          : 0;
  // A low tile without asynchronous copies has too little to do while its packs are on their way. In f32 they are
  // enough to keep memory busy.
  const bool stalls =
      device.is_gpu && !traits_of(tile.backend).copies_async && tile.m <= 32 &&
      (is_quantised(problem.operands) || (problem.operands.type != DataType::f32 && memory_ns(problem, figures) > 0));
  const double stalling = stalls ? 1.5 : 1;
  const double multiplying = persistent ? queued_ns(tile, k_splits, problem, device, work)
                                        : product_ns(tile, problem.operands, device, work) * stalling;
  double streaming = streaming_ns(tile, problem, device, work);
  if (streaming > 0) streaming += 3000 + (persistent ? joining_ns(tile, k_splits) : 1500);  // Memory is idle meanwhile.
  return std::max(multiplying, streaming) + 0.1 * std::min(multiplying, streaming) + splitting +
         (persistent ? (k_splits > 1 && problem.groups > 1 ? 4500 : 1000) : 0);
}

double estimate_streamed_ns(const Config& config, const GemmProblem& problem, const DeviceInfo& device) {
  const double row_tiles = std::max(row_pieces(problem, config.tile_m), 1.0);
  const TileWork work{row_tiles * std::max(pieces(problem.columns, 1, config.tile_n), 1.0) * config.k_splits,
                      static_cast<double>(problem.depth) / config.k_splits, 1,
                      static_cast<double>(problem.rows) / row_tiles};
  const Figures figures = figures_of(device);
  const double multiplying =
      streamed_ns(config, problem.operands, device, work, problem.groups > 1 && !problem.by_token);
  // Work-groups that find no rows only search.
  const double groups = problem.groups > 1 && !problem.by_token ? static_cast<double>(problem.groups) : 0;
  const double searching =
      (config.tile_m == 1 ? 80 : 25) * groups * work.tiles / row_tiles * sub_groups(tile_of(config)) / figures.cores;
  // A team asks nothing of memory as it starts and ends.
  const double team_bytes = config.tile_n * work.depth * weight_bytes(problem.operands) / sub_groups(tile_of(config));
  const double streaming =
      memory_ns(problem, figures) * (1 + (groups > 0 ? 200 : 85) / std::max(team_bytes, 1.0) + 0.0015 * config.tile_m);
  return 2600 + smooth_max({multiplying, streaming}, 3.7) + searching + (config.k_splits > 1 ? 1400 : 0);
}

// Work that waits on memory goes at the pace of the loads in flight, which the estimates of single tiles see too little
// of. So the best tile with asynchronous copies comes first, if there is one.
void favour_async_copies(std::vector<Candidate>& found, const GemmProblem& problem, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  const double rows = static_cast<double>(problem.rows) /
                      static_cast<double>(std::max<Index>(std::min(problem.groups, problem.rows), 1));
  const bool waits_on_memory = 2 * rows / (figures.vector_flops_per_ns * figures.cores) <=
                               weight_bytes(problem.operands) / figures.memory_bytes_per_ns;
  const auto async_ns = [](const Candidate& c) { return traits_of(c.config.backend).copies_async ? c.ns : HUGE_VAL; };
  if (!waits_on_memory || problem.operands.ragged_depth || found.empty()) return;
  const double best = async_ns(std::ranges::min(found, {}, async_ns));
  for (Candidate& candidate : found) {
    if (std::isfinite(best) && std::isinf(async_ns(candidate))) candidate.ns = std::max(candidate.ns, 1.01 * best);
  }
}

}  // namespace

Index storage_kind(const Operands& operands) {
  const Packing& packing = operands.b_packing;
  Hash hash;
  for (const auto& type : {operands.a_type, operands.b_type}) hash.add(type ? static_cast<int>(*type) + 1 : 0);
  for (const int size : {packing.low_bits, packing.high_bits, packing.fine_bytes, packing.coarse_depth}) hash.add(size);
  return static_cast<Index>(hash.add(packing.file).add(operands.splits_panel ? 1 : 0).value());
}

std::string storage_class(const Operands& operands) {
  const Packing& packing = operands.b_packing;
  if (is_quantised(operands)) return fmt::format(" weights={}-bit", packing.low_bits + packing.high_bits);
  return operands.b_type ? fmt::format(" weights={}", to_string(*operands.b_type)) : "";
}

Request request_of(const GemmProblem& problem) {
  const Operands& operands = problem.operands;
  return {
      Operation::gemm,
      {static_cast<Index>(operands.type), operands.a_k_major, operands.b_k_major, operands.a_aligned,
       operands.b_aligned, operands.gathered, operands.paired, operands.listed, problem.may_split, operands.b_in_panels,
       operands.ragged_depth, operands.chained, problem.by_token, operands.adds_c, storage_kind(operands)},
      {problem.groups, problem.rows, problem.columns, problem.depth}};
}

std::string shape_class(const GemmProblem& problem) {
  const Operands& operands = problem.operands;
  return fmt::format("gemm {} groups={} rows={} n={} k={} a={} b={}{}{}{}{}{}{}", to_string(operands.type),
                     size_class(problem.groups), size_class(problem.rows), size_class(problem.columns),
                     size_class(problem.depth), operands.a_k_major ? "mk" : "km", operands.b_k_major ? "nk" : "kn",
                     operands.a_aligned && operands.b_aligned ? "" : " unaligned",
                     operands.listed         ? " listed"
                     : operands.ragged_depth ? " depth"
                                             : "",
                     operands.gathered ? " gather" : "", operands.paired ? " swiglu" : "",
                     problem.by_token ? " by-token" : "", storage_class(operands));
}

std::vector<Candidate> candidates(const GemmProblem& problem, const DeviceInfo& device) {
  std::vector<Candidate> found;
  // Adds a configuration, and those in which up to `most` work-groups share a tile's depth.
  const auto add = [&](Config config, int most, const auto& estimate) {
    if (!problem.may_split || problem.by_token || !traits_of(config.backend).orders_work_groups) most = 1;
    for (; config.k_splits <= most; config.k_splits += config.k_splits < 4 && most == 8 ? 1 : config.k_splits)
      found.push_back({config, estimate(config)});
  };
  for (const Backend backend : problem.by_token ? std::span<const Backend>() : all_backends) {
    const bool persistent = traits_of(backend).persistent;
    for (const TileConfig& tile : fitting_tiles(backend, problem.operands, device)) {
      const int most = persistent ? (tile.m * tile.n <= 128 * 128 ? 8 : 1) : tile.m <= 64 ? 32 : 1;
      add(to_config(tile), most, [&](const Config& c) { return estimate_ns(tile, c.k_splits, problem, device); });
    }
  }
  favour_async_copies(found, problem, device);
  for (const Backend backend : all_backends) {
    for (const Config& config : streamed_configs(backend, problem.operands, device)) {
      if (problem.by_token && config.tile_m > 1) continue;
      add(config, config.k_slices > 2 ? 8 : 1,
          [&](const Config& c) { return estimate_streamed_ns(c, problem, device); });
    }
  }
  return found;
}

Program gemm_program(const Config& config, const Operands& operands, bool has_offsets, const Epilogue& epilogue,
                     const DeviceInfo& device) {
  constexpr std::string_view file = "gemm/gemm.cl";
  Program program = is_streamed(config) ? streamed_program(file, config, operands, device, epilogue.b_read_once)
                                        : tile_program(file, tile_of(config), operands, device);
  program.define({{"OUTPUT_TYPE", epilogue.output},
                  {"BIAS_TYPE", epilogue.bias.value_or(DataType::f32)},
                  {"OUTPUT_ALIGNED", epilogue.whole_vectors},
                  {"ACTIVATION", epilogue.activation},
                  {"LISTED", operands.listed},
                  {"K_SPLIT", config.k_splits > 1},
                  {"SHORT_SUMS", epilogue.short_sums},
                  {"LONG_SUMS", epilogue.long_sums},
                  {"RAGGED_ROWS", has_offsets && !operands.ragged_depth},
                  {"RAGGED_DEPTH", operands.ragged_depth},
                  {"HAS_C", epilogue.has_c},
                  {"HAS_BIAS", epilogue.bias.has_value()},
                  {"HAS_ROW_SCALE", epilogue.has_row_scale},
                  {"HAS_SCATTER", epilogue.has_scatter}});
  return program;
}

}  // namespace gatefold::detail
