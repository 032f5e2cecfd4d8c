// PoCL compiles at a kernel's first launch, and keeps the result in its own cache folder.
#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/routing_tester.hpp"

namespace gatefold::test {
namespace {

std::int64_t compiled_by_driver() {
  const std::filesystem::recursive_directory_iterator files(std::getenv("POCL_CACHE_DIR"));
  return std::count_if(begin(files), end(files), [](const auto& file) { return file.path().extension() == ".so"; });
}

TEST_CASE("child: calls after prepare", "[.child]") {
  Stream stream{Context()};
  std::int64_t compiled = 0;
  const auto run = [&](auto&& tester, const Preference& prefer = {}) {
    check(tester, prefer);
    INFO(tester.describe());
    REQUIRE(compiled_by_driver() == compiled);
  };
  const auto prepare = [&](Tester& tester, const Preference& prefer = {}) {
    tester.enqueue({.prefer = prefer, .action = Action::prepare});
    require_no(tester.any_write());
    REQUIRE(compiled_by_driver() > compiled);
    compiled = compiled_by_driver();
    run(tester, prefer);
  };

  SumTester total(stream, {.shape = {5000}, .inputs = 4});
  prepare(total);
  run(SumTester(stream, {.shape = {3}, .inputs = 3}));

  RoutingTester routing(stream, {.tokens = 3000});
  prepare(routing);
  run(RoutingTester(stream, {.tokens = 1}));

  const GemmFormat format{.placement = Placement::aligned};
  ListedTester product(stream, {{12, 64, 8}}, format);
  prepare(product);
  run(ListedTester(stream, {{1, 7, 8}}, format));

  // These kernels have barriers.
  ListedTester list(stream, {{12, 64, 8}, {5, 8, 16}}, format);
  const Preference portable = list.pin({.backend = Backend::portable});
  prepare(list, portable);
  run(ListedTester(stream, {{1, 7, 8}, {2, 8, 8}}, format), portable);
  GruTester team(stream, {.steps = 3, .batch = 2, .input = 8, .hidden = 16, .placement = Placement::aligned});
  prepare(team, team.pin({.backend = Backend::portable, .strategy = Strategy::resident}));

  // The element-wise kernels of so many rows have a grid that PoCL counts as large.
  GruCase problem{.steps = 2, .batch = 9000, .input = 8, .hidden = 64, .placement = Placement::aligned};
  const Preference unfused{.strategy = Strategy::unfused};
  GruTester largest(stream, problem);
  prepare(largest, unfused);
  problem.batch = 3;
  GruTester smaller(stream, problem);
  smaller.model = largest.model;
  run(smaller, unfused);
}

DEVICE_TEST_CASE("after prepare the driver compiles nothing either", "[prepare]") {
  if (stream.context().device().platform != "Portable Computing Language") skip("the driver is not PoCL");
  Sandbox sandbox;
  sandbox.set("GATEFOLD_CACHE_DIR", "off");
  const Folder empty;
  sandbox.set("POCL_CACHE_DIR", empty.path(""));
  const Outcome outcome = Child("child: calls after prepare").wait();
  INFO(outcome.out << outcome.err);
  CHECK(outcome.exit_code == 0);
}

}  // namespace
}  // namespace gatefold::test
