// The streamed product, for a few rows: kernels/mainloop/streamed.cl, or swept.cl on a CPU.
//
// In its `Config`, a sub-group is a team, `stages` are the steps in flight, and `on_chip` names the multiplier.
#pragma once

#include "backend/tiles.hpp"

namespace gatefold::detail {

inline bool is_streamed(const Config& gemm) { return gemm.on_chip != 0; }

/// A back end's that suit the operands and fit the device.
std::vector<Config> streamed_configs(Backend backend, const Operands& operands, const DeviceInfo& device);

/// The largest of some times that overlap, and more where others come near it.
double smooth_max(std::initializer_list<double> times, double sharpness);

/// The time of one launch, if memory kept up. With `uneven`, the number of tiles is only a mean.
double streamed_ns(const Config& config, const Operands& operands, const DeviceInfo& device, TileWork work,
                   bool uneven);

Program streamed_program(std::string_view file, const Config& config, const Operands& operands,
                         const DeviceInfo& device, bool b_read_once = false);

}  // namespace gatefold::detail
