// Threads on one context. They share nothing else and are only started and joined, so ThreadSanitizer sees every
// ordering even though this file is built without it.
#include <thread>

#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"

namespace gatefold::test {
namespace {

std::string first_fault(const Context& context, const Gru& model) {
  Stream stream(context);
  SumTester sum(stream, tiny_sum);
  ListedTester products(stream, {{20, 30, 40}, {5, 6, 7}});
  GruTester gru(stream, {});
  gru.model = model;
  for (Tester* tester : std::initializer_list<Tester*>{&sum, &products, &gru}) {
    tester->enqueue();
    if (std::string fault = tester->fault(); !fault.empty()) return fault;
  }
  return context.statistics().allocations > 0 ? "" : "no allocation was counted";
}

TEST_CASE("threads that need the same programs build each once", "[threads]") {
  const Sandbox sandbox;
  const Context context;
  Stream stream(context);
  GruTester owner(stream, {});
  const Gru model(stream, owner.weight_arguments());
  std::array<std::string, 4> faults;
  std::vector<std::thread> threads;
  for (std::string& fault : faults) threads.emplace_back([&] { fault = first_fault(context, model); });
  for (std::thread& thread : threads) thread.join();
  for (const std::string& fault : faults) require_no(fault);
  CHECK(context.statistics().programs_compiled == std::ssize(sandbox.files_in("cache")));
  CHECK(context.statistics().programs_from_cache == 0);
}

}  // namespace
}  // namespace gatefold::test
