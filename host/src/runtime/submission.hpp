// The commands of one call. This is the only place that sets arguments and enqueues.
#pragma once

#include <span>
#include <type_traits>

#include "gatefold/call.hpp"
#include "runtime/stream_state.hpp"

namespace gatefold::detail {

/// Borrows a kernel argument until the launch.
struct Argument {
  const void* data;
  std::size_t bytes;
  bool is_buffer = false;

  Argument(const cl_mem& buffer) : data(&buffer), bytes(sizeof(cl_mem)), is_buffer(buffer != nullptr) {}
  Argument(const void* start, std::size_t size) : data(start), bytes(size) {}
  template <class Value>
  requires std::is_trivially_copyable_v<Value> Argument(const Value& value) : data(&value), bytes(sizeof(Value)) {}
};

struct Grid {
  Index work_groups;
  Index work_group_size;
};

/// Commands follow the call's wait list, and each other. Unless the call's action is `run`, kernels are built and
/// scratch memory is allocated, but nothing is launched.
class Submission {
 public:
  Submission(StreamState& stream, const Call& call);

  [[nodiscard]] StreamState& stream() const { return stream_; }
  [[nodiscard]] const DeviceInfo& device() const { return stream_.shared().info(); }
  [[nodiscard]] Action action() const { return action_; }
  [[nodiscard]] bool runs() const { return action_ == Action::run; }
  /// Whether to get ready for smaller calls too.
  [[nodiscard]] bool prepares() const { return action_ == Action::prepare; }

  /// Work that this call's commands must follow too.
  void follow(const cl::Event& event) { wait_.push_back(event.get()); }

  /// At least `bytes`, or null for none. Growing it loses its contents.
  cl_mem scratch(const Scratch& kind, Index bytes);
  [[nodiscard]] Index scratch_size(const Scratch& kind) const { return stream_.scratch_[kind.name].bytes; }
  /// The part that the last launch left without its fill, for the next to wipe. It is empty after growing.
  ByteRange& dirty(const Scratch& kind) { return stream_.scratch_[kind.name].dirty; }

  /// The table scratch, holding a copy of `contents`. Nothing is sent if it does already.
  cl_mem upload_table(std::span<const std::byte> contents);

  /// One work-item for each of `items` and a few more, for kernels that need no particular work-group.
  [[nodiscard]] Grid grid_for(Index items) const;

  void launch(Kernel& kernel, Grid grid, std::span<const Argument> arguments);
  void launch(Kernel& kernel, Grid grid, std::initializer_list<Argument> arguments) {
    launch(kernel, grid, std::span(arguments.begin(), arguments.size()));
  }

  /// These two wait until the copy is done.
  void read(cl_mem source, std::span<std::byte> destination);
  void write(cl_mem destination, std::span<const std::byte> source);

  /// Gives the caller its event. It comes last.
  void finish();

 private:
  /// `command(wait count, wait list, event)` is an OpenCL call. Returns its event, which is null unless someone needs
  /// it.
  template <class Command>
  const cl::Event& enqueue(const char* name, bool needs_event, const Command& command);

  StreamState& stream_;
  Action action_;
  cl_event* done_;
  std::vector<cl_event> wait_;  ///< For the first command.
  cl::Event latest_;
};

}  // namespace gatefold::detail
