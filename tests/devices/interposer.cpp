// Makes Intel's CPU runtime stand in for one kind of Intel or AMD GPU. Load it with LD_PRELOAD.
//
// GATEFOLD_TEST_SUB_GROUP_SIZE   The only sub-group size that the device reports.
// GATEFOLD_TEST_VECTOR_WIDTH     The floats in a register, to stand in for a CPU without AVX-512 instead.
// GATEFOLD_TEST_RADEON           A name such as gfx1100. The device then answers as AMD's driver does for that GPU.
// GATEFOLD_TEST_EMULATION        A file that defines the vendor's instructions. It precedes each program that uses
// them.
//                                With it, an Intel device claims XMX.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <string>

namespace {

constexpr cl_device_info amd_wavefront_width = 0x4043;
constexpr cl_device_info intel_sub_group_sizes = 0x4108;
constexpr cl_device_info intel_feature_capabilities = 0x4256;
constexpr cl_bitfield intel_feature_dpas = 2;

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

const std::string sub_group_size = setting("GATEFOLD_TEST_SUB_GROUP_SIZE");
const std::string vector_width = setting("GATEFOLD_TEST_VECTOR_WIDTH");
const std::string radeon = setting("GATEFOLD_TEST_RADEON");
const std::string emulation = setting("GATEFOLD_TEST_EMULATION");

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

template <class Value>
std::string bytes_of(Value value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::map<cl_device_info, std::string> device_answers() {
  if (!radeon.empty()) {
    return {{CL_DEVICE_NAME, radeon + '\0'},
            {CL_DEVICE_EXTENSIONS, std::string("cl_amd_device_attribute_query") + '\0'},
            {CL_DEVICE_VENDOR_ID, bytes_of<cl_uint>(0x1002)},
            {CL_DEVICE_TYPE, bytes_of<cl_device_type>(CL_DEVICE_TYPE_GPU)},
            {CL_DEVICE_MAX_COMPUTE_UNITS, bytes_of<cl_uint>(48)},
            {CL_DEVICE_MAX_CLOCK_FREQUENCY, bytes_of<cl_uint>(2371)},
            {CL_DEVICE_MAX_WORK_GROUP_SIZE, bytes_of<size_t>(256)},
            {CL_DEVICE_LOCAL_MEM_SIZE, bytes_of<cl_ulong>(65536)},
            {CL_DEVICE_SINGLE_FP_CONFIG, bytes_of<cl_bitfield>(CL_FP_FMA | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST)},
            {amd_wavefront_width, bytes_of<cl_uint>(32)}};
  }
  std::map<cl_device_info, std::string> answers;
  if (!sub_group_size.empty()) answers[intel_sub_group_sizes] = bytes_of<size_t>(std::stoul(sub_group_size));
  if (!vector_width.empty()) answers[CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT] = bytes_of<cl_uint>(std::stoi(vector_width));
  if (!emulation.empty()) {
    answers[intel_feature_capabilities] = bytes_of(intel_feature_dpas);
    answers[CL_DEVICE_EXTENSIONS] =
        std::string(
            "cl_intel_subgroups cl_intel_required_subgroup_size cl_intel_device_attribute_query "
            "cl_intel_subgroup_matrix_multiply_accumulate") +
        '\0';
  }
  return answers;
}

cl_int answer(const std::string& bytes, size_t room, void* value, size_t* size) {
  if (value != nullptr && room < bytes.size()) return CL_INVALID_VALUE;
  if (value != nullptr) bytes.copy(static_cast<char*>(value), bytes.size());
  if (size != nullptr) *size = bytes.size();
  return CL_SUCCESS;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t room, void* value, size_t* size) {
  static auto* const query = original<decltype(clGetPlatformInfo)>("clGetPlatformInfo");
  if (name != CL_PLATFORM_NAME || radeon.empty()) return query(platform, name, room, value, size);
  return answer(std::string("AMD Accelerated Parallel Processing") + '\0', room, value, size);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value, size_t* size) {
  static auto* const query = original<decltype(clGetDeviceInfo)>("clGetDeviceInfo");
  static const auto answers = device_answers();
  return answers.contains(name) ? answer(answers.at(name), room, value, size) : query(device, name, room, value, size);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** parts, const size_t* lengths,
                                     cl_int* status) {
  static auto* const create = original<decltype(clCreateProgramWithSource)>("clCreateProgramWithSource");
  std::string source;
  for (cl_uint i = 0; i < count; ++i) {
    source.append(parts[i], lengths != nullptr && lengths[i] != 0 ? lengths[i] : std::strlen(parts[i]));
  }
  if (!emulation.empty() && source.find(radeon.empty() ? "matrix_mad" : "__builtin_amdgcn") != std::string::npos) {
    const std::string macro = radeon.empty() ? "SIZE " + sub_group_size : radeon < "gfx12" ? "RDNA 3" : "RDNA 4";
    std::ifstream file(emulation);
    source.insert(0, "#define EMULATED_" + macro + "\n" + std::string(std::istreambuf_iterator<char>(file), {}));
  }
  const char* text = source.c_str();
  return create(context, 1, &text, nullptr, status);
}
