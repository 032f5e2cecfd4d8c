// Telling devices apart, where a driver's answers are not enough.
#pragma once

#include "gatefold/device.hpp"
#include "integers.hpp"

namespace gatefold::detail {

constexpr Index hopper_local_memory_bytes = 227 * kibibyte;

inline bool is_hopper(const DeviceInfo& device) { return device.nvidia_sm == 90; }
inline bool is_intel_gpu(const DeviceInfo& device) { return device.is_gpu && device.vendor == Vendor::intel; }

/// Whether work-items are the lanes of vectors. Rusticl compiles for a CPU as for a GPU.
inline bool has_lanes(const DeviceInfo& device) { return device.is_gpu || device.platform == "rusticl"; }

/// Hopper takes more than its driver reports. Other generations that do are left at the reported figure.
inline Index usable_local_memory_bytes(const DeviceInfo& reported) {
  return is_hopper(reported) ? hopper_local_memory_bytes : reported.local_memory_bytes;
}

}  // namespace gatefold::detail
