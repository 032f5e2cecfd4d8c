// The public faces of ContextState and StreamState.

#include "gatefold/context.hpp"

#include <utility>

#include "refuse.hpp"
#include "runtime/submission.hpp"

namespace gatefold {
namespace {

using detail::refuse;
using detail::translating_errors;

std::shared_ptr<_cl_mem> make_buffer(const Context& context, std::size_t bytes, const std::byte* contents,
                                     cl_mem_flags flags = 0) {
  if (bytes == 0) return nullptr;
  if (bytes > static_cast<std::size_t>(context.device().max_allocation_bytes)) {
    refuse("buffer: the size is {} bytes, more than the device's largest allocation ({})", bytes,
           context.device().max_allocation_bytes);
  }
  return translating_errors([&] {
    flags |= CL_MEM_READ_WRITE | (contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0);
    cl::Buffer buffer(context.state()->context(), flags, bytes, const_cast<std::byte*>(contents));
    return std::shared_ptr<_cl_mem>(std::exchange(buffer(), nullptr), clReleaseMemObject);
  });
}

template <class Byte>
void copy(detail::StreamState& stream, Memory memory, std::span<Byte> host, std::size_t offset, bool waits,
          const Call& call) {
  translating_errors([&] {
    detail::Submission submission(stream, call);
    if (!host.empty()) {
      const char* const name = std::is_const_v<Byte> ? "write" : "read";
      if (memory.handle == nullptr) refuse("{}: the buffer is null", name);
      const auto size = detail::memory_info<std::size_t>(memory.handle, CL_MEM_SIZE);
      if (offset > size || host.size() > size - offset) {
        refuse("{}: {} bytes at offset {} pass the end of a buffer of {}", name, host.size(), offset, size);
      }
      if (submission.runs()) submission.copy(memory.handle, offset, host, waits);
    }
    submission.finish();
  });
}

}  // namespace

cl_context Context::get() const { return state_->context().get(); }
const DeviceInfo& Context::device() const { return state_->info(); }
Statistics Context::statistics() const { return state_->statistics(); }

Buffer::Buffer(const Context& context, std::size_t bytes) : memory_(make_buffer(context, bytes, nullptr)) {}

Buffer::Buffer(const Context& context, std::span<const std::byte> contents)
    : memory_(make_buffer(context, contents.size(), contents.data())) {}

// OpenCL pins memory by mapping a buffer that lives on the host.
HostBuffer::HostBuffer(const Context& context, std::size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  translating_errors([&] {
    const auto buffer = make_buffer(context, bytes, nullptr, CL_MEM_ALLOC_HOST_PTR);
    const auto queue = std::make_shared<cl::CommandQueue>(context.state()->context(), context.state()->device());
    memory_ = {queue->enqueueMapBuffer(cl::Buffer(buffer.get(), true), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes),
               [queue, buffer](void* mapped) {
                 clEnqueueUnmapMemObject(queue->get(), buffer.get(), mapped, 0, nullptr, nullptr);
               }};
  });
}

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

void Stream::read(Memory source, std::span<std::byte> destination, std::size_t offset) {
  copy(*state_, source, destination, offset, true, {});
}

void Stream::write(Memory destination, std::span<const std::byte> source, std::size_t offset) {
  copy(*state_, destination, source, offset, true, {});
}

void Stream::enqueue_read(Memory source, std::span<std::byte> destination, std::size_t offset, const Call& call) {
  copy(*state_, source, destination, offset, false, call);
}

void Stream::enqueue_write(Memory destination, std::span<const std::byte> source, std::size_t offset,
                           const Call& call) {
  copy(*state_, destination, source, offset, false, call);
}

}  // namespace gatefold
