// What Intel's two back ends share: kernels/backend/intel.cl.
#pragma once

#include "backend/backends.hpp"

namespace gatefold::detail {

/// A row of a table of tiles, in terms that hold at every sub-group size.
struct IntelShape {
  int item_rows, item_vectors;  ///< Of each gate, for a recurrent cell.
  int sub_groups_m, sub_groups_n, k_slices;
  int steps;  ///< Of each slice, in a block.
};

/// `step_depth` is the depth that a sub-group multiplies at a time.
std::vector<TileConfig> intel_table(const Operands& operands, const DeviceInfo& device, int step_depth,
                                    std::initializer_list<IntelShape> shapes);

/// `speedup` is that of the multiplying instruction over the ordinary lanes.
Speed intel_speed(const TileConfig& tile, const DeviceInfo& device, double speedup);

}  // namespace gatefold::detail
