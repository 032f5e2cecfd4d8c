// What GATEFOLD_LOG prints.
#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/gru_tester.hpp"

namespace gatefold::test {
namespace {

TEST_CASE("child: explain a gru", "[.child]") {
  Stream stream{Context()};
  GruTester(stream, {}).explain({});
}

TEST_CASE("the log names no product that nobody asked for", "[log]") {
  Sandbox sandbox;
  sandbox.set("GATEFOLD_LOG", "1");
  const std::string log = Child("child: explain a gru").wait().err;
  CHECK_THAT(log, ContainsSubstring("gatefold: gru "));
  CHECK_THAT(log, !ContainsSubstring("gatefold: gemm "));
}

}  // namespace
}  // namespace gatefold::test
