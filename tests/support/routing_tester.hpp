// The tester of `route`.
#pragma once

#include <optional>

#include "support/tester.hpp"

namespace gatefold::test {

struct RoutingCase {
  std::int64_t tokens = 50;
  std::int64_t top_k = 2;
  std::int64_t experts = 8;
  std::optional<DataType> weights = f32;
  bool bad_ids = false;
};

class RoutingTester : public Tester {
 public:
  RoutingTester(Stream& stream, const RoutingCase& problem);

  Routing arguments();

  Tensor expert_ids, weights, offsets, gather, scatter, row_scale;

 private:
  void invoke(Stream& stream, const Call& call) override { route(stream, arguments(), call); }
  [[nodiscard]] std::vector<Tensor> outputs() const override;
  [[nodiscard]] std::vector<Expectation> expectations() const override;
};

}  // namespace gatefold::test
