#include "runtime/device.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <exception>
#include <mutex>
#include <tuple>

#include "refuse.hpp"
#include "runtime/environment.hpp"
#include "select/backends.hpp"

namespace gatefold {
namespace detail {
namespace {

// Vendors' queries, which older headers lack.
constexpr cl_device_info nvidia_capability_major = 0x4000;
constexpr cl_device_info nvidia_capability_minor = 0x4001;
constexpr cl_device_info nvidia_warp_size = 0x4003;
constexpr cl_device_info amd_wavefront_width = 0x4043;
constexpr cl_device_info intel_sub_group_sizes = 0x4108;
constexpr cl_device_info intel_feature_capabilities = 0x4256;
constexpr cl_bitfield intel_feature_dpas = 2;

// What the ICD loader answers when no driver is installed.
constexpr cl_int platform_not_found = -1001;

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

void read_extensions(const cl::Device& device, DeviceInfo& info) {
  const std::string extensions = " " + device.getInfo<CL_DEVICE_EXTENSIONS>() + " ";
  const auto has = [&](const std::string& name) { return extensions.find(" " + name + " ") != std::string::npos; };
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

void add_devices(const cl::Platform& platform, std::vector<DeviceInfo>& found) {
  cl_uint count = 0;
  const cl_int status = clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND) return;
  check(status, "clGetDeviceIDs");
  std::vector<cl::Device> devices;
  platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
  for (const cl::Device& device : devices) found.push_back(read_device_info(device));
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

bool matches(const DeviceInfo& device, const std::string& choice) {
  if (choice == "gpu" || choice == "cpu") return device.is_gpu == (choice == "gpu");
  return lower_case(device.name).find(choice) != std::string::npos;
}

// An Intel compute unit is an EU, with an eighth of the lanes of NVIDIA's or AMD's.
auto strength(const DeviceInfo& device) {
  const double unit = device.vendor == Vendor::intel && device.is_gpu ? 0.125 : 1.0;
  return std::tuple(device.is_gpu, !device.shares_host_memory, unit * device.compute_units * device.clock_mhz);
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
  read_extensions(device, info);
  return info;
}

}  // namespace detail

std::vector<DeviceInfo> list_devices() {
  // PoCL 3.1 reports no devices to a thread that asks while another's first query is still running.
  static std::mutex first_query;
  const std::lock_guard lock(first_query);
  return detail::translating_errors([] {
    std::vector<DeviceInfo> found;
    cl_uint platform_count = 0;
    const cl_int status = clGetPlatformIDs(0, nullptr, &platform_count);
    if (status == detail::platform_not_found || (status == CL_SUCCESS && platform_count == 0)) return found;
    detail::check(status, "clGetPlatformIDs");
    std::vector<cl::Platform> platforms;
    cl::Platform::get(&platforms);
    // One broken driver must not hide the devices of another.
    std::exception_ptr failure;
    for (const cl::Platform& platform : platforms) {
      try {
        detail::add_devices(platform, found);
      } catch (const cl::Error&) {
        failure = std::current_exception();
      }
    }
    if (found.empty() && failure) std::rethrow_exception(failure);
    return found;
  });
}

DeviceInfo find_device(std::string_view choice) {
  const std::string wanted = choice.empty() ? detail::environment("GATEFOLD_DEVICE").value_or("") : std::string(choice);
  const std::vector<DeviceInfo> devices = list_devices();
  if (devices.empty()) {
    throw DeviceError(
        "no OpenCL device was found. Install your GPU's OpenCL driver, or PoCL to run on the CPU "
        "(Debian and Ubuntu: apt install pocl-opencl-icd)");
  }
  std::size_t index = 0;
  const char* const end = wanted.data() + wanted.size();
  const auto parsed = std::from_chars(wanted.data(), end, index);
  const bool is_number = parsed.ec == std::errc() && parsed.ptr == end;
  if (is_number && index < devices.size()) return devices[index];

  // A long number, such as 4090, is part of a name.
  const bool is_index = is_number && wanted.size() < 3;
  const DeviceInfo* best = nullptr;
  std::string listing;
  for (const DeviceInfo& device : devices) {
    listing += fmt::format("\n  {}: {}", &device - devices.data(), device.name);
    if (is_index || !detail::matches(device, detail::lower_case(wanted))) continue;
    if (best == nullptr || detail::strength(device) > detail::strength(*best)) best = &device;
  }
  if (best == nullptr) detail::refuse("device: '{}' matches none of the devices:{}", wanted, listing);
  return *best;
}

}  // namespace gatefold
