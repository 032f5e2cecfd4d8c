#include "runtime/stream_state.hpp"

namespace gatefold::detail {

StreamState::StreamState(Context context, cl::CommandQueue queue)
    : context_(std::move(context)),
      queue_(std::move(queue)),
      out_of_order_((queue_.getInfo<CL_QUEUE_PROPERTIES>() & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {}

Index StreamState::scratch_bytes() const {
  Index total = 0;
  for (const auto& [name, scratch] : scratch_) total += scratch.bytes;
  return total;
}

Kernel& StreamState::kernel(const Program& program, const char* name) {
  Kernel& kernel = kernels_[program][name];
  if (kernel.object.get() == nullptr) kernel.object = cl::Kernel(shared().program(program), name);
  return kernel;
}

}  // namespace gatefold::detail
