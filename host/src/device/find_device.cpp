// Lists the devices of every platform, and picks one.

#include <cctype>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <tuple>

#include "device/facts.hpp"
#include "device/vendors.hpp"
#include "refuse.hpp"
#include "runtime/environment.hpp"

namespace gatefold {
namespace detail {
namespace {

// What the ICD loader answers when no driver is installed.
constexpr cl_int platform_not_found = -1001;

void add_devices(const cl::Platform& platform, std::vector<DeviceInfo>& found) {
  cl_uint count = 0;
  const cl_int status = clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND) return;
  check(status, "clGetDeviceIDs");
  std::vector<cl::Device> devices;
  platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
  for (const cl::Device& device : devices) found.push_back(read_device_info(device));
}

// Khronos's loader cuts this list in place as it reads it, which would hide drivers from child processes, and from a
// second loader such as pyopencl's.
cl_int count_platforms(cl_uint& count) {
  char* const drivers = std::getenv("OCL_ICD_FILENAMES");
  const std::string whole = drivers != nullptr ? drivers : "";
  const cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (drivers != nullptr && whole != drivers) whole.copy(drivers, whole.size());
  return status;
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
  const double unit = is_intel_gpu(device) ? 0.125 : 1.0;
  return std::tuple(device.why_unusable.empty(), device.is_gpu, !device.shares_host_memory,
                    unit * device.compute_units * device.clock_mhz);
}

}  // namespace
}  // namespace detail

std::vector<DeviceInfo> list_devices() {
  // PoCL 3.1 reports no devices to a thread that asks while another's first query is still running.
  static std::mutex first_query;
  const std::lock_guard lock(first_query);
  return detail::translating_errors([] {
    std::vector<DeviceInfo> found;
    cl_uint platform_count = 0;
    const cl_int status = detail::count_platforms(platform_count);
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
