// What Intel's two back ends share: kernels/backend/intel.cl.
#pragma once

#include "backend/backends.hpp"

namespace gatefold::detail {

/// The narrowest reported size from 8 to 32, or 0 if there is none. That is the width of an EU and of its XMX unit, and
/// leaves each work-item the most registers.
int intel_sub_group_size(const DeviceInfo& device);

/// A row of a table of tiles, in terms that hold at every sub-group size.
struct IntelShape {
  int item_rows, item_runs;
  int sub_groups_m, sub_groups_n, k_slices;
  int steps;  ///< Of each slice, in a block.
};

/// `step_depth` is the depth that a sub-group multiplies at a time.
std::vector<Config> to_configs(Backend backend, const DeviceInfo& device, int step_depth,
                               std::initializer_list<IntelShape> shapes);

/// `speedup` is that of the multiplying instruction over the ordinary lanes.
Speed intel_speed(const Config& config, const DeviceInfo& device, double speedup);

}  // namespace gatefold::detail
