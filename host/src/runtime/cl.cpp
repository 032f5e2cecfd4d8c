#include "runtime/cl.hpp"

#include <fmt/format.h>

namespace gatefold::detail {
namespace {

std::string_view name_of(cl_int status) {
#define NAME(code) \
  case code:       \
    return #code
  switch (status) {
    NAME(CL_DEVICE_NOT_AVAILABLE);
    NAME(CL_COMPILER_NOT_AVAILABLE);
    NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    NAME(CL_OUT_OF_RESOURCES);
    NAME(CL_OUT_OF_HOST_MEMORY);
    NAME(CL_BUILD_PROGRAM_FAILURE);
    NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    NAME(CL_INVALID_VALUE);
    NAME(CL_INVALID_DEVICE);
    NAME(CL_INVALID_CONTEXT);
    NAME(CL_INVALID_COMMAND_QUEUE);
    NAME(CL_INVALID_MEM_OBJECT);
    NAME(CL_INVALID_WORK_GROUP_SIZE);
    NAME(CL_INVALID_EVENT_WAIT_LIST);
    NAME(CL_INVALID_EVENT);
    NAME(CL_INVALID_BUFFER_SIZE);
    default:
      return "an OpenCL error";
  }
#undef NAME
}

}  // namespace

std::string describe(const cl::Error& error) {
  return fmt::format("{} failed with {} ({})", error.what(), name_of(error.err()), error.err());
}

}  // namespace gatefold::detail
