// Telling devices apart, where a driver's answers are not enough.
#pragma once

#include "gatefold/device.hpp"
#include "integers.hpp"

namespace gatefold::detail {

constexpr Index hopper_local_memory_bytes = 227 * kibibyte;

inline bool is_hopper(const DeviceInfo& device) { return device.nvidia_sm == 90; }
inline bool is_intel_gpu(const DeviceInfo& device) { return device.is_gpu && device.vendor == Vendor::intel; }

/// The generation of RDNA, 3 or 4, if the device has its matrix units, and otherwise 0. Only AMD's own driver has the
/// built-ins for them, and it names a device by its instruction set. gfx117x and gfx125x have other forms of them.
inline int wmma_generation(const DeviceInfo& device) {
  if (device.vendor != Vendor::amd) return 0;
  if (device.name.starts_with("gfx110") || device.name.starts_with("gfx115")) return 3;
  return device.name.starts_with("gfx120") ? 4 : 0;
}

/// Whether work-items are the lanes of vectors. Rusticl compiles for a CPU as for a GPU.
inline bool has_lanes(const DeviceInfo& device) { return device.is_gpu || device.platform == "rusticl"; }

/// Hopper takes more than its driver reports. Other generations that do are left at the reported figure.
inline Index usable_local_memory_bytes(const DeviceInfo& reported) {
  return is_hopper(reported) ? hopper_local_memory_bytes : reported.local_memory_bytes;
}

}  // namespace gatefold::detail
