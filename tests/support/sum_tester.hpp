// The tester of the sum.
#pragma once

#include <optional>

#include "support/tester.hpp"

namespace gatefold::test {

struct SumCase {
  Shape shape{1000};
  std::size_t inputs = 3;
  std::vector<DataType> types{f32};  ///< The inputs take these in turn, and so for placements.
  DataType output = f32;
  std::vector<Placement> placements{Placement::odd};  ///< The output has the first.
  bool scaled = true;
  bool some_transposed = false;           ///< Every other input has its last two axes exchanged in memory.
  bool one_buffer = false;                ///< For all inputs, which then have the first type and placement.
  std::optional<std::size_t> in_place{};  ///< The input that is also the output.
  std::uint64_t seed = 1;
};

class SumTester : public Tester {
 public:
  SumTester(Stream& stream, const SumCase& problem);

  std::vector<View> input_views();

  std::vector<Tensor> inputs;
  std::vector<float> scales;
  Tensor y;

 private:
  void invoke(Stream& stream, const Call& call) override { sum(stream, {input_views(), scales, mirror.view(y)}, call); }
  [[nodiscard]] std::vector<Tensor> outputs() const override { return {y}; }
  [[nodiscard]] std::vector<Expectation> expectations() const override;
};

}  // namespace gatefold::test
