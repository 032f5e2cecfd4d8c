#include "runtime/stream_state.hpp"

#include "runtime/drivers.hpp"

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

Kernel* StreamState::find_kernel(const Program& program, const char* name) {
  const auto found = kernels_.find(program);
  if (found == kernels_.end()) return nullptr;
  const auto named = found->second.find(name);
  return named != found->second.end() ? &named->second : nullptr;
}

Kernel& StreamState::kernel(const Program& program, const char* name) {
  if (Kernel* known = find_kernel(program, name)) return *known;
  const cl::Kernel object(shared().program(program), name);
  const auto reported = static_cast<Index>(object.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(shared().device()));
  const DeviceInfo& device = shared().info();
  const Kernel made{object, {}, work_group_limit(device, reported), warm_up_of(program, device)};
  return kernels_[program].emplace(name, made).first->second;
}

}  // namespace gatefold::detail
