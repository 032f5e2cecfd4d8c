#include "backend/backends.hpp"

#include "refuse.hpp"

namespace gatefold::detail {

const BackendTraits& traits_of(Backend backend) {
  switch (backend) {
    case Backend::portable:
      return portable_traits();
    case Backend::cpu:
      return cpu_traits();
    case Backend::nvidia_mma:
      return nvidia_mma_traits();
    case Backend::nvidia_wgmma:
      return nvidia_wgmma_traits();
    case Backend::intel_subgroup:
      return intel_subgroup_traits();
    case Backend::intel_xmx:
      return intel_xmx_traits();
    case Backend::amd_wmma:
      return amd_wmma_traits();
  }
  refuse("backend: {} is not one", static_cast<int>(backend));
}

TileConfig tile_of(const Config& config) {
  return {config.tile_m,   config.tile_n, config.tile_k,         config.sub_groups_m, config.sub_groups_n,
          config.k_slices, config.stages, config.sub_group_size, config.backend};
}

Config to_config(const TileConfig& tile) {
  return {.backend = tile.backend,
          .sub_group_size = tile.sub_group_size,
          .tile_m = tile.m,
          .tile_n = tile.n,
          .tile_k = tile.k,
          .sub_groups_m = tile.sub_groups_m,
          .sub_groups_n = tile.sub_groups_n,
          .k_slices = tile.k_slices,
          .stages = tile.stages};
}

std::vector<TileConfig> tile_table(const Operands& operands, int sub_group_size, std::vector<TileConfig> rows) {
  for (TileConfig& tile : rows) {
    tile.sub_group_size = sub_group_size;
    tile.n = table_columns(operands, tile.n);
  }
  return rows;
}

}  // namespace gatefold::detail
