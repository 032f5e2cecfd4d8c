// A queue, and what its calls reuse: kernel objects, scratch memory and state.
#pragma once

#include <any>
#include <list>
#include <map>
#include <unordered_map>

#include "runtime/context_state.hpp"
#include "runtime/drivers.hpp"

namespace gatefold::detail {

/// Names a buffer that a stream keeps between calls. An operation may define its own.
struct Scratch {
  std::string_view name;
  /// The word that fills a new one. Launches leave it so, but for `Submission::dirty`.
  std::optional<cl_uint> fill{};

  // Those that operations share. A call that runs another operation must leave that one's alone.
  static const Scratch work, tiles, table, counters;
};
inline constexpr Scratch Scratch::work{"work"};
inline constexpr Scratch Scratch::tiles{"tiles"};
inline constexpr Scratch Scratch::table{"table"};
inline constexpr Scratch Scratch::counters{"counters", 0};

struct ByteRange {
  Index start = 0;
  Index bytes = 0;
};

/// A kernel object, and the arguments that it holds from its last launch.
struct Kernel {
  cl::Kernel object;
  std::vector<std::vector<std::byte>> arguments;
  Index max_work_group_size = 0;
  WarmUp warm_up = WarmUp::none;
  Index warmed_work_groups = 0;  ///< Of its largest warm-up.
};

class StreamState {
 public:
  StreamState(Context context, cl::CommandQueue queue);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] ContextState& shared() const { return *context_.state(); }
  [[nodiscard]] const cl::CommandQueue& queue() const { return queue_; }
  [[nodiscard]] Index scratch_bytes() const;

  /// `name` is a string literal. The reference lasts as long as the stream. Throws `Unfit` if the build fails.
  Kernel& kernel(const Program& program, const char* name);
  /// Null unless the stream has made it already.
  Kernel* find_kernel(const Program& program, const char* name);

  /// The stream's one value of a type that the layers above define. It starts as `State()`.
  template <class State>
  State& state() {
    for (std::any& held : states_) {
      if (auto* found = std::any_cast<State>(&held)) return *found;
    }
    return states_.emplace_back().emplace<State>();
  }

 private:
  friend class Submission;

  struct ScratchBuffer {
    cl::Buffer buffer;
    Index bytes = 0;
    ByteRange dirty;
  };

  Context context_;
  cl::CommandQueue queue_;
  bool out_of_order_;
  cl::Event last_;  ///< On an out-of-order queue, what the next command follows.
  std::unordered_map<Program, std::map<std::string_view, Kernel>, ProgramHash> kernels_;
  std::map<std::string_view, ScratchBuffer> scratch_;
  std::vector<std::byte> table_contents_;
  std::list<std::any> states_;
};

}  // namespace gatefold::detail
