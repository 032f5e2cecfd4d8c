// What single drivers need beyond the specification.
#pragma once

#include "gatefold/device.hpp"
#include "runtime/program.hpp"

namespace gatefold::detail {

/// PoCL compiles a kernel again at its first launch, and once more for a large grid. An idle launch gets that done, but
/// needs an early return, which PoCL 3.1 miscompiles in some kernels with barriers. Those really run, on other buffers.
enum class WarmUp { none, idle, on_stand_ins };

inline WarmUp warm_up_of(const Program& program, const DeviceInfo& device) {
  if (device.platform != "Portable Computing Language") return WarmUp::none;
  return program.barrier_free ? WarmUp::idle : WarmUp::on_stand_ins;
}

/// NVIDIA's driver may answer 256 for a kernel that launches with more.
inline Index work_group_limit(const DeviceInfo& device, Index reported) {
  return device.nvidia_sm != 0 && reported == 256 ? device.max_work_group_size : reported;
}

/// Intel's GPU driver gives a buffer 32-bit offsets, unless a build option asks for slower ones. Programs get that
/// option only where the device offers such buffers.
constexpr Index short_offset_bytes = 4096 * mebibyte;
inline bool has_short_offsets(const DeviceInfo& device) {
  return device.is_gpu && device.platform.starts_with("Intel");
}
inline Index addressable_bytes(const DeviceInfo& device) {
  return has_short_offsets(device) && device.max_allocation_bytes <= short_offset_bytes ? short_offset_bytes
                                                                                        : INT64_MAX;
}

}  // namespace gatefold::detail
