// Sizes that no device holds. A stride of zero lets a small buffer claim them.
#include "support/checks.hpp"
#include "support/gru_tester.hpp"

namespace gatefold::test {
namespace {

constexpr std::int64_t longest_axis = (std::int64_t{1} << 31) - (1 << 16) - 1;

DEVICE_TEST_CASE("a slice whose offset overflows does not wrap into the buffer", "[sizes]") {
  const Buffer buffer(stream.context(), 64);
  View rows(buffer, f32, {8, 4});
  rows.strides[0] = std::int64_t{1} << 62;
  const std::array inputs{rows.at(4)};
  CHECK_THROWS_WITH(sum(stream, {.inputs = inputs, .y = View(buffer, f32, {4}, 8)}), ContainsSubstring("inputs[0]"));
  rows.rank = 7;
  CHECK_THROWS_AS(rows.sliced(6, 0, 0), InvalidArgument);
}

DEVICE_TEST_CASE("a gru whose sizes overflow or whose scratch cannot exist is refused", "[sizes]") {
  GruTester tester(stream, {.layers = 2, .options = {.direction = Direction::bidirectional}});
  tester.explain({});
  const auto run = [&](std::int64_t steps, std::int64_t batch, Strategy strategy) {
    View x = tester.arguments().x;
    x.sizes = {steps, batch, x.sizes[2]};
    x.strides = {0, 0, 1};
    tester.model->run(stream, {.x = x}, {.prefer = {.strategy = strategy}});
  };
  const std::int64_t scratch = stream.scratch_bytes();
  for (const Strategy strategy : {Strategy::cell, Strategy::unfused, Strategy::sequence}) {
    CHECK_THROWS_WITH(run((1 << 29) + 1, 1, strategy), ContainsSubstring("steps"));
    CHECK_THROWS_WITH(run(1 << 29, longest_axis, strategy), ContainsSubstring("steps"));
    CHECK_THROWS_WITH(run(1, longest_axis, strategy), ContainsSubstring("largest allocation"));
    CHECK(stream.scratch_bytes() == scratch);
  }
  CHECK_THROWS_WITH(run(1 << 29, 128, Strategy::cell), ContainsSubstring("largest allocation"));
  require_no(tester.any_write());
  check(tester);
}

DEVICE_TEST_CASE("weights that would pack into more than one allocation are refused", "[sizes]") {
  const Buffer buffer(stream.context(), 4);
  View matrix(buffer, f32, {3 << 20, 1 << 20});
  matrix.strides = {};
  const std::vector<GruWeights> weights(4096, {matrix, matrix});
  CHECK_THROWS_WITH(Gru(stream, weights), ContainsSubstring("largest allocation"));
}

}  // namespace
}  // namespace gatefold::test
