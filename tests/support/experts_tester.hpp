// The testers of `top_k` and of the expert layer.
#pragma once

#include <optional>

#include "reference/experts.hpp"
#include "support/tester.hpp"

namespace gatefold::test {

struct TopKCase {
  std::int64_t tokens = 37;
  std::int64_t experts = 8;
  RouterRule rule{.top_k = 2};
  DataType type = f32;
  std::optional<DataType> choice_bias{};
};

/// The logits take few values, so that ties are common and all else is far from one. Of a token with a NaN logit it
/// checks only the weights.
class TopKTester : public Tester {
 public:
  TopKTester(Stream& stream, const TopKCase& problem);

  TopK arguments();

  RouterRule rule;
  Tensor logits, choice_bias, expert_ids, weights;

 private:
  void invoke(Stream& stream, const Call& call) override { top_k(stream, arguments(), call); }
  [[nodiscard]] std::vector<Tensor> outputs() const override { return {expert_ids, weights}; }
  [[nodiscard]] std::vector<Expectation> expectations() const override;
};

enum class GateLayout { halves, interleaved, apart };

struct ExpertsCase {
  std::int64_t tokens = 3;
  std::int64_t experts = 6;
  std::int64_t hidden = 96;
  std::int64_t intermediate = 64;
  DataType type = f32;
  std::optional<reference::Storage> gate_up{};  ///< Dense in `type` if absent, and so is `down`.
  std::optional<reference::Storage> down{};
  GateLayout layout = GateLayout::halves;
  std::optional<SwigluClamp> clamp{};  ///< With it, the activation is clamped_swiglu.
  std::optional<DataType> biases{};    ///< Of the experts and of any router
  std::optional<RouterRule> rule{};    ///< With it the layer has a router, and otherwise a call has `top_k` ids.
  std::int64_t top_k = 2;
  DataType routing_type = f32;  ///< Of the router's matrix, or of the caller's weights
  Placement placement = Placement::aligned;
  bool in_place = false;
};

/// The weights depend only on the layer's own sizes and forms, so testers of other tokens may share a `layer`.
class ExpertsTester : public Tester {
 public:
  ExpertsTester(Stream& stream, const ExpertsCase& problem);

  ExpertTokens arguments();

  reference::Experts model;
  Tensor x, y, expert_ids, weights;
  std::optional<ExpertLayer> layer;  ///< Made from `model` on the first call, unless a test sets it.

 private:
  void invoke(Stream& stream, const Call& call) override;
  [[nodiscard]] std::vector<Tensor> outputs() const override { return {y}; }
  [[nodiscard]] std::vector<Expectation> expectations() const override;
};

}  // namespace gatefold::test
