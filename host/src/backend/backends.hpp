// The table of back ends: what each needs of a device, which tiles it offers, and what they cost.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "device/figures.hpp"
#include "device/vendors.hpp"
#include "gatefold/config.hpp"
#include "gatefold/view.hpp"
#include "runtime/program.hpp"

namespace gatefold::detail {

constexpr Index nvidia_local_memory_bytes = 48 * kibibyte;
constexpr Index tensor_map_bytes = 128;

/// How B lies in memory. The sizes are those of kernels/format/panels.cl, and a dense B has none.
struct Packing {
  std::string_view file = "format/dense.cl";
  int low_bits = 0, high_bits = 0, fine_bytes = 0, coarse_depth = 0;
  double operations = 0;  ///< That decoding a weight takes.
};

/// The weights that a work-item fetches at once.
inline int pack_depth(const Packing& packing) { return packing.low_bits > 0 ? 128 / packing.low_bits : 8; }

/// The operands of a tile product.
struct Operands {
  DataType type = DataType::f32;  ///< Of the arithmetic: what the multiplier takes.
  bool a_k_major = true;
  bool b_k_major = true;
  bool a_aligned = false;
  bool b_aligned = false;
  bool gathered = false;  ///< A's rows.
  bool paired = false;    ///< B's columns, for swiglu.
  bool listed = false;    ///< Each tile may have operands of its own.
  /// Columns of B for each unit of a recurrent cell, or 0 for a GEMM. A strip of units comes gate by gate.
  int gates = 0;
  int sums = 0;                      ///< That a tile holds for each unit.
  int carried = 0;                   ///< Further values for each unit, that pass from one phase to the next.
  bool b_in_panels = false;          ///< B is a cell's weights, packed by a back end with `packs_panels`.
  std::optional<DataType> a_type{};  ///< In memory, if it is not the arithmetic's.
  std::optional<DataType> b_type{};  ///< The same for a dense B. For a quantised one, that of its stored scales.
  Packing b_packing{};
  bool ragged_depth = false;  ///< Offsets on the device cut the depth into groups.
  bool adds_c = false;        ///< The epilogue reads as much as it writes.
  bool chained = false;       ///< The depth runs through several matrices of B.
  bool splits_panel = false;  ///< The second half of paired columns starts within a panel of a quantised B.
};

/// Whether memory holds B as the multiplier takes it.
inline bool is_b_verbatim(const Operands& operands) { return !operands.b_type; }
inline bool is_quantised(const Operands& operands) { return operands.b_packing.low_bits > 0; }

/// That one of B's weights takes in memory.
inline double weight_bytes(const Operands& operands) {
  const Packing& packing = operands.b_packing;
  if (!is_quantised(operands)) return size_of(operands.b_type.value_or(operands.type));
  return (packing.low_bits + packing.high_bits) / 8.0 + packing.fine_bytes / 32.0 +
         (packing.coarse_depth > 0 ? 4.0 / packing.coarse_depth : 0);
}

/// How a work-group divides a tile product. The fields mean what those of `Config` do.
struct TileConfig {
  int m, n, k;
  int sub_groups_m, sub_groups_n, k_slices;
  int stages;
  int sub_group_size = 1;
  Backend backend = Backend::portable;
};

TileConfig tile_of(const Config& config);
Config to_config(const TileConfig& tile);

inline int sub_groups(const TileConfig& tile) { return tile.sub_groups_m * tile.sub_groups_n * tile.k_slices; }

/// The sums that a tile holds for each of its rows.
inline int row_sums(const TileConfig& tile, const Operands& operands) {
  return operands.gates > 0 ? tile.n / operands.gates * operands.sums : tile.n;
}

/// A table of tiles for a recurrent cell gives `n` in units, of which a cell with one gate takes twice as many.
inline int table_columns(const Operands& operands, int n) {
  return operands.gates > 0 ? n * std::max(operands.gates, 2) : n;
}

/// A table of tiles, for sub-groups of one size.
std::vector<TileConfig> tile_table(const Operands& operands, int sub_group_size, std::vector<TileConfig> rows);

/// What one core achieves with one configuration.
struct Speed {
  double flops_per_ns;
  double tile_ns;         ///< Before the first product and after the last.
  double block_ns;        ///< The least that one work-group spends on a block, however idle the device.
  int work_groups = 1;    ///< That fit at once, as far as registers go.
  double barrier_ns = 0;  ///< What each block costs the unit, whatever its size.
  double loading = 1;     ///< Its rate from the cache, as a multiple of the usual.
};

struct TileWork {
  double tiles;
  double depth;
  double fill = 1;  ///< The share of a tile's rows that whole sub-groups multiply.
  double rows = 1;  ///< That exist, in the mean tile.
};

struct FewRowsProduct;

struct BackendTraits {
  std::string_view name;
  std::string_view arch_file;
  std::string_view multiplier_file;
  std::string_view mainloop_file;
  int vector_size;         ///< Neighbouring columns that a work-item holds.
  int strip;               ///< Columns that a sub-group covers with one vector for each work-item.
  bool strip_interleaved;  ///< A work-item's share of a strip is a pair from each 8 columns.
  bool packs_k_major;      ///< How it likes a cell's weights.
  bool needs_probe;        ///< It must pass the known-answer test.
  bool orders_work_groups = false;
  bool persistent = false;      ///< Its work-groups take tile after tile, and keep tensor maps.
  int row_grain = 1;            ///< Rows that a persistent one multiplies, or leaves out, together.
  bool copies_async = false;    ///< All of its stages but one are in flight.
  bool splits_f32 = false;      ///< Into parts for its matrix units, at some loss.
  bool sums_by_block = false;   ///< Each block is summed from zero, so that no sum is long.
  bool packs_panels = false;    ///< A cell's weights lie as [strip][k][column], which no other back end reads.
  bool projects_input = false;  ///< Its recurrent tiles are also offered behind a GEMM of the input.
  bool spills_readily = false;  ///< Its compiler moves private arrays to memory well before the registers are full.
  bool unlocks_local_memory = false;  ///< Its architecture may take what a driver has beyond the size that it reports.
  int shuffled_lanes = 1;             ///< Among which shuffles add faster than local memory does.
  /// Its product of few rows on matrix units.
  const FewRowsProduct* few_rows = nullptr;
  /// Its multiplier for kernels/mainloop/streamed.cl on matrix units.
  std::string_view stream_multiplier_file{};
  /// Runs what this one cannot, from the same packed weights.
  std::optional<Backend> helper{};

  /// Empty if the device has what the back end needs.
  std::string_view (*lacks)(const DeviceInfo&);
  /// Those that suit the operands. They need not fit the device's limits.
  std::vector<TileConfig> (*tiles)(const Operands&, const DeviceInfo&);
  Index (*block_bytes)(const TileConfig&, const Operands&);
  Speed (*speed)(const TileConfig&, const Operands&, const DeviceInfo&);
  /// If set, it replaces the estimate that `product_ns` makes from `speed`.
  double (*product_ns)(const TileConfig&, const Operands&, const DeviceInfo&, TileWork) = nullptr;
  /// Work-items beyond those that compute.
  int producer_items = 0;
  /// Adds the macros that only its own files need.
  void (*define)(Program&, const TileConfig&, const Operands&, const DeviceInfo&);
  /// Adds those that its architecture needs, in a kernel without tiles that takes so much local memory.
  void (*define_architecture)(Program&, Index local_bytes, const DeviceInfo&) = nullptr;
};

/// Throws `InvalidArgument` for a value that is no back end.
const BackendTraits& traits_of(Backend backend);
/// The same for the tiles of these operands.
const BackendTraits& traits_of(Backend backend, const Operands& operands);

// The rows of the table.
const BackendTraits& portable_traits();
const BackendTraits& cpu_traits();
const BackendTraits& nvidia_mma_traits();
const BackendTraits& nvidia_wgmma_traits();
const BackendTraits& intel_subgroup_traits();
const BackendTraits& intel_xmx_traits();
const BackendTraits& amd_wmma_traits();

}  // namespace gatefold::detail
