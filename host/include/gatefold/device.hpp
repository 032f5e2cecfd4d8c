// OpenCL devices, and the facts about them that the dispatcher reads.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gatefold/export.h"
#include "gatefold/opencl.h"

namespace gatefold {

enum class Vendor { other, nvidia, intel, amd };

struct DeviceInfo {
  cl_device_id id = nullptr;
  std::string name;
  std::string platform;
  std::string driver;
  Vendor vendor = Vendor::other;
  bool is_gpu = false;
  bool shares_host_memory = false;
  int compute_units = 1;
  int clock_mhz = 0;
  int max_work_group_size = 1;
  int float_vector_width = 1;
  std::int64_t local_memory_bytes = 0;  ///< What a kernel may declare, which on NVIDIA exceeds the reported figure.
  std::int64_t max_allocation_bytes = 0;
  std::int64_t max_argument_bytes = 0;
  std::vector<int> sub_group_sizes;  ///< Empty if the device does not say.
  int nvidia_sm = 0;                 ///< Compute capability times ten: 90 on Hopper.
  bool intel_sub_groups = false;     ///< Shuffles and a required sub-group size.
  bool intel_xmx = false;
  bool has_fma = true;  ///< In hardware. Without it, `fma` is emulated.
  std::int64_t global_cache_bytes = 0;
  int opencl_c_version = 120;   ///< The newest that it compiles: 120, 200 or 300.
  bool device_atomics = false;  ///< OpenCL C 2.0's, with acquire and release at device scope.
  std::string why_unusable;     ///< Empty if the library can run on it.
};

/// Every device of every platform, in the order that indices count. Empty if no driver is installed.
GATEFOLD_EXPORT std::vector<DeviceInfo> list_devices();

/// The device that `choice` names: an index, `gpu`, `cpu` or part of a name, in any letter case.
/// An empty choice means `GATEFOLD_DEVICE`, or without that the strongest GPU, or else a CPU.
/// An unusable device is returned only if no other matches, and a `Context` then refuses it.
/// Throws `InvalidArgument` if nothing matches, and `DeviceError` if there is no device at all.
GATEFOLD_EXPORT DeviceInfo find_device(std::string_view choice = {});

}  // namespace gatefold
