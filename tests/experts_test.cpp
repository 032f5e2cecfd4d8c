// The router's choice, and the expert layer.
#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "reference/transfer.hpp"
#include "support/experts_tester.hpp"
#include "support/spoiler.hpp"

namespace gatefold::test {
namespace {

using reference::Storage;

constexpr RouterRule mixtral{.top_k = 2};
constexpr RouterRule deepseek{.top_k = 4, .scoring = Scoring::sigmoid, .groups = 4, .top_groups = 2, .scale = 2.5F};

using Counts = std::vector<std::int64_t>;

/// A CPU's runtime is slow to compile `portable`'s tiles, which the GEMM's own cases cover.
Counts few_and_many(const Preference& prefer) {
  return prefer.backend == Backend::portable && !full_run() ? Counts{3} : Counts{3, 150};
}

/// For a form that only the two launches of a few tokens have code of their own for.
Counts mainly_few() { return full_run() ? Counts{3, 150} : Counts{3}; }

DEVICE_TEST_CASE("top_k of any sizes, where the lower index wins a tie", "[experts][top_k]") {
  for (const std::int64_t experts : {1, 2, 33, 128, 257, 4096}) {
    for (const int top_k : {1, 8, 64}) {
      if (top_k <= experts) check(TopKTester(stream, {.tokens = 5, .experts = experts, .rule = {top_k}}));
    }
  }
  for (const std::int64_t tokens : {0, 1, 1031}) check(TopKTester(stream, {.tokens = tokens, .rule = {8}}));
  TopKTester all_equal(stream, {.tokens = 1, .experts = 300, .rule = {3}});
  all_equal.logits.fill(0.5);
  check(all_equal);
  CHECK(all_equal.result(all_equal.expert_ids) == std::vector<double>{0, 1, 2});
}

DEVICE_TEST_CASE("top_k by each rule, and in each type", "[experts][top_k]") {
  check(TopKTester(stream, {.rule = {.top_k = 3, .renormalise = false, .scale = -2}}));
  check(TopKTester(stream, {.rule = {.top_k = 3, .scoring = Scoring::sigmoid, .renormalise = false}}));
  check(TopKTester(stream, {.experts = 40, .rule = {5}, .type = f16, .choice_bias = bf16}));
  check(TopKTester(stream, {.experts = 32, .rule = deepseek}));
  check(TopKTester(stream,
                   {.experts = 256, .rule = {8, Scoring::sigmoid, true, 8, 4}, .type = bf16, .choice_bias = f32}));
  check(TopKTester(stream, {.experts = 21, .rule = {6, Scoring::softmax, true, 7, 2}}));
  check(TopKTester(stream, {.experts = 4096, .rule = {8, Scoring::sigmoid, true, 128, 100}}));
}

DEVICE_TEST_CASE("a group is scored by its two best, and the bias reaches no weight", "[experts][top_k]") {
  TopKTester tester(stream,
                    {.tokens = 1, .experts = 6, .rule = {2, Scoring::sigmoid, false, 2, 1}, .choice_bias = f32});
  tester.logits.assign({9, -9, -9, 0, 0, 0});
  // With a bias below zero, the experts of the other group would win if they only counted as zero.
  tester.choice_bias.assign({-2, -2, -2, -2, -1.75, -1.5});
  check(tester);
  CHECK(tester.result(tester.expert_ids) == std::vector<double>{5, 4});
  CHECK(tester.result(tester.weights)[0] == Approx(0.5));
}

DEVICE_TEST_CASE("top_k takes huge logits, and minus infinity for a barred expert", "[experts][top_k]") {
  TopKTester tester(stream, {.tokens = 3, .experts = 4});
  tester.logits.assign({1e4, 1e4 + 1, 0, 1e4 - 1, -1e4, -1e4 - 2, -1e4 - 1, -2e4, -infinity, 1, -infinity, 2});
  check(tester);
}

DEVICE_TEST_CASE("scores too small for a float still give their weights", "[experts][top_k]") {
  TopKTester tester(stream, {.tokens = 1, .experts = 3, .rule = {.top_k = 2, .scoring = Scoring::sigmoid}});
  tester.logits.assign({-120, -125, -130});
  check(tester);
}

DEVICE_TEST_CASE("a NaN logit gives valid ids, and disturbs no other token", "[experts][top_k][garbage]") {
  for (const RouterRule& rule : {RouterRule{8}, deepseek}) {
    TopKTester tester(stream, {.tokens = 6, .experts = 72, .rule = rule});
    element(tester.logits, {1, 71}).fill(nan);
    tester.logits.at(3).fill(nan);
    tester.logits.at(5).sliced(0, 0, 70).fill(nan);
    check(tester);
    for (const std::int64_t token : {1, 3, 5}) {
      const std::vector<double> ids = tester.result(tester.expert_ids.at(token));
      CHECK(std::set(ids.begin(), ids.end()).size() == ids.size());
      CHECK((std::ranges::min(ids) >= 0 && std::ranges::max(ids) < 72));
    }
  }
}

template <class Arguments>
void refuses_bad_rules(const Spoiler<Arguments>& call, const std::function<RouterRule&(Arguments&)>& rule_of) {
  const std::pair<const char*, RouterRule> rules[]{{"top_k", {0}},
                                                   {"top_k", {9}},
                                                   {"top_k", {.top_k = 3, .groups = 4}},
                                                   {"scoring", {2, static_cast<Scoring>(77)}},
                                                   {"groups", {.top_k = 2, .groups = 0}},
                                                   {"groups", {.top_k = 2, .groups = 3}},
                                                   {"top_groups", {.top_k = 2, .groups = 2, .top_groups = 0}},
                                                   {"top_groups", {.top_k = 2, .groups = 2, .top_groups = 3}}};
  for (const auto& bad : rules) call.refuses(bad.first, [&](Arguments& arguments) { rule_of(arguments) = bad.second; });
}

DEVICE_TEST_CASE("top_k refuses bad arguments", "[experts][top_k][refusal]") {
  TopKTester tester(stream, {.choice_bias = f32});
  const Spoiler<TopK> call(tester, tester.arguments(), [&](const TopK& choice) { top_k(stream, choice); });
  call.refuses_bad_view("logits", &TopK::logits);
  call.refuses_bad_view("choice_bias", &TopK::choice_bias);
  call.refuses_bad_view("expert_ids", &TopK::expert_ids);
  call.refuses_bad_view("weights", &TopK::weights);
  call.refuses("choice_bias", [](TopK& t) { --t.choice_bias.sizes[0]; });
  call.refuses("expert_ids", [](TopK& t) { --t.expert_ids.sizes[0]; });
  call.refuses("weights", [](TopK& t) { t.weights.type = f16; });
  call.refuses("weights", [](TopK& t) { t.weights.buffer = t.logits.buffer; });
  refuses_bad_rules<TopK>(call, &TopK::rule);
  TopKTester too_many(stream, {.tokens = 1, .experts = 4097});
  require_refusal(too_many, "experts", [&] { too_many.enqueue(); });
  TopKTester too_deep(stream, {.tokens = 1, .experts = 100, .rule = {65}});
  require_refusal(too_deep, "top_k", [&] { too_deep.enqueue(); });
}

/// Token by token and sorted by expert, each with the tiles that its products choose. Only a full run crosses both with
/// every number of tokens.
void check_strategies(ExpertsTester& tester, const Preference& prefer) {
  const Backend backend = prefer.backend.value_or(tester.explain(prefer).config.backend);
  for (const Strategy strategy : {Strategy::cell, Strategy::unfused}) {
    if (!full_run() && (strategy == Strategy::cell) != (tester.x.size(0) <= 16)) continue;
    tester.mirror.restore(tester.y);
    check(tester, {.config = Config{backend, strategy}});
  }
}

/// One layer on each of these numbers of tokens.
void check_tokens(Stream& stream, ExpertsCase problem, const Counts& counts, const Preference& prefer) {
  std::optional<ExpertLayer> layer;
  for (const std::int64_t tokens : counts) {
    problem.tokens = tokens;
    ExpertsTester tester(stream, problem);
    tester.layer = layer;
    check_strategies(tester, prefer);
    layer = tester.layer;
  }
}

BACKEND_TEST_CASE("an expert layer takes any number of tokens", "[experts][core]") {
  Counts counts = few_and_many(prefer);
  counts.insert(counts.end(), {0, 2});
  if (full_run()) counts.insert(counts.end(), {1, 7, 16, 17, 70, 400});
  for (const DataType type : full_run() ? std::vector{f32, f16, bf16} : std::vector{f32}) {
    check_tokens(stream, {.type = type, .rule = mixtral}, counts, prefer);
    check_tokens(stream, {.type = type, .in_place = true}, counts, prefer);
  }
}

BACKEND_TEST_CASE("an expert layer of odd sizes, at odd places", "[experts]") {
  for (const DataType type : path_types(prefer)) {
    ExpertsCase problem{.hidden = 301, .intermediate = 37, .type = type, .placement = Placement::odd};
    if (full_run()) problem.rule = mixtral;
    check_tokens(stream, problem, mainly_few(), prefer);
    problem.hidden = problem.intermediate = 1;
    // Two single products could cancel, and leave their roundings larger than any bound on their sum.
    if (problem.rule) problem.rule->top_k = 1;
    check_tokens(stream, problem, mainly_few(), prefer);
    problem.hidden = 301;
    problem.intermediate = 0;
    check_tokens(stream, problem, mainly_few(), prefer);
  }
}

DEVICE_TEST_CASE("in f16, experts whose results overflow may still have a sum", "[experts]") {
  ExpertsTester tester(stream, {.tokens = 1, .experts = 2, .hidden = 1, .intermediate = 1, .type = f16});
  tester.x.fill(1);
  tester.model.gate_up.values.fill(16);
  tester.model.down.values.assign({1000, -999});
  tester.expert_ids.assign({0, 1});
  tester.weights.fill(0.5);
  check(tester, {.config = Config{Backend::portable, Strategy::unfused}});
  CHECK(tester.result(tester.y) == std::vector<double>{128});
}

BACKEND_TEST_CASE("the expert layers of gpt-oss and DeepSeek-V3", "[experts]") {
  check_tokens(stream,
               {.experts = 8,
                .intermediate = 96,
                .type = bf16,
                .gate_up = Storage{WeightFormat::mxfp4},
                .down = Storage{WeightFormat::mxfp4},
                .layout = GateLayout::interleaved,
                .clamp = SwigluClamp{1.5F, 1.25F},
                .biases = bf16,
                .rule = RouterRule{4},
                .routing_type = bf16},
               few_and_many(prefer), prefer);
  // 160 rows each, so that the gate and up have tiles of scales of their own.
  check_tokens(stream,
               {.experts = 16,
                .intermediate = 160,
                .type = f16,
                .gate_up = Storage{WeightFormat::fp8},
                .down = Storage{WeightFormat::fp8},
                .layout = GateLayout::apart,
                .biases = f32,
                .rule = deepseek},
               mainly_few(), prefer);
}

DEVICE_TEST_CASE("an expert layer in each layout, with weights in two formats", "[experts]") {
  using enum WeightFormat;
  std::vector<std::pair<Storage, Storage>> pairs{{{q4_k}, {q6_k}}};
  if (full_run()) {
    pairs.insert(pairs.end(), {{{q5_k}, {q8_0}},
                               {{q4_0}, {.format = mxfp4, .scales_apart = false}},
                               {{.format = int4, .type = f16, .group = 64, .zeros = true}, {int4, bf16}},
                               {{fp8}, {dense, bf16}},
                               {{dense, f16}, {dense, f32}}});
  }
  for (const auto& [gate_up, down] : pairs) {
    for (const GateLayout layout : {GateLayout::halves, GateLayout::interleaved, GateLayout::apart}) {
      check_tokens(stream,
                   {.experts = 3,
                    .hidden = 256,
                    .intermediate = 256,
                    .gate_up = gate_up,
                    .down = down,
                    .layout = layout,
                    .biases = f16,
                    .routing_type = bf16},
                   mainly_few(), prefer);
    }
  }
}

BACKEND_TEST_CASE("a bad expert id adds nothing, and one named twice is added twice", "[experts][pitfalls][core]") {
  for (const std::int64_t tokens : few_and_many(prefer)) {
    ExpertsTester earlier(stream, {.tokens = tokens});
    earlier.x.fill(nan);
    check_strategies(earlier, prefer);  // Leaves NaN in all of the stream's scratch memory.

    ExpertsTester tester(stream, {.tokens = tokens});
    tester.layer = earlier.layer;
    tester.expert_ids.sliced(0, 0, 3).assign({-1, 4, 5, 5, 6, -0x1p31});
    // What goes with a bad id is never used.
    element(tester.weights, {0, 0}).fill(nan);
    tester.x.at(2).fill(nan);
    for (std::int64_t token = 3; token < tokens; token += 7) {
      element(tester.expert_ids, {token, token % 2}).fill(bad_indices[token % bad_indices.size()]);
    }
    check_strategies(tester, prefer);
    CHECK(tester.result(tester.y.at(2)) == std::vector<double>(tester.y.size(1)));
  }
}

BACKEND_TEST_CASE("all tokens may choose one expert, many times", "[experts]") {
  for (const std::int64_t tokens : {1, 5, 16, 150}) {
    ExpertsTester tester(stream, {.tokens = tokens, .top_k = 6});
    tester.expert_ids.fill(4);
    check_strategies(tester, prefer);
  }
}

BACKEND_TEST_CASE("a token of NaN disturbs no other", "[experts][garbage][core]") {
  for (const std::int64_t tokens : few_and_many(prefer)) {
    ExpertsTester tester(stream, {.tokens = tokens, .rule = mixtral});
    element(tester.x, {1, 95}).fill(nan);
    check_strategies(tester, prefer);
  }
}

DEVICE_TEST_CASE("a call's own ids come before the layer's router", "[experts]") {
  ExpertsTester routed(stream, {.rule = mixtral});
  check(routed);
  ExpertsTester given(stream, {.top_k = 3});
  given.layer = routed.layer;
  check(given);
}

DEVICE_TEST_CASE("an expert layer of many experts", "[experts]") {
  if (!full_run()) skip("a layer of over 512 experts has programs of its own, built only with GATEFOLD_TEST_FULL=1");
  check_tokens(stream, {.experts = 515, .hidden = 32, .intermediate = 16, .rule = RouterRule{10}}, mainly_few(),
               prefer);
}

BACKEND_TEST_CASE("every candidate of an expert layer gives the right result, and the same bits again", "[experts]") {
  for (const DataType type : path_types(prefer)) {
    for (const std::int64_t tokens : few_and_many(prefer)) {
      ExpertsTester tester(stream, {.tokens = tokens, .type = type, .rule = RouterRule{4}});
      std::vector<Config> candidates = tester.explain(prefer).candidates;
      if (!full_run()) candidates.resize(1);
      for (const Config& config : candidates) {
        tester.mirror.restore(tester.y);
        check(tester, {.config = config});
        require_same_bits(tester, {.config = config}, 5);
      }
    }
  }
}

DEVICE_TEST_CASE("experts add nothing until they are filled", "[experts]") {
  ExpertsTester tester(stream, {.layout = GateLayout::apart, .biases = f32, .top_k = 4});
  const reference::Uploader upload = tester.mirror.uploader();
  ExpertLayer layer(stream, tester.model.weights_on_device(0, 2, upload), tester.model.options_on_device(upload));
  const std::int64_t bytes = layer.bytes();
  layer.fill(stream, 3, tester.model.weights_on_device(3, 3, upload));
  tester.layer = layer;
  const Preference by_token = tester.pin({.strategy = Strategy::cell});
  tester.enqueue({.prefer = by_token});
  // The device has its ids by now, so this changes only what is expected.
  const std::vector<double> ids = tester.expert_ids.values();
  std::vector<double> without = ids;
  std::ranges::replace(without, 2, -1);
  REQUIRE(without != ids);
  const Tensor on_device = std::exchange(tester.expert_ids, Tensor(i32, tester.expert_ids.shape(), without));
  require_no(tester.fault());

  tester.expert_ids = on_device;
  layer.fill(stream, 2, tester.model.weights_on_device(2, 1, upload));
  check(tester, by_token);
  CHECK(layer.bytes() == bytes);
  CHECK(bytes >= tester.model.gate.bytes() + tester.model.up.bytes() + tester.model.down.bytes());
}

DEVICE_TEST_CASE("an expert layer refuses bad weights and options", "[experts][refusal]") {
  struct Layer {
    ExpertWeights weights;
    ExpertOptions options;
  };
  ExpertsTester tester(stream, {.experts = 8, .biases = f32, .rule = mixtral});
  const reference::Uploader upload = tester.mirror.uploader();
  const Layer valid{tester.model.weights_on_device(0, 8, upload), tester.model.options_on_device(upload)};
  const Spoiler<Layer> make(tester, valid, [&](const Layer& l) { ExpertLayer(stream, l.weights, l.options); });
  make.refuses_bad_view("gate_up", [](Layer& l) -> View& { return l.weights.gate_up.values; });
  make.refuses_bad_view("down", [](Layer& l) -> View& { return l.weights.down.values; });
  make.refuses_bad_view("gate_up_bias", [](Layer& l) -> View& { return l.weights.gate_up_bias; });
  make.refuses_bad_view("down_bias", [](Layer& l) -> View& { return l.weights.down_bias; });
  make.refuses_bad_view("router", [](Layer& l) -> View& { return l.options.router->weights; });
  make.refuses_bad_view("bias", [](Layer& l) -> View& { return l.options.router->bias; });
  make.refuses_bad_view("choice_bias", [](Layer& l) -> View& { return l.options.router->choice_bias; });
  make.refuses("gate_up", [](Layer& l) { l.weights.gate_up = {}; });
  make.refuses("gate_up", [](Layer& l) { --l.weights.gate_up.values.sizes[1]; });
  make.refuses("gate", [](Layer& l) { l.weights.gate = l.weights.up = l.weights.gate_up; });
  make.refuses("up", [](Layer& l) { l.weights.gate = std::exchange(l.weights.gate_up, {}); });
  for (const int axis : {0, 1, 2}) make.refuses("down", [&](Layer& l) { --l.weights.down.values.sizes.at(axis); });
  make.refuses("gate_up_bias", [](Layer& l) { l.weights.gate_up_bias.sizes[1] /= 2; });
  make.refuses("down_bias", [](Layer& l) { --l.weights.down_bias.sizes[0]; });
  make.refuses("router", [](Layer& l) { --l.options.router->weights.sizes[1]; });
  make.refuses("activation", [](Layer& l) { l.options.activation = Activation::silu; });
  make.refuses("limit", [](Layer& l) { l.options = {Activation::clamped_swiglu, {.limit = -1}}; });
  make.refuses("weights", [](Layer& l) { l.options = {.experts = 7}; });
  refuses_bad_rules<Layer>(make, [](Layer& l) -> RouterRule& { return l.options.router->rule; });

  ExpertLayer layer(stream, valid.weights, valid.options);
  const ExpertWeights other = tester.model.weights_on_device(1, 2, upload);
  for (const std::int64_t first : {std::int64_t{-1}, std::int64_t{7}, INT64_MAX}) {
    require_refusal(tester, "gate_up", [&] { layer.fill(stream, first, other); });
  }
  // Each is refused only after other tensors have passed, and must still change nothing.
  const Spoiler<ExpertWeights> fill(tester, other, [&](const ExpertWeights& w) { layer.fill(stream, 0, w); });
  fill.refuses("down", [](ExpertWeights& w) { w.down.values.type = f16; });
  fill.refuses("down_bias", [](ExpertWeights& w) { w.down_bias = {}; });
  tester.layer = layer;
  check(tester);
}

DEVICE_TEST_CASE("an expert layer refuses bad tokens", "[experts][refusal]") {
  ExpertsTester tester(stream, {});
  tester.explain({});
  const Spoiler<ExpertTokens> call(tester, tester.arguments(),
                                   [&](const ExpertTokens& tokens) { tester.layer->run(stream, tokens); });
  call.refuses_bad_view("x", &ExpertTokens::x);
  call.refuses_bad_view("y", &ExpertTokens::y);
  call.refuses_bad_view("expert_ids", &ExpertTokens::expert_ids);
  call.refuses_bad_view("weights", &ExpertTokens::weights);
  call.refuses("x", [](ExpertTokens& t) { --t.x.sizes[1]; });
  call.refuses("y", [](ExpertTokens& t) { --t.y.sizes[0]; });
  call.refuses("y", [](ExpertTokens& t) { t.y.type = f16; });
  call.refuses("y", [](ExpertTokens& t) { ++(t.y = t.x).offset; });
  call.refuses("expert_ids", [](ExpertTokens& t) { t.expert_ids = t.weights = {}; });
  call.refuses("expert_ids", [](ExpertTokens& t) { --t.expert_ids.sizes[0]; });
  call.refuses("weights", [](ExpertTokens& t) { t.weights = {}; });

  Stream foreign{Context()};
  ExpertsTester elsewhere(foreign, {});
  elsewhere.layer = tester.layer;
  require_refusal(elsewhere, "context", [&] { elsewhere.enqueue(); });
}

}  // namespace
}  // namespace gatefold::test
