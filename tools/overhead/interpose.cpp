#include "interpose.hpp"

#include <dlfcn.h>

#include <set>
#include <utility>

namespace gatefold::overhead {
namespace {

enum class Mode { forward, record, drop };

Mode mode = Mode::forward;
std::set<cl_mem> buffers{nullptr};
std::vector<KernelArgument> pending;
std::vector<Launch> recorded;

template <class Function>
Function* from_loader(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void run_in(Mode during, const std::function<void()>& work) {
  mode = during;
  work();
  mode = Mode::forward;
}

KernelArgument copy_argument(const void* value, std::size_t size) {
  const auto* first = static_cast<const std::byte*>(value);
  const bool is_buffer = size == sizeof(cl_mem) && buffers.contains(*static_cast<const cl_mem*>(value));
  return {{first, first + size}, is_buffer};
}

}  // namespace

std::vector<Launch> record_launches(const std::function<void()>& work) {
  run_in(Mode::record, work);
  return std::exchange(recorded, {});
}

void drop_launches(const std::function<void()>& work) { run_in(Mode::drop, work); }

extern "C" {

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, std::size_t size, void* host_ptr, cl_int* errcode_ret) {
  static auto* const next = from_loader<decltype(::clCreateBuffer)>("clCreateBuffer");
  return *buffers.insert(next(context, flags, size, host_ptr, errcode_ret)).first;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint arg_index, std::size_t arg_size, const void* arg_value) {
  static auto* const next = from_loader<decltype(::clSetKernelArg)>("clSetKernelArg");
  if (mode == Mode::drop) return CL_SUCCESS;
  if (mode == Mode::record) pending.push_back(copy_argument(arg_value, arg_size));
  return next(kernel, arg_index, arg_size, arg_value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint work_dim, const std::size_t* offset,
                              const std::size_t* global_work_size, const std::size_t* local_work_size,
                              cl_uint num_events, const cl_event* wait_list, cl_event* event) {
  static auto* const next = from_loader<decltype(::clEnqueueNDRangeKernel)>("clEnqueueNDRangeKernel");
  if (mode == Mode::drop) return CL_SUCCESS;
  if (mode == Mode::record) recorded.push_back({std::exchange(pending, {}), *global_work_size, *local_work_size});
  return next(queue, kernel, work_dim, offset, global_work_size, local_work_size, num_events, wait_list, event);
}

}  // extern "C"

}  // namespace gatefold::overhead
