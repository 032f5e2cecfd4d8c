// The public faces of ContextState and StreamState.

#include "gatefold/context.hpp"

#include <algorithm>

#include "refuse.hpp"
#include "runtime/submission.hpp"

namespace gatefold {
namespace {

using detail::refuse;
using detail::translating_errors;

std::shared_ptr<_cl_mem> make_buffer(const Context& context, std::size_t bytes, const std::byte* contents) {
  if (bytes == 0) return nullptr;
  if (bytes > static_cast<std::size_t>(context.device().max_allocation_bytes)) {
    refuse("buffer: the size is {} bytes, more than the device's largest allocation ({})", bytes,
           context.device().max_allocation_bytes);
  }
  return translating_errors([&] {
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0);
    cl::Buffer buffer(context.state()->context(), flags, bytes, const_cast<std::byte*>(contents));
    return std::shared_ptr<_cl_mem>(std::exchange(buffer(), nullptr), clReleaseMemObject);
  });
}

}  // namespace

Context::Context(std::string_view device_choice) {
  translating_errors([&] {
    const cl::Device device(find_device(device_choice).id, true);
    state_ = std::make_shared<detail::ContextState>(cl::Context(device), device);
  });
}

Context::Context(cl_context context, cl_device_id device) {
  if (context == nullptr || device == nullptr) refuse("context: the {} is null", context ? "device" : "context");
  translating_errors([&] {
    const cl::Context adopted(context, true);
    const std::vector<cl::Device> devices = adopted.getInfo<CL_CONTEXT_DEVICES>();
    if (std::none_of(devices.begin(), devices.end(), [&](const cl::Device& own) { return own.get() == device; })) {
      refuse("context: the device is not one of the context's");
    }
    state_ = std::make_shared<detail::ContextState>(adopted, cl::Device(device, true));
  });
}

cl_context Context::get() const { return state_->context().get(); }
const DeviceInfo& Context::device() const { return state_->info(); }
Statistics Context::statistics() const { return state_->statistics(); }

Buffer::Buffer(const Context& context, std::size_t bytes) : memory_(make_buffer(context, bytes, nullptr)) {}

Buffer::Buffer(const Context& context, std::span<const std::byte> contents)
    : memory_(make_buffer(context, contents.size(), contents.data())) {}

Stream::Stream(const Context& context) {
  translating_errors([&] {
    const cl::CommandQueue queue(context.state()->context(), context.state()->device());
    state_ = std::make_unique<detail::StreamState>(context, queue);
  });
}

Stream::Stream(const Context& context, cl_command_queue queue) {
  if (queue == nullptr) refuse("stream: the queue is null");
  translating_errors([&] {
    const cl::CommandQueue adopted(queue, true);
    if (adopted.getInfo<CL_QUEUE_CONTEXT>().get() != context.get() ||
        adopted.getInfo<CL_QUEUE_DEVICE>().get() != context.device().id) {
      refuse("stream: the queue belongs to another context or device");
    }
    state_ = std::make_unique<detail::StreamState>(context, adopted);
  });
}

Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

cl_command_queue Stream::get() const { return state_->queue().get(); }
const Context& Stream::context() const { return state_->context(); }
std::int64_t Stream::scratch_bytes() const { return state_->scratch_bytes(); }

void Stream::finish() {
  translating_errors([&] { state_->queue().finish(); });
}

void Stream::read(Memory source, std::span<std::byte> destination) {
  if (destination.empty()) return;
  translating_errors([&] { detail::Submission(*state_, {}).read(source.handle, destination); });
}

void Stream::write(Memory destination, std::span<const std::byte> source) {
  if (source.empty()) return;
  translating_errors([&] { detail::Submission(*state_, {}).write(destination.handle, source); });
}

}  // namespace gatefold
