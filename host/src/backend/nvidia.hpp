// kernels/arch/nvidia.cl
#pragma once

#include "backend/backends.hpp"

namespace gatefold::detail {

constexpr int warp = 32;

inline void define_nvidia(Program& program, Index local_bytes, const DeviceInfo& device) {
  program.define({{"HOPPER", local_bytes > nvidia_local_memory_bytes}, {"HAS_MAGNITUDE_MIN", device.nvidia_sm >= 86}});
}

}  // namespace gatefold::detail
