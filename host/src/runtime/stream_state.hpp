// A queue, and what its calls reuse: kernel objects, scratch memory and choices.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "dispatch/request.hpp"
#include "runtime/context_state.hpp"

namespace gatefold::detail {

enum class Scratch {
  work,      ///< GRU states, or the carry of a chained sum.
  input,     ///< GRU: staged or projected input.
  layers,    ///< GRU: what one layer hands to the next.
  tiles,     ///< Partial tiles, or tensor maps.
  table,     ///< Listed GEMM groups.
  counters,  ///< All zeros between launches.
  exchange,  ///< GRU: all ones between launches, but for `StreamState::stale`.
  count,
};

struct ByteRange {
  Index start = 0;
  Index bytes = 0;
};

/// A kernel object, and the arguments that it holds from its last launch.
struct Kernel {
  cl::Kernel object;
  std::vector<std::vector<std::byte>> arguments;
};

class StreamState {
 public:
  StreamState(Context context, cl::CommandQueue queue);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] ContextState& shared() const { return *context_.state(); }
  [[nodiscard]] const cl::CommandQueue& queue() const { return queue_; }
  [[nodiscard]] Index scratch_bytes() const;

  /// `name` is a string literal. The reference lasts as long as the stream.
  Kernel& kernel(const Program& program, const char* name);

  /// The choices of earlier calls, and those that `Action::prepare` pinned.
  ChoiceMemory& choices() { return choices_; }

  /// The part of the exchange that the last launch used, and the next must wipe.
  ByteRange& stale() { return stale_; }

 private:
  friend class Submission;

  struct ScratchBuffer {
    cl::Buffer buffer;
    Index bytes = 0;
  };

  Context context_;
  cl::CommandQueue queue_;
  bool out_of_order_;
  cl::Event last_;  ///< On an out-of-order queue, what the next command follows.
  std::unordered_map<Program, std::map<std::string_view, Kernel>, ProgramHash> kernels_;
  std::array<ScratchBuffer, static_cast<std::size_t>(Scratch::count)> scratch_;
  std::vector<std::byte> table_contents_;
  ChoiceMemory choices_;
  ByteRange stale_;
};

}  // namespace gatefold::detail
