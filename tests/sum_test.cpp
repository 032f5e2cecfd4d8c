// The sum.
#include <cmath>
#include <numeric>
#include <set>

#include "support/checks.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

/// The most inputs that one launch takes.
std::size_t launch_inputs(Stream& stream) { return SumTester(stream, {.inputs = 300}).explain({}).config.tile_k; }

void require_everywhere(SumTester& tester, double value) {
  check(tester);
  INFO(tester.describe());
  REQUIRE(tester.result(tester.y) == std::vector<double>(tester.y.elements(), value));
}

DEVICE_TEST_CASE("sum around the tile edges in every type", "[sum]") {
  for (const DataType type : floating_types) {
    SumCase problem{.shape = {100000}, .types = {type}, .output = type};
    // A work-group takes `tile_n` runs, of 4, 8 or 16 elements by device and type.
    const std::int64_t runs = SumTester(stream, problem).explain({}).config.tile_n;
    std::set<std::int64_t> sizes{0, 300007};
    for (const int run : {1, 4, 8, 16}) {
      for (const std::int64_t size : sizes_around(runs * run)) sizes.insert(size);
    }
    for (const Placement placement : {Placement::dense, Placement::odd}) {
      problem.placements = {placement};
      for (const std::int64_t size : sizes) {
        problem.shape = {size};
        check(SumTester(stream, problem));
      }
    }
  }
}

DEVICE_TEST_CASE("sum around the inputs of one launch", "[sum]") {
  const std::size_t limit = launch_inputs(stream);
  CHECK(limit >= 16);
  for (const std::int64_t inputs : sizes_around(static_cast<std::int64_t>(limit))) {
    check(SumTester(stream, {.inputs = static_cast<std::size_t>(inputs), .scaled = inputs != 1}));
  }
}

DEVICE_TEST_CASE("sum of mixed types and alignments", "[sum]") {
  for (const std::size_t inputs : {3, 40}) {
    check(SumTester(stream, {.shape = {4099},
                             .inputs = inputs,
                             .types = {f16, f32, bf16},
                             .output = inputs == 3 ? f32 : f16,
                             .placements = {Placement::dense, Placement::odd}}));
  }
}

DEVICE_TEST_CASE("sum of strided views", "[sum]") {
  for (const Shape& shape : {Shape{37, 129}, {5, 9, 64}, {300, 1}, {1, 1, 7}, {3, 0, 4}}) {
    for (const bool transposed : {false, true}) {
      check(SumTester(stream, {.shape = shape,
                               .placements = {Placement::aligned, Placement::odd, Placement::dense},
                               .some_transposed = transposed}));
    }
  }
  check(SumTester(stream, {.shape = {37, 129}, .inputs = 2, .some_transposed = true, .in_place = 1}));
}

DEVICE_TEST_CASE("sum of a repeated input and a broadcast one", "[sum]") {
  SumTester tester(stream, {.shape = {20, 33}});
  View broadcast = tester.inputs[1].view();
  broadcast.strides[0] = 0;
  tester.inputs[1] = tester.inputs[1].with_layout(broadcast);
  tester.inputs[2] = tester.inputs[0];
  check(tester);
}

DEVICE_TEST_CASE("sum in place on any input", "[sum][pitfalls]") {
  for (const std::size_t inputs : {std::size_t{5}, std::size_t{33}, 2 * launch_inputs(stream) + 1}) {
    for (const std::size_t output : {std::size_t{0}, inputs / 2, inputs - 1}) {
      SumTester tester(stream, {.inputs = inputs, .scaled = false, .in_place = output});
      for (std::size_t i = 0; i < inputs; ++i) tester.inputs[i].fill(static_cast<double>(i + 1));
      require_everywhere(tester, static_cast<double>(inputs * (inputs + 1) / 2));
    }
  }

  SumTester twice(stream, {.inputs = 2 * launch_inputs(stream) + 1, .in_place = 0});
  twice.inputs.back() = twice.y;
  check(twice);
}

DEVICE_TEST_CASE("sum keeps its scales along a chain", "[sum][pitfalls]") {
  for (const std::size_t inputs : {std::size_t{17}, launch_inputs(stream) + 1}) {
    SumTester tester(stream, {.inputs = inputs});
    for (const Tensor& input : tester.inputs) input.fill(1);
    std::iota(tester.scales.begin(), tester.scales.end(), 1.0F);
    require_everywhere(tester, static_cast<double>(inputs * (inputs + 1) / 2));
  }
}

DEVICE_TEST_CASE("sum rounds once", "[sum]") {
  // Next to 256, bf16 has steps of two: fewer than 256 of the small terms vanish in a rounding.
  SumTester tester(stream, {.shape = {50}, .inputs = 1025, .types = {bf16}, .output = bf16, .scaled = false});
  for (const Tensor& input : tester.inputs) input.fill(0x1p-8);
  tester.inputs.front().fill(256);
  require_everywhere(tester, 260);
}

DEVICE_TEST_CASE("sum adds in the order given", "[sum]") {
  SumTester tester(stream, {.inputs = 2 * launch_inputs(stream) + 1, .scaled = false});
  for (const Tensor& input : tester.inputs) input.fill(1);  // Each vanishes next to 2^25.
  tester.inputs.front().fill(0x1p25);
  tester.inputs[tester.inputs.size() - 2].fill(-0x1p25);
  tester.enqueue();
  REQUIRE(tester.result(tester.y) == std::vector<double>(tester.y.elements(), 1));
}

DEVICE_TEST_CASE("sum rounds to nearest even and converts every 16-bit value", "[sum]") {
  for (const DataType type : {f16, bf16}) {
    std::vector<std::uint32_t> patterns(1 << 16);
    std::iota(patterns.begin(), patterns.end(), 0);
    SumTester widen(stream, {.shape = {1 << 16}, .inputs = 1, .types = {type}, .scaled = false});
    widen.inputs.front().assign_bits(patterns);

    // Halfway between neighbours, from the subnormals of f16 to its overflow, and NaN.
    std::vector<double> ties = widen.inputs.front().values();
    for (std::size_t i = 0; i + 1 < ties.size(); ++i) ties[i] = (ties[i] + ties[i + 1]) / 2;
    ties.back() = 65520;
    SumTester narrow(stream, {.shape = {1 << 16}, .inputs = 1, .output = type, .scaled = false});
    narrow.inputs.front().assign(ties);
    element(narrow.inputs.front(), {0}).assign_bits({UINT32_MAX});

    for (SumTester* tester : {&widen, &narrow}) {
      tester->enqueue();
      const std::vector<double> actual = tester->result(tester->y);
      const std::vector<double> expected =
          Tensor(tester->y.type(), tester->y.shape(), tester->inputs.front().values()).values();
      for (std::size_t i = 0; i < actual.size(); ++i) {
        const bool may_flush = std::abs(tester->inputs.front().get(static_cast<std::int64_t>(i))) < 0x1p-126;
        if (actual[i] == expected[i] || may_flush || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
        FAIL(text("element ", i, " is ", actual[i], ", not ", expected[i], '\n', tester->describe()));
      }
    }
  }
  SUCCEED();
}

DEVICE_TEST_CASE("sum treats NaN and infinity as plain arithmetic does", "[sum]") {
  SumTester tester(stream, {});
  tester.scales = {1, -2, 0};
  tester.inputs[0].sliced(0, 0, 3).assign({infinity, infinity, nan});
  tester.inputs[1].sliced(0, 1, 1).fill(infinity);
  tester.inputs[2].sliced(0, 4, 2).assign({nan, infinity});
  check(tester);
}

DEVICE_TEST_CASE("sum compiles nothing when its scales change", "[sum]") {
  SumTester tester(stream, {});
  check(tester);
  const Statistics before = stream.context().statistics();
  for (const std::vector<float>& scales : {std::vector<float>{1, 1, 1}, {0, -1, 0.25F}}) {
    tester.scales = scales;
    check(tester);
  }
  require_unchanged(stream.context(), before);
}

DEVICE_TEST_CASE("sum of 10000 inputs", "[sum][long]") {
  for (const bool one_buffer : {false, true}) {
    check(SumTester(stream, {.shape = {70}, .inputs = 10000, .one_buffer = one_buffer}));
  }
}

}  // namespace
}  // namespace gatefold::test
