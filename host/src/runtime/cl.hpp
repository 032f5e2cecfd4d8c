// The C++ bindings of OpenCL, private to the library.
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
// The bindings' inline code depends on the macros above. In a namespace of our own, the linker cannot swap it for an
// application's copy that was built without exceptions.
#define cl gatefold_cl
#include <CL/opencl.hpp>

#include "gatefold/error.hpp"

namespace gatefold::detail {

/// The device cannot build or launch one program, though it may run others.
class Unfit : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// `clEnqueueNDRangeKernel failed with CL_OUT_OF_RESOURCES (-5)`
std::string describe(const cl::Error& error);

/// Runs `work`, and turns the bindings' exception into ours. Every public function that calls OpenCL goes through it.
template <class Work>
decltype(auto) translating_errors(Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const cl::Error& error) {
    throw DeviceError(describe(error));
  }
}

/// For the calls that the bindings would slow down or do not offer.
inline void check(cl_int status, const char* function) {
  if (status != CL_SUCCESS) throw cl::Error(status, function);
}

template <class Value>
Value memory_info(cl_mem buffer, cl_mem_info what) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles.
  check(clGetMemObjectInfo(buffer, what, sizeof(Value), &value, nullptr), "clGetMemObjectInfo");
  return value;
}

}  // namespace gatefold::detail
