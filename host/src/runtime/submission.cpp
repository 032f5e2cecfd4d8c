#include "runtime/submission.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "refuse.hpp"

namespace gatefold::detail {
namespace {

void set_arguments(Kernel& kernel, std::span<const Argument> arguments) {
  kernel.arguments.resize(arguments.size());
  for (cl_uint index = 0; index < arguments.size(); ++index) {
    const Argument& argument = arguments[index];
    const auto* const bytes = static_cast<const std::byte*>(argument.data);
    std::vector<std::byte>& held = kernel.arguments[index];
    // A buffer is always set again, since a new one may have the handle of one that was released.
    if (!argument.is_buffer && held.size() == argument.bytes && std::memcmp(held.data(), bytes, held.size()) == 0)
      continue;
    held.clear();
    check(clSetKernelArg(kernel.object.get(), index, argument.bytes, bytes), "clSetKernelArg");
    if (!argument.is_buffer) held.assign(bytes, bytes + argument.bytes);
  }
}

}  // namespace

Submission::Submission(StreamState& stream, const Call& call)
    : stream_(stream), action_(call.action), done_(call.done) {
  if (action_ < Action::run || action_ > Action::compile) {
    refuse("action is number {}, not run, prepare, explain or compile", static_cast<int>(action_));
  }
  if (runs()) wait_.assign(call.wait.begin(), call.wait.end());
}

template <class Command>
const cl::Event& Submission::enqueue(const char* name, bool needs_event, const Command& command) {
  if (stream_.last_.get() != nullptr) wait_.push_back(stream_.last_.get());
  cl_event event = nullptr;
  const bool wants_event = needs_event || done_ != nullptr || stream_.out_of_order_;
  check(command(static_cast<cl_uint>(wait_.size()), wait_.empty() ? nullptr : wait_.data(),
                wants_event ? &event : nullptr),
        name);
  wait_.clear();
  latest_ = cl::Event(event);
  if (stream_.out_of_order_) stream_.last_ = latest_;
  return latest_;
}

// On NVIDIA's driver a fill that reaches gigabytes into a buffer hangs or faults, so those parts are copies.
void Submission::fill(cl_mem buffer, cl_uint word, Index bytes) {
  const Index part = std::min(bytes, 1024 * mebibyte);
  enqueue("clEnqueueFillBuffer", false, [&](auto... events) {
    return clEnqueueFillBuffer(stream_.queue_.get(), buffer, &word, sizeof word, 0, part, events...);
  });
  for (Index first = part; first < bytes; first += part) {
    enqueue("clEnqueueCopyBuffer", false, [&](auto... events) {
      return clEnqueueCopyBuffer(stream_.queue_.get(), buffer, buffer, 0, first, std::min(part, bytes - first),
                                 events...);
    });
  }
}

cl_mem Submission::scratch(const Scratch& kind, Index bytes) {
  if (bytes == 0) return nullptr;
  StreamState::ScratchBuffer& held = stream_.scratch_[kind.name];
  if (bytes <= held.bytes) return held.buffer.get();

  // Growing by at least a quarter keeps a run of ever larger calls from allocating each time.
  const Index roomy =
      std::min(round_up(std::max(bytes, held.bytes + held.bytes / 4), 4 * kibibyte), device().max_allocation_bytes);
  const Index size = std::max(round_up(bytes, sizeof(cl_uint)), roomy / 4 * 4);
  cl::Buffer grown = stream_.shared().allocate(size, "scratch memory");
  if (kind.fill) fill(grown.get(), *kind.fill, size);
  if (kind.name == Scratch::table.name) stream_.table_contents_.clear();
  held.buffer = std::move(grown);
  held.bytes = size;
  held.dirty = {};
  return held.buffer.get();
}

cl_mem Submission::upload_table(std::span<const std::byte> contents) {
  cl_mem table = scratch(Scratch::table, std::ssize(contents));
  std::vector<std::byte>& sent = stream_.table_contents_;
  if (!runs() || (contents.size() == sent.size() && std::memcmp(contents.data(), sent.data(), sent.size()) == 0)) {
    return table;
  }

  // The driver reads the copy at any time until the write is done, even after the stream is gone.
  using Copy = std::vector<std::byte>;
  auto copy = std::make_unique<Copy>(contents.begin(), contents.end());
  sent.clear();
  cl::Event written = enqueue("clEnqueueWriteBuffer", true, [&](auto... events) {
    return clEnqueueWriteBuffer(stream_.queue_.get(), table, CL_FALSE, 0, copy->size(), copy->data(), events...);
  });
  try {
    written.setCallback(
        CL_COMPLETE, [](cl_event, cl_int, void* owned) { delete static_cast<Copy*>(owned); }, copy.get());
  } catch (const cl::Error&) {
    written.wait();
    throw;
  }
  static_cast<void>(copy.release());
  sent.assign(contents.begin(), contents.end());
  return table;
}

Grid Submission::grid_for(Index items) const {
  const Index size = std::min(device().max_work_group_size, device().is_gpu ? 128 : 64);
  return {ceil_div(items, size), size, true};
}

// The caller's queue and buffers may be in use, so it takes neither. An idle launch is one in two dimensions.
void Submission::warm_up(Kernel& kernel, Grid grid, std::span<const Argument> arguments) {
  const bool idle = kernel.warm_up == WarmUp::idle;
  const bool wanted = idle || (kernel.warm_up == WarmUp::on_stand_ins && prepares());
  if (!wanted || in_dry_run_ || grid.work_groups <= kernel.warmed_work_groups) return;
  const cl::CommandQueue queue(stream_.shared().context(), stream_.shared().device());
  std::vector<Argument> own(arguments.begin(), arguments.end());
  std::vector<cl::Buffer> buffers(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (!own[i].is_buffer) continue;
    if (!idle) {
      // Zeros are safe as any data, index, counter or table.
      const auto bytes = memory_info<std::size_t>(*static_cast<const cl_mem*>(own[i].data), CL_MEM_SIZE);
      buffers[i] = cl::Buffer(stream_.shared().context(), CL_MEM_READ_WRITE, bytes);
      queue.enqueueFillBuffer(buffers[i], cl_uchar{0}, 0, bytes);
    }
    own[i] = Argument(buffers[i]());
  }
  set_arguments(kernel, own);
  const std::size_t local = grid.work_group_size;
  const auto range = [&](std::size_t items) { return idle ? cl::NDRange(items, 1) : cl::NDRange(items); };
  for (const std::size_t work_groups : {prepares() ? 1 : grid.work_groups, grid.work_groups}) {
    queue.enqueueNDRangeKernel(kernel.object, cl::NullRange, range(work_groups * local), range(local));
    queue.finish();
  }
  if (prepares()) kernel.warmed_work_groups = grid.work_groups;
}

void Submission::dry_run(const std::function<void()>& work) {
  const auto restore = [action = action_](Submission* self) {
    self->action_ = action;
    self->in_dry_run_ = false;
  };
  const std::unique_ptr<Submission, decltype(restore)> scope(this, restore);
  action_ = Action::compile;
  in_dry_run_ = true;
  work();
}

void Submission::launch(Kernel& kernel, Grid grid, std::span<const Argument> arguments) {
  if (const Index most = kernel.max_work_group_size; grid.work_group_size > most) {
    if (!grid.any_size) {
      throw Unfit(fmt::format("kernel {} needs {} work-items in a group, and the device allows it {}",
                              kernel.object.getInfo<CL_KERNEL_FUNCTION_NAME>(), grid.work_group_size, most));
    }
    grid = {ceil_div(grid.work_groups * grid.work_group_size, most), most};
  }
  if (!runs()) return warm_up(kernel, grid, arguments);
  if (grid.work_groups == 0) return;  // OpenCL 1.2 refuses an empty range.
  set_arguments(kernel, arguments);
  ++launches_;
  const std::size_t local = grid.work_group_size;
  const std::size_t global = grid.work_groups * local;
  enqueue("clEnqueueNDRangeKernel", false, [&](auto... events) {
    return clEnqueueNDRangeKernel(stream_.queue_.get(), kernel.object.get(), 1, nullptr, &global, &local, events...);
  });
}

void Submission::copy(cl_mem source, std::size_t offset, std::span<std::byte> destination, bool waits) {
  enqueue("clEnqueueReadBuffer", false, [&](auto... events) {
    return clEnqueueReadBuffer(stream_.queue_.get(), source, waits ? CL_TRUE : CL_FALSE, offset, destination.size(),
                               destination.data(), events...);
  });
}

void Submission::copy(cl_mem destination, std::size_t offset, std::span<const std::byte> source, bool waits) {
  const cl::Event& written = enqueue("clEnqueueWriteBuffer", waits, [&](auto... events) {
    return clEnqueueWriteBuffer(stream_.queue_.get(), destination, waits ? CL_TRUE : CL_FALSE, offset, source.size(),
                                source.data(), events...);
  });
  if (waits) written.wait();  // A blocking write may return as soon as the driver has its own copy.
}

void Submission::finish() {
  if (action_ == Action::explain) return;
  if (!wait_.empty() || (done_ != nullptr && latest_.get() == nullptr)) {
    enqueue("clEnqueueMarkerWithWaitList", false,
            [&](auto... events) { return clEnqueueMarkerWithWaitList(stream_.queue_.get(), events...); });
  }
  if (done_ == nullptr) return;
  // Another queue may wait for an event only once its command has been flushed.
  stream_.queue_.flush();
  *done_ = std::exchange(latest_(), nullptr);
}

}  // namespace gatefold::detail
