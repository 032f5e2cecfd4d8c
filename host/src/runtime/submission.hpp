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
  bool any_size = false;  ///< Whether more and smaller work-groups would do.
};

/// Commands follow the call's wait list, and each other. Unless the call's action is `run`, kernels are built and
/// scratch memory is allocated, but no work is launched.
class Submission {
 public:
  Submission(StreamState& stream, const Call& call);

  [[nodiscard]] StreamState& stream() const { return stream_; }
  [[nodiscard]] const DeviceInfo& device() const { return stream_.shared().info(); }
  [[nodiscard]] Action action() const { return action_; }
  [[nodiscard]] bool runs() const { return action_ == Action::run; }
  /// Whether to get ready for smaller calls too.
  [[nodiscard]] bool prepares() const { return action_ == Action::prepare; }

  [[nodiscard]] Index launches() const { return launches_; }
  [[nodiscard]] bool in_dry_run() const { return in_dry_run_; }

  /// Calls `work` as if the action were `compile`. What it would throw in a run, it throws before any launch.
  void dry_run(const std::function<void()>& work);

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

  /// Throws `Unfit` if the kernel does not allow the work-group. To prepare, launch every kernel that a smaller call
  /// might, with its largest grid: some drivers compile only then.
  void launch(Kernel& kernel, Grid grid, std::span<const Argument> arguments);
  void launch(Kernel& kernel, Grid grid, std::initializer_list<Argument> arguments) {
    launch(kernel, grid, std::span(arguments.begin(), arguments.size()));
  }

  /// Zeroes the start of a buffer, in whole words.
  void clear(cl_mem buffer, Index bytes) { fill(buffer, 0, bytes); }

  /// To the host, or from it if its bytes are constant.
  void copy(cl_mem source, std::size_t offset, std::span<std::byte> destination, bool waits);
  void copy(cl_mem destination, std::size_t offset, std::span<const std::byte> source, bool waits);

  /// Gives the caller its event. It comes last.
  void finish();

 private:
  /// `command(wait count, wait list, event)` is an OpenCL call. Returns its event, which is null unless someone needs
  /// it.
  template <class Command>
  const cl::Event& enqueue(const char* name, bool needs_event, const Command& command);
  void fill(cl_mem buffer, cl_uint word, Index bytes);
  void warm_up(Kernel& kernel, Grid grid, std::span<const Argument> arguments);

  StreamState& stream_;
  Action action_;
  bool in_dry_run_ = false;
  Index launches_ = 0;
  cl_event* done_;
  std::vector<cl_event> wait_;  ///< For the first command.
  cl::Event latest_;
};

}  // namespace gatefold::detail
