// From top-k choices to the tables of a ragged GEMM.
#include "support/checks.hpp"
#include "support/routing_tester.hpp"

namespace gatefold::test {
namespace {

DEVICE_TEST_CASE("routing sorts by expert and position", "[routing]") {
  for (const std::int64_t tokens : {0, 1, 31, 257, 4099}) {
    for (const std::int64_t experts : {1, 8, 129}) {
      for (const std::int64_t top_k : {1, 6}) check(RoutingTester(stream, {tokens, top_k, experts}));
    }
  }
}

DEVICE_TEST_CASE("routing with weights of each type or none", "[routing]") {
  for (const std::optional<DataType> weights : {std::optional{f16}, {bf16}, {}})
    check(RoutingTester(stream, {.weights = weights}));
}

DEVICE_TEST_CASE("routing puts bad ids last", "[routing][garbage]") {
  for (const std::int64_t tokens : {3, 5000}) check(RoutingTester(stream, {.tokens = tokens, .bad_ids = true}));
}

DEVICE_TEST_CASE("routing of many tokens and of many experts", "[routing][long]") {
  check(RoutingTester(stream, {.tokens = 70001, .top_k = 8, .experts = 256}));
  check(RoutingTester(stream, {.tokens = 3000, .experts = 65536}));
  // Comparing every choice with every expert would take 2^37 steps.
  check(RoutingTester(stream, {.tokens = 1 << 17, .top_k = 2, .experts = 1 << 19, .bad_ids = true}));
  check(RoutingTester(stream, {.tokens = 0, .experts = 1 << 19}));
}

}  // namespace
}  // namespace gatefold::test
