// Threads, streams and contexts that use the device at once.
#include <atomic>
#include <future>
#include <latch>

#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/samples.hpp"

namespace gatefold::test {
namespace {

/// Returns its first fault. Catch2's assertions are for the main thread only.
using Job = std::function<std::string()>;

void run_together(const std::vector<Job>& jobs) {
  std::latch start(std::ssize(jobs));
  std::vector<std::future<std::string>> faults;
  for (const Job& job : jobs) {
    faults.push_back(std::async(std::launch::async, [&] {
      start.arrive_and_wait();
      return job();
    }));
  }
  for (auto& fault : faults) require_no(fault.get());
}

DEVICE_TEST_CASE("threads compile and run every operation on one new context", "[concurrent][pitfalls]") {
  const Context context;
  const Job job = [&, all = samples()] {
    Stream own(context);
    for (const Sample& sample : all) {
      const auto tester = sample.make(own);
      tester->enqueue({.prefer = sample.prefer});
      if (std::string fault = tester->fault(); !fault.empty()) return fault;
    }
    return std::string();
  };
  run_together(std::vector(4, job));
}

DEVICE_TEST_CASE("threads run one model with different batches", "[gru][concurrent]") {
  GruTester owner(stream, {});
  const Gru model(stream, owner.weight_arguments());
  std::vector<Job> jobs;
  for (const Strategy strategy : device_strategies()) {
    jobs.emplace_back([&, strategy] {
      Stream own(shared_context());
      GruTester tester(own, {.batch = 7 + static_cast<int>(strategy)});
      tester.model = model;
      tester.enqueue({.prefer = {.strategy = strategy}});
      if (std::string fault = tester.fault(); !fault.empty()) return fault;
      return tester.drift({.strategy = strategy}, 20);
    });
  }
  run_together(jobs);
}

// Work-groups of a resident GRU wait for each other, so it must cope when other kernels hold part of the device.
void check_beside_gemms(Stream& stream, Preference preference) {
  const bool resident = runs_resident();
  if (resident) preference.strategy = Strategy::resident;
  const std::int64_t runs = setting("GATEFOLD_TEST_RUNS", resident ? 1000 : 50);
  const GruCase deep{.steps = 12,
                     .batch = 16,
                     .input = 64,
                     .hidden = 256,
                     .layers = 2,
                     .options = {.type = bf16},
                     .placement = Placement::dense,
                     .in_place = true,
                     .distinct_rows = 3};
  GruCase wide = deep;
  wide.layers = 1;
  wide.hidden = resident ? 768 : 128;

  Stream second(shared_context());
  Stream foreign{Context()};
  Stream beside(shared_context());
  GruTester grus[]{{stream, deep}, {second, wide}, {foreign, wide}};
  ListedTester product(beside, {{resident ? 4096 : 256, 1024, 128}}, {.type = bf16, .placement = Placement::dense});
  check(product);

  std::atomic<std::size_t> running = std::size(grus);
  std::vector<Job> jobs;
  for (GruTester& gru : grus) {
    check(gru, preference);
    jobs.emplace_back([&, alone = gru.rerun(preference)] {
      const std::shared_ptr<void> on_return(nullptr, [&](void*) { --running; });
      if (gru.rerun(preference) != alone) return "other bits than with the device to itself\n" + gru.describe();
      return gru.drift(preference, runs);
    });
  }
  jobs.emplace_back([&] {
    while (running > 0) {
      for (int i = 0; i < 8; ++i) product.enqueue();
      beside.finish();
    }
    return product.fault();
  });
  run_together(jobs);
}

DEVICE_TEST_CASE("grus on several streams and contexts beside gemms give the same bits", "[gru][concurrent]") {
  check_beside_gemms(stream, {});
  if (runs_resident()) check_beside_gemms(stream, {.backend = Backend::portable});
}

}  // namespace
}  // namespace gatefold::test
