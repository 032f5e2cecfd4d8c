// The table of back ends: what each needs of a device, which tiles it offers, and what they cost.
#pragma once

#include <string>
#include <vector>

#include "device/vendors.hpp"
#include "gatefold/config.hpp"
#include "gatefold/view.hpp"
#include "runtime/program.hpp"

namespace gatefold::detail {

constexpr Index nvidia_local_memory_bytes = 48 * kibibyte;
constexpr Index tensor_map_bytes = 128;

/// The operands of a tile product.
struct Operands {
  DataType type = DataType::f32;
  bool a_k_major = true;
  bool b_k_major = true;
  bool a_aligned = false;
  bool b_aligned = false;
  bool gathered = false;     ///< A's rows.
  bool paired = false;       ///< B's columns, for swiglu.
  bool listed = false;       ///< Each tile may have operands of its own.
  bool gated = false;        ///< B's columns are a GRU's three gates.
  bool b_in_panels = false;  ///< B is a GRU's weights, packed by a back end with `packs_panels`.
};

/// What one core achieves with one configuration.
struct Speed {
  double flops_per_ns;
  double tile_ns;         ///< Before the first product and after the last.
  double block_ns;        ///< The least that one work-group spends on a block, however idle the device.
  int work_groups = 1;    ///< That fit at once, as far as registers go.
  double barrier_ns = 0;  ///< What each block costs the unit, whatever its size.
};

struct TileWork {
  double tiles;
  double depth;
  double fill = 1;  ///< The share of a tile's rows that whole sub-groups multiply.
  double rows = 1;  ///< That exist, in the mean tile.
};

struct BackendTraits {
  std::string_view name;
  std::string_view arch_file;
  std::string_view file;
  int run;                 ///< Neighbouring columns that a work-item holds.
  int strip;               ///< Columns that a sub-group covers with one run for each work-item.
  bool strip_interleaved;  ///< See kernels/rnn/packed_order.cl.
  bool packs_k_major;      ///< How it likes a GRU's weights.
  bool needs_probe;        ///< It must pass the known-answer test.
  bool orders_work_groups = false;
  bool persistent = false;
  bool packs_panels = false;    ///< A GRU's weights lie as [strip][k][column], which no other back end reads.
  bool projects_input = false;  ///< Its fused GRU tiles are also offered behind a GEMM of the input.
  /// Runs what this one cannot, from the same packed weights.
  std::optional<Backend> helper{};

  /// Empty if the device has what the back end needs.
  std::string_view (*lacks)(const DeviceInfo&);
  /// Those that suit the operands. They need not fit the device's limits.
  std::vector<Config> (*tiles)(const Operands&, const DeviceInfo&);
  Index (*block_bytes)(const Config&, const Operands&);
  Speed (*speed)(const Config&, const Operands&, const DeviceInfo&);
  /// If set, it replaces the estimate that `product_ns` makes from `speed`.
  double (*product_ns)(const Config&, const Operands&, const DeviceInfo&, TileWork) = nullptr;
  /// Work-items beyond those that compute.
  int loading_items = 0;
  void (*define)(Program&, const Config&, const Operands&,
                 const DeviceInfo&) = [](Program&, const Config&, const Operands&, const DeviceInfo&) {};
};

/// Throws `InvalidArgument` for a value that is no back end.
const BackendTraits& traits_of(Backend backend);

/// One row of a back end's table of tiles.
struct TileShape {
  int m, n, k;
  int sub_groups_m, sub_groups_n, k_slices;
  int stages;
};

std::vector<Config> to_configs(Backend backend, int sub_group_size, std::initializer_list<TileShape> shapes);

inline int sub_groups(const Config& config) { return config.sub_groups_m * config.sub_groups_n * config.k_slices; }

/// The parts of a device that each run whole work-groups. They are its compute units, except on Intel's GPUs.
int cores(const DeviceInfo& device);

/// Floating-point operations that a core's ordinary lanes can do in a nanosecond.
double vector_flops_per_ns(const DeviceInfo& device);

// The rows of the table.
const BackendTraits& portable_traits();
const BackendTraits& cpu_traits();
const BackendTraits& nvidia_mma_traits();
const BackendTraits& nvidia_wgmma_traits();
const BackendTraits& intel_subgroup_traits();
const BackendTraits& intel_xmx_traits();

}  // namespace gatefold::detail
