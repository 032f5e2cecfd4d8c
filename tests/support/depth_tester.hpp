// The tester of the GEMM grouped over depth.
#pragma once

#include "support/gemm_tester.hpp"

namespace gatefold::test {

struct DepthSize {
  std::vector<std::int64_t> group_depths;
  std::int64_t m, n;
  std::int64_t tail_depth = 0;  ///< Past the last offset. It is poison.
};

/// A weight gradient has `transpose_a` and not `transpose_b`.
class DepthTester : public Tester {
 public:
  DepthTester(Stream& stream, const DepthSize& size, const GemmFormat& format = {});

  DepthGemm arguments();

  reference::Product product;
  Tensor d;

 private:
  void invoke(Stream& stream, const Call& call) override { depth_gemm(stream, arguments(), call); }
  [[nodiscard]] std::vector<Tensor> outputs() const override { return {d}; }
  [[nodiscard]] std::vector<Expectation> expectations() const override;
};

}  // namespace gatefold::test
