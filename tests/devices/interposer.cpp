// Makes Intel's CPU runtime stand in for one kind of Intel GPU. Load it with LD_PRELOAD.
//
// GATEFOLD_TEST_SUB_GROUP_SIZE   The only sub-group size that the device reports.
// GATEFOLD_TEST_VECTOR_WIDTH     The floats in a register, to stand in for a CPU without AVX-512 instead.
// GATEFOLD_TEST_MATRIX_MAD       A file that defines the XMX instruction. If set, the device claims XMX, and that file
//                                precedes each program that uses the instruction.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

namespace {

constexpr cl_device_info intel_sub_group_sizes = 0x4108;
constexpr cl_device_info intel_feature_capabilities = 0x4256;
constexpr cl_bitfield intel_feature_dpas = 2;

const char* sub_group_size() { return std::getenv("GATEFOLD_TEST_SUB_GROUP_SIZE"); }
const char* matrix_mad_file() { return std::getenv("GATEFOLD_TEST_MATRIX_MAD"); }

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value, size_t* size) {
  static auto* const query = original<decltype(clGetDeviceInfo)>("clGetDeviceInfo");
  const auto answer = [&](const void* bytes, size_t count) {
    if (value != nullptr && room < count) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, bytes, count);
    if (size != nullptr) *size = count;
    return CL_SUCCESS;
  };
  if (name == intel_sub_group_sizes && sub_group_size() != nullptr) {
    const size_t only = std::stoul(sub_group_size());
    return answer(&only, sizeof only);
  }
  if (const char* text = std::getenv("GATEFOLD_TEST_VECTOR_WIDTH");
      name == CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT && text != nullptr) {
    const auto width = static_cast<cl_uint>(std::stoul(text));
    return answer(&width, sizeof width);
  }
  if (name == intel_feature_capabilities && matrix_mad_file() != nullptr) {
    return answer(&intel_feature_dpas, sizeof intel_feature_dpas);
  }
  if (name == CL_DEVICE_EXTENSIONS && matrix_mad_file() != nullptr) {
    size_t length = 0;
    if (const cl_int status = query(device, name, 0, nullptr, &length); status != CL_SUCCESS) return status;
    std::string extensions(length, '\0');
    if (const cl_int status = query(device, name, length, extensions.data(), nullptr); status != CL_SUCCESS)
      return status;
    extensions.insert(0, "cl_intel_subgroup_matrix_multiply_accumulate ");
    return answer(extensions.data(), extensions.size());
  }
  return query(device, name, room, value, size);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** parts, const size_t* lengths,
                                     cl_int* status) {
  static auto* const create = original<decltype(clCreateProgramWithSource)>("clCreateProgramWithSource");
  std::string source;
  for (cl_uint i = 0; i < count; ++i) {
    source.append(parts[i], lengths != nullptr && lengths[i] != 0 ? lengths[i] : std::strlen(parts[i]));
  }
  if (matrix_mad_file() != nullptr && sub_group_size() != nullptr && source.find("matrix_mad") != std::string::npos) {
    std::ifstream file(matrix_mad_file());
    source.insert(0, "#define EMULATED_SIZE " + std::string(sub_group_size()) + "\n" +
                         std::string(std::istreambuf_iterator<char>(file), {}));
  }
  const char* text = source.c_str();
  return create(context, 1, &text, nullptr, status);
}
