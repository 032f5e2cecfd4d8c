// The objects that operations run on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "gatefold/call.hpp"
#include "gatefold/config.hpp"
#include "gatefold/device.hpp"
#include "gatefold/view.hpp"

namespace gatefold {

namespace detail {
class ContextState;
class StreamState;
}  // namespace detail

/// Running totals of the slow things that a context and its streams did.
struct Statistics {
  std::int64_t programs_compiled = 0;    ///< From source.
  std::int64_t programs_from_cache = 0;  ///< From the disk cache.
  std::int64_t allocations = 0;          ///< Of scratch memory and packed weights.
};

/// One device, with its compiled programs and tuning. Copies share their state, and any thread may use them.
/// Whatever is made from a context keeps it alive, and anything may be destroyed with work in flight.
class GATEFOLD_EXPORT Context {
 public:
  /// Makes an OpenCL context on the device that `find_device` picks.
  explicit Context(std::string_view device_choice = {});
  /// Works in the caller's context, which it retains.
  Context(cl_context context, cl_device_id device);

  [[nodiscard]] cl_context get() const;
  [[nodiscard]] const DeviceInfo& device() const;
  /// Why this device cannot use a back end; empty if it can. May compile and run a small known-answer test.
  [[nodiscard]] std::string why_unavailable(Backend backend) const;
  [[nodiscard]] Statistics statistics() const;

  [[nodiscard]] const std::shared_ptr<detail::ContextState>& state() const { return state_; }

 private:
  std::shared_ptr<detail::ContextState> state_;
};

/// A device allocation, for programs that do not manage OpenCL buffers themselves. Copies share it.
class GATEFOLD_EXPORT Buffer {
 public:
  Buffer() = default;
  /// Uninitialised memory. Zero bytes give a null buffer.
  Buffer(const Context& context, std::size_t bytes);
  /// A copy of host memory, which is free to change once this returns.
  Buffer(const Context& context, std::span<const std::byte> contents);

  [[nodiscard]] cl_mem get() const { return memory_.get(); }

 private:
  std::shared_ptr<_cl_mem> memory_;
};

/// Pinned host memory, which a device copies without the driver's help. Copies share it. Like any host memory, it must
/// outlive the reads and writes that use it.
class GATEFOLD_EXPORT HostBuffer {
 public:
  HostBuffer() = default;
  /// Uninitialised memory.
  HostBuffer(const Context& context, std::size_t bytes);

  template <class Value = std::byte>
  [[nodiscard]] std::span<Value> as() const {
    return {static_cast<Value*>(memory_.get()), memory_ ? bytes_ / sizeof(Value) : 0};
  }

 private:
  std::shared_ptr<void> memory_;
  std::size_t bytes_ = 0;
};

/// A command queue, with the kernel objects and scratch memory of its calls. One thread uses it at a time.
/// Its calls run one after another, on an out-of-order queue too.
class GATEFOLD_EXPORT Stream {
 public:
  /// Makes an in-order queue.
  explicit Stream(const Context& context);
  /// Works on the caller's queue, which it retains. The queue belongs to the context and its device.
  Stream(const Context& context, cl_command_queue queue);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  [[nodiscard]] cl_command_queue get() const;
  [[nodiscard]] const Context& context() const;
  /// Device memory that the stream holds for its calls. It grows as needed and is freed with the stream.
  [[nodiscard]] std::int64_t scratch_bytes() const;

  /// Waits for everything on the queue.
  void finish();
  /// Copies from or to a buffer, `offset` bytes into it, after the stream's earlier calls. Waits for the copy.
  void read(Memory source, std::span<std::byte> destination, std::size_t offset = 0);
  void write(Memory destination, std::span<const std::byte> source, std::size_t offset = 0);
  /// The same without waiting. The host memory is in use until the copy is done, which `call.done`, `finish` or a later
  /// `read` shows.
  void enqueue_read(Memory source, std::span<std::byte> destination, std::size_t offset = 0, const Call& call = {});
  void enqueue_write(Memory destination, std::span<const std::byte> source, std::size_t offset = 0,
                     const Call& call = {});

  [[nodiscard]] detail::StreamState& state() { return *state_; }

 private:
  std::unique_ptr<detail::StreamState> state_;
};

}  // namespace gatefold
