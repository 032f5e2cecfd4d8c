// Every kernel of the portable and cpu back ends, on ragged problems that are small enough for Oclgrind.
//
// A full run takes every candidate, and any other the smallest of each kind.
#include <algorithm>
#include <set>

#include "safety/driver.hpp"
#include "support/checks.hpp"
#include "support/depth_tester.hpp"
#include "support/experts_tester.hpp"
#include "support/gru_training.hpp"
#include "support/routing_tester.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

/// The device's type decides between the back ends, and between the forms of the sum and of routing.
Stream stream_for(Backend backend) {
  const Context& shared = shared_context();
  const cl_device_type type = backend == Backend::cpu ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU;
  const Disguise disguise(CL_DEVICE_TYPE, &type, sizeof type);
  return Stream(Context(shared.get(), shared.device().id));
}

std::vector<Config> configs_for(Tester&& tester, Backend backend) {
  std::vector<Config> configs = tester.explain({.backend = backend}).candidates;
  if (full_run()) return configs;
  std::stable_sort(configs.begin(), configs.end(), [](const Config& a, const Config& b) {
    return a.tile_m * a.tile_n * a.tile_k < b.tile_m * b.tile_n * b.tile_k;
  });
  std::set<std::tuple<Strategy, int, bool, bool>> kinds;
  std::erase_if(configs, [&](const Config& config) {
    return !kinds.insert({config.strategy, config.on_chip, config.k_slices > 1, config.stages > 1}).second;
  });
  return configs;
}

Preference only(const Config& config) { return {.backend = config.backend, .config = config}; }

TEST_CASE("kernels of the gemm", "[.kernels]") {
  const Backend backend = GENERATE(Backend::portable, Backend::cpu);
  Stream stream = stream_for(backend);
  const auto listed = [&](std::int64_t depth) {
    return ListedTester(stream, {{19, 67, depth}, {3, 5, 0}}, {.transpose_a = true, .c = Addend::in_place});
  };
  for (const Config& config : configs_for(listed(1), backend)) check(listed(2 * config.tile_k + 3), only(config));

  const auto ragged = [&] {
    return RaggedTester(
        stream, {{5, 0, 2}, 10, 72, 3}, {.type = bf16, .transpose_b = true, .placement = Placement::aligned},
        {.bias = f16, .activation = Activation::swiglu, .gather = true, .scatter = true, .row_scale = true});
  };
  for (const Config& config : configs_for(ragged(), backend)) check(ragged(), only(config));
}

TEST_CASE("kernels of the gemm over depth, of packed weights and of the expert layer", "[.kernels]") {
  const Backend backend = GENERATE(Backend::portable, Backend::cpu);
  Stream stream = stream_for(backend);
  const auto over_depth = [&] { return DepthTester(stream, {{5, 0, 19}, 7, 9, 2}, {.transpose_a = true}); };
  check(over_depth(), only(configs_for(over_depth(), backend).front()));

  const auto packed = [&] {
    return RaggedTester(stream, {{3, 0, 1}, 11, 96, 1},
                        {.placement = Placement::aligned, .packed = reference::Storage{WeightFormat::q4_0}});
  };
  for (const Config& config : configs_for(packed(), backend)) check(packed(), only(config));

  const ExpertsCase layer{.tokens = 1, .experts = 3, .hidden = 32, .intermediate = 9, .rule = RouterRule{.top_k = 2}};
  check(ExpertsTester(stream, layer), {.backend = backend});
}

void check_gru_kernels(Backend backend, const GruCase& problem) {
  Stream stream = stream_for(backend);
  for (const Config& config : configs_for(GruTester(stream, problem), backend)) {
    GruTester tester(stream, problem);
    if (problem.state_rows) tester.inputs.state_rows.assign({2, -1, 0x1p31 - 1});
    check(tester, only(config));
  }
}

TEST_CASE("kernels of a gru stack", "[.kernels]") {
  check_gru_kernels(
      GENERATE(Backend::portable, Backend::cpu),
      {.steps = 2, .batch = 3, .input = 3, .hidden = 5, .layers = 2, .in_place = true, .state_rows = true});
}

TEST_CASE("kernels of a reset-before gru in both directions", "[.kernels]") {
  GruCase problem{.steps = 2, .batch = 3, .input = 9, .hidden = 13, .lengths = true, .attention = f32};
  problem.options = {.type = f16, .direction = Direction::bidirectional, .linear_before_reset = false};
  check_gru_kernels(GENERATE(Backend::portable, Backend::cpu), problem);
}

TEST_CASE("kernels of a projected lstm with masks and resets", "[.kernels]") {
  check_gru_kernels(GENERATE(Backend::portable, Backend::cpu), {.cell = Cell::lstm,
                                                                .steps = 2,
                                                                .batch = 3,
                                                                .input = 3,
                                                                .hidden = 7,
                                                                .projection = 5,
                                                                .layers = 2,
                                                                .options = {.layout = WeightLayout::onnx},
                                                                .peepholes = true,
                                                                .in_place = true,
                                                                .state_rows = true,
                                                                .mask = true,
                                                                .resets = true});
}

TEST_CASE("kernels of a plain rnn", "[.kernels]") {
  check_gru_kernels(GENERATE(Backend::portable, Backend::cpu),
                    {.cell = Cell::rnn, .steps = 2, .batch = 3, .input = 3, .hidden = 5, .lengths = true});
}

TEST_CASE("kernels of training", "[.kernels]") {
  Stream stream = stream_for(Backend::portable);
  const GruCase problem{.cell = Cell::lstm,
                        .steps = 2,
                        .batch = 3,
                        .input = 5,
                        .hidden = 9,
                        .projection = 5,
                        .layers = 2,
                        .options = {.type = bf16, .direction = Direction::bidirectional},
                        .batch_major = true,
                        .lengths = true,
                        .mask = true,
                        .resets = true};
  check(TrainingTester(stream, problem), {.backend = Backend::portable, .strategy = Strategy::cell});
}

TEST_CASE("kernels of the sum and of routing", "[.kernels]") {
  Stream stream = stream_for(GENERATE(Backend::portable, Backend::cpu));
  check(SumTester(stream, {.shape = {3, 37}, .inputs = 70, .types = {bf16, f32}, .some_transposed = true}));
  check(SumTester(stream, {.shape = {75}, .placements = {Placement::aligned}, .in_place = 1}));
  for (const std::int64_t tokens : {15, 300})
    check(RoutingTester(stream, {.tokens = tokens, .experts = 2, .bad_ids = true}));
}

}  // namespace
}  // namespace gatefold::test
