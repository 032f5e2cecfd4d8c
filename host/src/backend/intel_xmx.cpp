// kernels/backend/intel_xmx.cl

#include "backend/intel.hpp"

namespace gatefold::detail {
namespace {

std::string_view lacks(const DeviceInfo& device) {
  const int lanes = intel_sub_group_size(device);
  const bool has_xmx = device.intel_sub_groups && device.intel_xmx && (lanes == 8 || lanes == 16);
  return has_xmx ? "" : "it needs an Intel GPU with XMX units";
}

std::vector<TileConfig> tiles(const Operands& operands, const DeviceInfo& device) {
  constexpr int step_depth = 32;
  if (operands.type == DataType::f32) return {};
  if (operands.gates > 0) {
    return intel_table(operands, device, step_depth,
                       {{3, 1, 2, 8, 1, 1}, {2, 1, 1, 4, 2, 1}, {1, 1, 1, 8, 1, 2}, {1, 1, 1, 2, 4, 1}});
  }
  return intel_table(
      operands, device, step_depth,
      {{4, 3, 4, 8, 1, 1}, {4, 2, 2, 8, 1, 1}, {2, 2, 1, 4, 4, 1}, {1, 2, 1, 4, 2, 1}, {1, 2, 1, 1, 4, 1}});
}

Speed speed(const TileConfig& tile, const Operands& /*operands*/, const DeviceInfo& device) {
  // Arc's units are 16 times as fast as its lanes, and those of integrated GPUs 8 times.
  return intel_speed(tile, device, 8);
}

}  // namespace

const BackendTraits& intel_xmx_traits() {
  static const BackendTraits traits = [] {
    BackendTraits row = intel_subgroup_traits();
    row.name = "intel-xmx";
    row.mainloop_file = "backend/intel_xmx.cl";
    row.helper = Backend::intel_subgroup;
    row.lacks = lacks;
    row.tiles = tiles;
    row.speed = speed;
    return row;
  }();
  return traits;
}

}  // namespace gatefold::detail
