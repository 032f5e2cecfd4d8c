// The backward pass: for each layer from the top, the recurrence against time, and then GEMMs over all steps.
#pragma once

#include "rnn/launch.hpp"
#include "rnn/weights.hpp"

namespace gatefold::detail {

struct GradientTargets {
  View dx;
  std::span<const StoredCell> weights;  ///< Empty if none is wanted.
  bool accumulates;
};

/// The run's problem is the backward one. Its sequence has dy as y, the final states' gradients as the initial states,
/// and the other way round.
void enqueue_backward(const RnnRun& run, const GradientTargets& targets);

Program gradients_program(const RnnProblem& forward, const RnnFeatures& features);

}  // namespace gatefold::detail
