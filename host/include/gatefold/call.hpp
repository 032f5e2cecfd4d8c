// The last argument of every operation.
#pragma once

#include <span>

#include "gatefold/config.hpp"
#include "gatefold/opencl.h"

namespace gatefold {

enum class Action {
  /// Enqueue the work. The call does not wait for it.
  run,
  /// Validate, choose, compile and allocate, but enqueue no work. Later calls on the stream that differ only by
  /// smaller sizes take the best of the configurations that it readied, so they neither compile nor allocate.
  prepare,
  /// Only validate and choose. `done` is left alone.
  explain,
  /// Like `prepare`, but for exactly this call: it compiles less, and later calls choose as if it had not been made.
  compile,
};

struct Call {
  std::span<const cl_event> wait{};  ///< The work starts after these events.
  cl_event* done = nullptr;          ///< Receives an event that covers all of the work. The caller releases it.
  Preference prefer{};
  Choice* choice = nullptr;  ///< Receives what was chosen.
  Action action = Action::run;
};

}  // namespace gatefold
