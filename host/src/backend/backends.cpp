#include "backend/backends.hpp"

#include <algorithm>

#include "backend/intel.hpp"
#include "refuse.hpp"

namespace gatefold::detail {
namespace {

constexpr int intel_core_lanes = 128;

}  // namespace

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
  }
  refuse("backend: {} is not one", static_cast<int>(backend));
}

std::vector<Config> to_configs(Backend backend, int sub_group_size, std::initializer_list<TileShape> shapes) {
  std::vector<Config> configs;
  for (const TileShape& shape : shapes) {
    configs.push_back({.backend = backend,
                       .sub_group_size = sub_group_size,
                       .tile_m = shape.m,
                       .tile_n = shape.n,
                       .tile_k = shape.k,
                       .sub_groups_m = shape.sub_groups_m,
                       .sub_groups_n = shape.sub_groups_n,
                       .k_slices = shape.k_slices,
                       .stages = shape.stages});
  }
  return configs;
}

int cores(const DeviceInfo& device) {
  if (!is_intel_gpu(device)) return device.compute_units;
  // Intel counts EUs. An Xe-core has 128 lanes, in EUs as wide as the narrowest sub-group.
  return std::max(device.compute_units * std::max(intel_sub_group_size(device), 8) / intel_core_lanes, 1);
}

double vector_flops_per_ns(const DeviceInfo& device) {
  int lanes = 64;
  if (!device.is_gpu) lanes = 2 * device.float_vector_width;
  if (is_intel_gpu(device)) lanes = intel_core_lanes;
  if (device.nvidia_sm >= 86) lanes = 128;
  // Some drivers report a clock of 0 or 1.
  return 2.0 * lanes * std::max(device.clock_mhz, device.is_gpu ? 500 : 2000) / 1000;
}

}  // namespace gatefold::detail
