// The least that a launch can cost.
#pragma once

#include <memory>

#include "gatefold/context.hpp"
#include "interpose.hpp"

namespace gatefold::overhead {

/// An empty kernel with a recorded launch's arguments and range.
class BareLaunch {
 public:
  BareLaunch(const Context& context, Launch launch);

  /// Sets every argument anew, and enqueues.
  void enqueue(cl_command_queue queue) const;

 private:
  Launch launch_;
  std::shared_ptr<_cl_kernel> kernel_;
};

}  // namespace gatefold::overhead
