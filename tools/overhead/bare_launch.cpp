#include "bare_launch.hpp"

#include <sstream>
#include <stdexcept>

namespace gatefold::overhead {
namespace {

void require_success(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error("the empty kernel failed with error " + std::to_string(status));
}

std::string empty_kernel_source(const Launch& launch) {
  std::ostringstream types;
  std::ostringstream parameters;
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const KernelArgument& argument = launch.arguments[i];
    if (argument.is_buffer) {
      types << "typedef global char* Type" << i << ";\n";
    } else {
      types << "typedef struct { char bytes[" << argument.bytes.size() << "]; } Type" << i << ";\n";
    }
    parameters << (i == 0 ? "" : ", ") << "Type" << i << " argument" << i;
  }
  return types.str() + "kernel void empty(" + parameters.str() + ") {}\n";
}

}  // namespace

BareLaunch::BareLaunch(const Context& context, Launch launch) : launch_(std::move(launch)) {
  const std::string source = empty_kernel_source(launch_);
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  const std::shared_ptr<_cl_program> program(clCreateProgramWithSource(context.get(), 1, &text, nullptr, &status),
                                             clReleaseProgram);
  require_success(status);
  require_success(clBuildProgram(program.get(), 1, &context.device().id, "", nullptr, nullptr));
  kernel_.reset(clCreateKernel(program.get(), "empty", &status), clReleaseKernel);
  require_success(status);
}

void BareLaunch::enqueue(cl_command_queue queue) const {
  cl_uint index = 0;
  for (const KernelArgument& argument : launch_.arguments) {
    require_success(clSetKernelArg(kernel_.get(), index++, argument.bytes.size(), argument.bytes.data()));
  }
  require_success(clEnqueueNDRangeKernel(queue, kernel_.get(), 1, nullptr, &launch_.global_size, &launch_.local_size, 0,
                                         nullptr, nullptr));
}

}  // namespace gatefold::overhead
