// Routing and the expert layer.
#include "c_api/fixture.hpp"

namespace gatefold::test {
namespace {

TEST_CASE_METHOD(Fixture, "C: routing") {
  const Array ids = integers({1, 0, 0, 2}), weights = floats({2, 2}), row_scale = floats({4});
  const Array offsets = integers({9, 9, 9}), gather = integers({9, 9, 9, 9}), scatter = integers({9, 9, 9, 9});
  const gatefold_route_args args{
      gatefold_view_2d(ids.buffer.get(), GATEFOLD_I32, 2, 2), weights.c, offsets.c, gather.c, scatter.c, row_scale.c};
  require_same(
      {offsets, gather, scatter, row_scale}, [&] { return gatefold_route(c_stream.get(), &args, nullptr); },
      [&] {
        route(stream, {View(ids.buffer, DataType::i32, {2, 2}), weights.view, offsets.view, gather.view, scatter.view,
                       row_scale.view});
      });
}

TEST_CASE_METHOD(Fixture, "C: top-k, with every part of a rule and with none") {
  const std::pair<gatefold_router_rule, RouterRule> rules[]{
      {{2, GATEFOLD_SCORING_SIGMOID, 1, 4, 2, &three}, {2, Scoring::sigmoid, false, 4, 2, 3}},
      {{2, 0, 0, 0, 0, {}}, {2}}};
  for (const auto& rule : rules) {
    const Array logits = floats({9, 16}), bias = floats({16}), ids = integers(9, std::vector(18, -1)),
                weights = floats({9, 2});
    const gatefold_top_k_args args{logits.c, bias.c, ids.c, weights.c, rule.first};
    require_same(
        {ids, weights}, [&] { return gatefold_top_k(c_stream.get(), &args, nullptr); },
        [&] {
          top_k(stream, {logits.view, bias.view, ids.view, weights.view, rule.second});
        });
  }
}

TEST_CASE_METHOD(Fixture, "C: an expert layer with a router, filled in two parts") {
  const auto gate_up = int4(2, 64, 32), down = int4(2, 32, 32);
  const Array gate_up_bias = floats({2, 64}), down_bias = floats({2, 32});
  const Array router = floats({4, 32}), router_bias = floats({4}), choice_bias = floats({4});
  const gatefold_experts_weights c_weights{gate_up.first, {}, {}, down.first, gate_up_bias.c, down_bias.c, 1};
  const gatefold_router c_router{router.c, router_bias.c, choice_bias.c, {3, GATEFOLD_SCORING_SIGMOID, 0, 0, 0, &two}};
  const gatefold_swiglu_clamp clamp{2, 3};
  const gatefold_experts_options options{GATEFOLD_ACTIVATION_CLAMPED_SWIGLU, &clamp, &c_router, 4};
  gatefold_experts* created = nullptr;
  require_success(gatefold_experts_create(c_stream.get(), &c_weights, &options, nullptr, &created));
  const Owned<gatefold_experts> c_layer(created, gatefold_experts_destroy);
  require_success(gatefold_experts_fill(c_stream.get(), created, 2, &c_weights, nullptr));

  const ExpertWeights weights{gate_up.second, {}, {}, down.second, gate_up_bias.view, down_bias.view, true};
  const RouterRule rule{.top_k = 3, .scoring = Scoring::sigmoid, .scale = 2};
  ExpertLayer layer(
      stream, weights,
      {Activation::clamped_swiglu, {2, 3}, Router{router.view, router_bias.view, choice_bias.view, rule}, 4});
  layer.fill(stream, 2, weights);
  gatefold_experts_info info{};
  require_success(gatefold_experts_describe(created, &info));
  REQUIRE(info.bytes == layer.bytes());

  const Array x = floats({2, 32}), y = floats({2, 32});
  const gatefold_experts_run_args args{x.c, y.c, {}, {}};
  require_same(
      {y}, [&] { return gatefold_experts_run(c_stream.get(), created, &args, nullptr); },
      [&] {
        layer.run(stream, {x.view, y.view});
      });
}

TEST_CASE_METHOD(Fixture, "C: an expert layer with the default options, on the caller's ids") {
  const auto gate = int4(3, 32, 32), up = int4(3, 32, 32), down = int4(3, 32, 32);
  const gatefold_experts_weights c_weights{{}, gate.first, up.first, down.first, {}, {}, 0};
  const ExpertLayer layer(stream, {.gate = gate.second, .up = up.second, .down = down.second});
  const gatefold_experts_options zeroed{};
  for (const gatefold_experts_options* options : {&zeroed, {}}) {
    gatefold_experts* created = nullptr;
    require_success(gatefold_experts_create(c_stream.get(), &c_weights, options, nullptr, &created));
    const Owned<gatefold_experts> c_layer(created, gatefold_experts_destroy);
    const Array x = floats({2, 32}), y = floats({2, 32}), ids = integers(2, {2, 0, 1, -1}), weights = floats({2, 2});
    const gatefold_experts_run_args args{x.c, y.c, ids.c, weights.c};
    require_same(
        {y}, [&] { return gatefold_experts_run(c_stream.get(), created, &args, nullptr); },
        [&] {
          layer.run(stream, {x.view, y.view, ids.view, weights.view});
        });
  }
}

}  // namespace
}  // namespace gatefold::test
