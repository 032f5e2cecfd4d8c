// Links statically beside a copy of the OpenCL bindings that returns errors, and must still get Gatefold's exceptions.
#define CL_HPP_TARGET_OPENCL_VERSION 200
#include <CL/opencl.hpp>
#include <cstdio>
#include <gatefold/gatefold.hpp>

// Stands in for a failing driver, for this program and the library in it.
cl_int clFinish(cl_command_queue /*queue*/) { return CL_OUT_OF_RESOURCES; }

int main() {
  const cl::Device device(gatefold::find_device().id, true);
  const cl::Context context(device);
  const cl::CommandQueue queue(context, device);
  if (queue.finish() != CL_OUT_OF_RESOURCES) return 1;

  gatefold::Stream stream(gatefold::Context(context(), device()), queue());
  try {
    stream.finish();
    std::puts("the library's error was lost");
    return 1;
  } catch (const gatefold::DeviceError& error) {
    std::printf("caught: %s\n", error.what());
    return 0;
  }
}
