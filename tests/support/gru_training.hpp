// The tester of a training pass and the backward pass that follows it.
#pragma once

#include "support/gru_tester.hpp"

namespace gatefold::test {

/// The gradients of the states take after the states: `h_n` and `c_n` give those that are read, `h0` and `c0` those
/// that are written, and with `in_place` they are the same. dy is absent without y, and NaN where y is zero by rule.
/// The call's configuration and choice are the backward pass's.
class TrainingTester : public RecurrentTester {
 public:
  TrainingTester(Stream& stream, const RecurrentCase& problem);

  RecurrentSequence sequence();
  /// Valid until the next call.
  RecurrentGradients gradient_arguments();
  /// From now on, the weights' gradients are added to random values.
  void accumulate();

  Tensor workspace;
  reference::OutputGradients given;
  Tensor dx, dh0, dc0;
  std::vector<reference::CellWeights> of_weights;
  std::optional<Config> forward_config;
  bool only_backward = false;

 private:
  void invoke(Stream& stream, const Call& call) override;
  [[nodiscard]] std::vector<Tensor> outputs() const override;
  [[nodiscard]] std::vector<Expectation> expectations() const override;

  std::vector<CellWeights> weight_views_;
  bool accumulates_ = false;
};

}  // namespace gatefold::test
