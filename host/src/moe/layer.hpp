// An expert layer's weights, and the launches that run it.
#pragma once

#include "gatefold/experts.hpp"
#include "gemm/packed.hpp"

namespace gatefold::detail {

struct ExpertState {
  PackedState gate_up;  ///< The gate's columns first.
  PackedState down;
  std::optional<PackedState> router;
  RouterRule rule;
  Activation activation;
  SwigluClamp clamp;
  /// All biases share it, in f32, since each buffer makes a launch dearer.
  cl::Buffer biases{};
  Index bias_bytes = 0;
  View gate_up_bias{}, down_bias{}, router_bias{}, choice_bias{};
};

/// Chooses and enqueues. `buffers_aligned` is `Checker`'s.
void dispatch_experts(Submission& submission, const Call& call, const ExpertState& layer, const ExpertTokens& tokens,
                      bool buffers_aligned);

}  // namespace gatefold::detail
