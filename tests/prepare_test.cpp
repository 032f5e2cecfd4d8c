// Actions other than running, and what a call reports about its choice.
#include <algorithm>

#include "support/checks.hpp"
#include "support/experts_tester.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/routing_tester.hpp"
#include "support/samples.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

/// A stream of a new context, which has no programs yet, after `prepare` with the largest problem.
class Prepared {
 public:
  void prepare(Tester& largest, const Preference& prefer = {}) {
    prefer_ = prefer;
    largest.enqueue({.prefer = prefer, .action = Action::prepare});
    before_ = stream.context().statistics();
    require_no(largest.any_write());
    run(largest);
  }

  void run(Tester& tester) const {
    check(tester, prefer_);
    INFO(tester.describe());
    require_unchanged(stream.context(), before_);
  }
  void run(Tester&& tester) const { run(tester); }

  Stream stream{Context()};

 private:
  Preference prefer_;
  Statistics before_;
};

const GemmFormat aligned_bf16{.type = bf16, .placement = Placement::aligned};

DEVICE_TEST_CASE("after prepare a smaller listed gemm neither compiles nor allocates", "[gemm][prepare]") {
  Prepared prepared;
  ListedTester largest(prepared.stream, std::vector<GemmSize>(6, {300, 264, 520}), aligned_bf16);
  prepared.prepare(largest);
  const std::vector<GemmSize> lists[]{
      {{1, 8, 520}, {2, 8, 512}}, {{300, 7, 3}, {0, 8, 8}, {100, 100, 0}}, {{64, 64, 64}, {0, 8, 8}}};
  for (const auto& sizes : lists) prepared.run(ListedTester(prepared.stream, sizes, aligned_bf16));
}

DEVICE_TEST_CASE("after prepare a smaller ragged gemm neither compiles nor allocates", "[gemm][ragged][prepare]") {
  Prepared prepared;
  RaggedTester largest(prepared.stream, {{500, 20, 0, 300}, 264, 1032}, aligned_bf16);
  prepared.prepare(largest);
  for (const RaggedSize& size : {RaggedSize{{1, 0, 0, 1}, 264, 1032}, {{0, 820, 0, 0}, 64, 8}, {{5, 6}, 9, 1000, 3}}) {
    prepared.run(RaggedTester(prepared.stream, size, aligned_bf16));
  }
}

DEVICE_TEST_CASE("after prepare an expert layer takes fewer tokens without compiling or allocating",
                 "[experts][prepare]") {
  Prepared prepared;
  ExpertsCase problem{.tokens = 300, .rule = RouterRule{.top_k = 2}};
  ExpertsTester largest(prepared.stream, problem);
  prepared.prepare(largest);
  for (const std::int64_t tokens : {0, 1, 2, 5, 9, 17, 40, 299}) {
    problem.tokens = tokens;
    ExpertsTester smaller(prepared.stream, problem);
    smaller.layer = largest.layer;
    prepared.run(smaller);
  }
}

DEVICE_TEST_CASE("after prepare a shorter or narrower gru neither compiles nor allocates", "[gru][prepare]") {
  std::vector<Preference> preferences{{}};
  for (const Strategy strategy : device_strategies()) preferences.push_back({.strategy = strategy});
  for (const Preference& preference : preferences) {
    Prepared prepared;
    GruCase problem{.steps = 30, .batch = 70, .layers = 2, .options = {.type = bf16}, .placement = Placement::aligned};
    GruTester largest(prepared.stream, problem);
    prepared.prepare(largest, preference);
    for (const auto& [steps, batch] : {std::pair{30, 1}, {1, 70}, {7, 17}, {0, 5}, {1, 1}}) {
      problem.steps = steps;
      problem.batch = batch;
      problem.as_step = steps == 1;
      GruTester smaller(prepared.stream, problem);
      smaller.model = largest.model;
      prepared.run(smaller);
    }
  }
}

DEVICE_TEST_CASE("after prepare a gru's output may move by 16 bytes", "[gru][prepare]") {
  Stream own{Context()};
  GruTester tester(own, {.steps = 2, .batch = 2, .hidden = 32, .placement = Placement::dense});
  const Gru gru(own, tester.weight_arguments());
  const Buffer output(own.context(), 1024);
  const View x = tester.arguments().x;
  gru.run(own, {.x = x, .y = View(output, f32, {2, 2, 32})}, {.action = Action::prepare});
  const Statistics before = own.context().statistics();
  gru.run(own, {.x = x, .y = View(output, f32, {2, 2, 32}, 4)});
  own.finish();
  require_unchanged(own.context(), before);
}

DEVICE_TEST_CASE("after prepare a smaller sum or routing neither compiles nor allocates", "[sum][routing][prepare]") {
  Prepared prepared;
  SumTester largest_sum(prepared.stream, {.shape = {20000}, .inputs = 70});
  prepared.prepare(largest_sum);
  for (const std::int64_t size : {1, 4096, 19999})
    prepared.run(SumTester(prepared.stream, {.shape = {size}, .inputs = 70}));

  RoutingTester largest_routing(prepared.stream, {.tokens = 20000});
  prepared.prepare(largest_routing);
  for (const std::int64_t tokens : {1, 300}) prepared.run(RoutingTester(prepared.stream, {.tokens = tokens}));
}

DEVICE_TEST_CASE("after prepare a sum of fewer inputs neither compiles nor allocates", "[sum][prepare]") {
  Prepared prepared;
  SumTester largest(prepared.stream, {.inputs = 40});
  prepared.prepare(largest);
  const Statistics built = prepared.stream.context().statistics();
  CHECK(built.programs_compiled + built.programs_from_cache <= 10);
  for (std::size_t inputs = 1; inputs < 40; ++inputs) prepared.run(SumTester(prepared.stream, {.inputs = inputs}));
}

DEVICE_TEST_CASE("a prepared call does not take the largest shape's configuration for every size", "[gemm][prepare]") {
  Stream fresh{Context()};
  const Buffer a(fresh.context(), 8 << 20), d(fresh.context(), 8 << 20);
  const auto choose = [&](std::int64_t rows, Action action) {
    Choice choice;
    gemm(fresh, {.a = View(a, f32, {rows, 512}), .b = View(a, f32, {512, 512}), .d = View(d, f32, {rows, 512})},
         {.prefer = {.backend = Backend::portable}, .choice = &choice, .action = action});
    return choice;
  };
  const Config tall = choose(4096, Action::explain).config;
  REQUIRE(choose(1, Action::explain).config.tile_m < tall.tile_m);
  CHECK(choose(4096, Action::prepare).config == tall);
  CHECK(choose(4096, Action::explain).config == tall);
  CHECK(choose(1, Action::explain).source == "prepared");
  CHECK(choose(1, Action::explain).config.tile_m < tall.tile_m);
}

DEVICE_TEST_CASE("after prepare a slice of the same views does not compile", "[sum][gemm][prepare]") {
  Stream fresh{Context()};
  const std::array buffers{Buffer(fresh.context(), 1 << 16), Buffer(fresh.context(), 1 << 16),
                           Buffer(fresh.context(), 1 << 16)};
  const auto add = [&](std::int64_t pitch, std::int64_t rows, std::int64_t columns, Action action) {
    const auto view = [&](int i) {
      return View(buffers.at(i), f32, {4, pitch}).sliced(0, 0, rows).sliced(1, 0, columns);
    };
    const std::array inputs{view(0), view(1)};
    sum(fresh, {.inputs = inputs, .y = view(2)}, {.action = action});
  };
  const auto multiply = [&](std::int64_t m, std::int64_t k, Action action) {
    gemm(fresh,
         {.a = View(buffers[0], f32, {50, 33}).sliced(0, 0, m).sliced(1, 0, k),
          .b = View(buffers[1], f32, {33, 21}).sliced(0, 0, k),
          .d = View(buffers[2], f32, {50, 21}).sliced(0, 0, m)},
         {.action = action});
  };
  add(96, 4, 96, Action::prepare);
  add(99, 4, 90, Action::prepare);
  multiply(50, 33, Action::prepare);
  const Statistics before = fresh.context().statistics();
  add(96, 4, 48, Action::run);
  add(96, 3, 1, Action::run);
  add(99, 1, 90, Action::run);
  multiply(0, 33, Action::run);
  multiply(50, 0, Action::run);
  fresh.finish();
  require_unchanged(fresh.context(), before);
}

DEVICE_TEST_CASE("compile readies one call, writes nothing and pins no choice", "[prepare]") {
  for (const Sample& sample : samples()) {
    Stream fresh{Context()};
    const auto tester = sample.make(fresh);
    tester->enqueue({.prefer = sample.prefer, .action = Action::compile});
    INFO(tester->describe());
    const Statistics before = fresh.context().statistics();
    require_no(tester->any_write());
    CHECK(tester->enqueue({.prefer = sample.prefer}).source != "prepared");
    require_no(tester->fault());
    require_unchanged(fresh.context(), before);
  }
}

DEVICE_TEST_CASE("an unknown action is refused", "[prepare][refusal]") {
  for (const Sample& sample : samples()) {
    const auto tester = sample.make(stream);
    require_refusal(*tester, "action", [&] { tester->enqueue({.action = static_cast<Action>(77)}); });
  }
}

DEVICE_TEST_CASE("explain writes nothing and names what a run then uses", "[prepare]") {
  for (const Sample& sample : samples()) {
    const auto tester = sample.make(stream);
    const Choice explained = tester->explain(sample.prefer);
    INFO(tester->describe());
    const Statistics before = stream.context().statistics();
    const std::int64_t scratch = stream.scratch_bytes();
    CHECK(tester->explain(sample.prefer).config == explained.config);
    require_unchanged(stream.context(), before);
    CHECK(stream.scratch_bytes() == scratch);
    require_no(tester->any_write());
    CHECK(tester->enqueue({.prefer = sample.prefer}).config == explained.config);
    if (dynamic_cast<RoutingTester*>(tester.get()) != nullptr) continue;  // It has nothing to choose.

    CHECK_FALSE(explained.shape_class.empty());
    CHECK(std::count(explained.candidates.begin(), explained.candidates.end(), explained.config) == 1);
    CHECK(tester->explain({.config = explained.config}).source.starts_with("caller"));
    for (const Config& config : explained.candidates) {
      INFO(to_string(config));
      REQUIRE(parse_config(to_string(config)) == config);
      REQUIRE(accepts(*tester, {.config = config}));
    }
  }
}

}  // namespace
}  // namespace gatefold::test
