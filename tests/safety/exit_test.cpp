// Objects that are still alive, and work that is still in flight, when the process ends.
#include <cstdlib>

#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"

namespace gatefold::test {
namespace {

constexpr int exit_code = 42;

struct Application {
  Stream stream{Context()};
  GruTester gru{stream, {.steps = 200}};
  ListedTester products{stream, {{20, 30, 40}, {5, 6, 7}}};

  void start() {
    // A driver may still compile at a kernel's first launch, and whether that survives exit() is up to the driver.
    gru.enqueue();
    products.enqueue();
    stream.finish();
    gru.enqueue();
    std::swap(products.products[0].alpha, products.products[1].alpha);
    products.enqueue();
  }
};

TEST_CASE("child: exit with static objects", "[.child]") {
  static Application application;
  application.start();
  std::exit(exit_code);
}

TEST_CASE("child: exit with objects that are never destroyed", "[.child]") {
  Application application;
  application.start();
  std::exit(exit_code);
}

TEST_CASE("a process may end with work in flight", "[exit]") {
  for (const char* name : {"child: exit with static objects", "child: exit with objects that are never destroyed"}) {
    const Outcome outcome = Child(name).wait();
    INFO(name << '\n' << outcome.err);
    CHECK(outcome.exit_code == exit_code);
  }
}

}  // namespace
}  // namespace gatefold::test
