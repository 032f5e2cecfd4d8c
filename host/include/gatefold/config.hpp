// How a call runs: what the dispatcher picks, the tuner searches and a caller may force.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gatefold/export.h"

namespace gatefold {

/// A way of multiplying matrices.
enum class Backend { portable, cpu, nvidia_mma, nvidia_wgmma, intel_subgroup, intel_xmx, amd_wmma };
inline constexpr std::array all_backends{
    Backend::portable,       Backend::cpu,       Backend::nvidia_mma, Backend::nvidia_wgmma,
    Backend::intel_subgroup, Backend::intel_xmx, Backend::amd_wmma};

/// A way of walking a recurrent layer's steps and layers.
enum class Strategy { cell, unfused, sequence, resident };
inline constexpr std::array all_strategies{Strategy::cell, Strategy::unfused, Strategy::sequence, Strategy::resident};

/// One specialisation of an operation's kernels. Fields that an operation does not use keep their defaults.
struct Config {
  Backend backend = Backend::portable;
  Strategy strategy = Strategy::cell;
  int sub_group_size = 1;  ///< Work-items that share one part of a tile.
  int tile_m = 1;          ///< Rows a work-group computes. Recurrent: batch rows.
  int tile_n = 1;          ///< Columns a work-group computes. Recurrent: gates times units. Sum: vectors.
  int tile_k = 1;          ///< Depth loaded at a time. On chip: what a poll takes. Sum: inputs in one launch.
  int sub_groups_m = 1;    ///< Sub-groups along a tile's rows.
  int sub_groups_n = 1;    ///< Sub-groups along a tile's columns.
  int k_slices = 1;        ///< Sub-groups along the depth, added in local memory.
  int k_splits = 1;        ///< Work-groups along the depth, added in scratch memory.
  int stages = 1;          ///< Blocks of `tile_k` that local memory holds.
  int on_chip = 0;         ///< Recurrent: weights stay on chip, 1 for matrix units, 2 by unit, 3 by slices.
  int project_input = 0;   ///< Recurrent: 1 if a GEMM multiplies the input of many steps ahead.
  int overlap_layers = 0;  ///< Recurrent: 1 if the layers of a stack share launches, as a wavefront.

  bool operator==(const Config&) const = default;
};

/// Limits on the dispatcher. A call throws `InvalidArgument` if the device cannot run it within them.
struct Preference {
  std::optional<Backend> backend{};
  std::optional<Strategy> strategy{};  ///< Only recurrent layers read it.
  std::optional<Config> config{};      ///< Exactly this; the other two are then ignored.

  bool operator==(const Preference&) const = default;
};

/// What a call chose, and why.
struct Choice {
  Config config;
  std::string source;       ///< `caller`, `prepared`, `tuning file`, `shipped tuning` or `heuristic`, then any caveat.
  std::string shape_class;  ///< The operation, type and rounded sizes, under which tuning is stored.
  std::vector<Config> candidates;  ///< All that could run the call within the preference, most promising first.
};

GATEFOLD_EXPORT std::string_view to_string(Backend backend);
GATEFOLD_EXPORT std::string_view to_string(Strategy strategy);
/// `backend=cpu,tile_m=48,...`, without the fields that have their defaults.
GATEFOLD_EXPORT std::string to_string(const Config& config);
/// The inverse of `to_string`. Throws `InvalidArgument` on an unknown field or value.
GATEFOLD_EXPORT Config parse_config(std::string_view text);

}  // namespace gatefold
