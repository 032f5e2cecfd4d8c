#include "device/facts.hpp"

#include <algorithm>

#include "device/vendors.hpp"

namespace gatefold::detail {
namespace {

// Queries of vendors and of later versions, which the headers of OpenCL 1.2 lack.
constexpr cl_device_info atomic_memory_capabilities = 0x1063;
constexpr cl_bitfield acquire_release_at_device_scope = 1 << 1 | 1 << 5;
constexpr cl_device_info nvidia_capability_major = 0x4000;
constexpr cl_device_info nvidia_capability_minor = 0x4001;
constexpr cl_device_info nvidia_warp_size = 0x4003;
constexpr cl_device_info amd_wavefront_width = 0x4043;
constexpr cl_device_info intel_sub_group_sizes = 0x4108;
constexpr cl_device_info intel_feature_capabilities = 0x4256;
constexpr cl_bitfield intel_feature_dpas = 2;

template <class Value>
Value query(const cl::Device& device, cl_device_info name) {
  Value value{};
  device.getInfo(name, &value);
  return value;
}

Vendor vendor_of(const cl::Device& device) {
  switch (device.getInfo<CL_DEVICE_VENDOR_ID>()) {
    case 0x10DE:
      return Vendor::nvidia;
    case 0x8086:
      return Vendor::intel;
    case 0x1002:
      return Vendor::amd;
    default:
      return Vendor::other;
  }
}

bool has_extension(const cl::Device& device, const std::string& name) {
  return (" " + device.getInfo<CL_DEVICE_EXTENSIONS>() + " ").find(" " + name + " ") != std::string::npos;
}

std::string_view why_unusable(const cl::Device& device) {
  if (device.getInfo<CL_DEVICE_AVAILABLE>() == 0) return "its driver reports it as not available";
  if (device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() == 0) return "its driver has no compiler";
  if (device.getInfo<CL_DEVICE_OPENCL_C_VERSION>() < "OpenCL C 1.2") return "it lacks OpenCL C 1.2";
  if (device.getInfo<CL_DEVICE_PROFILE>() == "FULL_PROFILE") return {};
  if (!has_extension(device, "cles_khr_int64")) return "its embedded profile lacks 64-bit integers";
  if ((~device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & (CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST)) != 0) {
    return "its embedded profile lacks NaN or rounding to nearest";
  }
  return {};
}

void read_extensions(const cl::Device& device, DeviceInfo& info) {
  const auto has = [&](const char* name) { return has_extension(device, name); };
  if (has("cl_nv_device_attribute_query") && info.platform.starts_with("NVIDIA")) {
    info.nvidia_sm = static_cast<int>(10 * query<cl_uint>(device, nvidia_capability_major) +
                                      query<cl_uint>(device, nvidia_capability_minor));
    info.sub_group_sizes = {static_cast<int>(query<cl_uint>(device, nvidia_warp_size))};
    info.local_memory_bytes = usable_local_memory_bytes(info);
  }
  if (has("cl_amd_device_attribute_query") && info.is_gpu) {
    info.sub_group_sizes = {static_cast<int>(query<cl_uint>(device, amd_wavefront_width))};
  }
  if (has("cl_intel_required_subgroup_size") && has("cl_intel_subgroups") && info.platform.starts_with("Intel")) {
    const auto sizes = query<std::vector<std::size_t>>(device, intel_sub_group_sizes);
    info.sub_group_sizes.assign(sizes.begin(), sizes.end());
    info.intel_sub_groups = true;
    info.intel_xmx = has("cl_intel_subgroup_matrix_multiply_accumulate") &&
                     (!has("cl_intel_device_attribute_query") ||
                      (query<cl_bitfield>(device, intel_feature_capabilities) & intel_feature_dpas) != 0);
  }
}

// The versions read `OpenCL 3.0 ...` and `OpenCL C 1.2 ...`. A device of 3.0 names there only the language that it has
// in full.
void read_language(const cl::Device& device, DeviceInfo& info) {
  if (device.getInfo<CL_DEVICE_VERSION>() >= "OpenCL 3") {
    info.opencl_c_version = 300;
    info.device_atomics =
        (~query<cl_bitfield>(device, atomic_memory_capabilities) & acquire_release_at_device_scope) == 0;
  } else if (device.getInfo<CL_DEVICE_OPENCL_C_VERSION>() >= "OpenCL C 2") {
    info.opencl_c_version = 200;
    info.device_atomics = true;
  }
}

}  // namespace

DeviceInfo read_device_info(const cl::Device& device) {
  DeviceInfo info;
  info.id = device.get();
  info.name = device.getInfo<CL_DEVICE_NAME>();
  info.platform = cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()).getInfo<CL_PLATFORM_NAME>();
  info.driver = device.getInfo<CL_DRIVER_VERSION>();
  info.vendor = vendor_of(device);
  info.is_gpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0;
  info.shares_host_memory = query<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  info.compute_units = static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>());
  info.clock_mhz = static_cast<int>(device.getInfo<CL_DEVICE_MAX_CLOCK_FREQUENCY>());
  info.max_work_group_size = static_cast<int>(
      std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().at(0)));
  info.float_vector_width = static_cast<int>(device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>());
  info.local_memory_bytes = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());
  info.max_allocation_bytes = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>());
  info.max_argument_bytes = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_MAX_PARAMETER_SIZE>());
  info.global_cache_bytes = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_CACHE_SIZE>());
  // Intel's runtime for CPUs denies the fused multiply-add of AVX2 and AVX-512, though it uses it.
  info.has_fma = (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_FMA) != 0 ||
                 (!info.is_gpu && info.platform.starts_with("Intel") && info.float_vector_width >= 8);
  info.why_unusable = why_unusable(device);
  read_language(device, info);
  read_extensions(device, info);
  return info;
}

}  // namespace gatefold::detail
