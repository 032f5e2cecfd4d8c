// Bad arguments: each is named in the message, and nothing is written.
#include "reference/transfer.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/routing_tester.hpp"
#include "support/spoiler.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

View shifted(View view) {
  ++view.offset;
  return view;
}

DEVICE_TEST_CASE("gemm refuses bad arguments", "[gemm][refusal]") {
  ListedTester tester(stream, {{8, 8, 8}}, {.c = Addend::separate});
  const Spoiler<Gemm> call(tester, tester.arguments().front(), [&](const Gemm& g) { gemm(stream, g); });
  call.refuses_bad_view("a", &Gemm::a);
  call.refuses_bad_view("b", &Gemm::b);
  call.refuses_bad_view("c", &Gemm::c);
  call.refuses_bad_view("d", &Gemm::d);
  call.refuses("bias", [](Gemm& g) { g.bias = g.c; });
  call.refuses("bias", [](Gemm& g) { g.bias = g.d.at(0); });
  call.refuses("hard_sigmoid", [](Gemm& g) { g.activation = Activation::hard_sigmoid; });
  call.refuses("d", [](Gemm& g) { g.activation = Activation::swiglu; });
  call.refuses("a", [](Gemm& g) { g.a = {}; });
  call.refuses("d", [](Gemm& g) { g.d = {}; });
  call.refuses("b", [](Gemm& g) { --g.b.sizes[0]; });
  call.refuses("b", [](Gemm& g) { g.b.type = f16; });
  call.refuses("c", [](Gemm& g) { --g.c.sizes[1]; });
  call.refuses("d", [](Gemm& g) { --g.d.sizes[0]; });
  call.refuses("a", [](Gemm& g) { g.a.strides[1] = 2; });
  call.refuses("d", [](Gemm& g) { g.d = g.d.transposed(0, 1); });
  call.refuses("d", [](Gemm& g) { g.d.strides[0] = 7; });
  call.refuses("d", [](Gemm& g) { g.d = g.a; });
  call.refuses("d", [](Gemm& g) { g.c = shifted(g.d); });
  call.refuses("a", [](Gemm& g) {
    g.a.strides[0] = g.c.strides[0] = 0;
    g.a.sizes[0] = g.c.sizes[0] = g.d.sizes[0] = std::int64_t{1} << 31;
  });
  check(tester);
}

DEVICE_TEST_CASE("listed gemm refuses a bad last group before it runs the first", "[gemm][refusal]") {
  using List = std::vector<Gemm>;
  ListedTester tester(stream, std::vector<GemmSize>(3, {8, 8, 8}), {}, 1);
  const Spoiler<List> call(tester, tester.arguments(), [&](const List& list) { grouped_gemm(stream, list); });
  call.refuses_bad_view("b", [](List& list) -> View& { return list.back().b; });
  call.refuses("a", [](List& list) { list[2].a.type = list[2].b.type = f16; });
  call.refuses("bias", [](List& list) { list[2].bias = list[2].b.at(0); });
  call.refuses("activation", [](List& list) { list[2].activation = Activation::relu; });
  call.refuses("d", [](List& list) { list[2].d.type = f16; });
  call.refuses("d", [](List& list) { list[2].d = shifted(list[0].d); });
  call.refuses("d", [](List& list) { list[2].a = list[0].d; });
}

DEVICE_TEST_CASE("ragged gemm refuses bad arguments", "[gemm][ragged][refusal]") {
  RaggedTester tester(stream, {{3, 5}, 8, 8}, {.c = Addend::separate},
                      {.bias = f32, .gather = true, .scatter = true, .row_scale = true});
  const Spoiler<RaggedGemm> call(tester, tester.arguments(), [&](const RaggedGemm& g) { grouped_gemm(stream, g); });
  call.refuses_bad_view("a", &RaggedGemm::a);
  call.refuses_bad_view("b", &RaggedGemm::b);
  call.refuses_bad_view("offsets", &RaggedGemm::offsets);
  call.refuses_bad_view("c", &RaggedGemm::c);
  call.refuses_bad_view("d", &RaggedGemm::d);
  call.refuses_bad_view("bias", &RaggedGemm::bias);
  call.refuses_bad_view("gather", &RaggedGemm::gather);
  call.refuses_bad_view("scatter", &RaggedGemm::scatter);
  call.refuses_bad_view("row_scale", &RaggedGemm::row_scale);
  call.refuses("offsets", [](RaggedGemm& g) { g.offsets = {}; });
  call.refuses("offsets", [](RaggedGemm& g) { ++g.offsets.sizes[0]; });
  call.refuses("bias", [](RaggedGemm& g) { --g.bias.sizes[0]; });
  call.refuses("scatter", [](RaggedGemm& g) { --g.scatter.sizes[0]; });
  call.refuses("gather", [](RaggedGemm& g) { g.gather.strides[0] = 2; });
  call.refuses("row_scale", [](RaggedGemm& g) { g.row_scale.type = f16; });
  call.refuses("activation", [](RaggedGemm& g) { g.activation = Activation::hard_sigmoid; });
  call.refuses("d", [](RaggedGemm& g) { g.activation = Activation::swiglu; });
  call.refuses("swiglu", [](RaggedGemm& g) {
    g.activation = Activation::swiglu;
    g.b.sizes[2] = g.c.sizes[1] = g.bias.sizes[1] = 7;
    g.d.sizes[1] = 3;
  });
  call.refuses("c", [](RaggedGemm& g) { g.d = g.c; });
  call.refuses("bias", [](RaggedGemm& g) { g.bias = g.d.sliced(0, 0, 2); });
}

DEVICE_TEST_CASE("gru refuses a bad sequence", "[gru][refusal]") {
  GruTester tester(stream, {.input = 8, .hidden = 8, .lengths = true, .attention = f32});
  const Gru gru(stream, tester.weight_arguments());
  GruSequence valid = tester.arguments();
  const View rows = tester.mirror.view(index_tensor({6, 5, 4, 3, 2, 1, 0}));
  const Spoiler<GruSequence> call(tester, valid, [&](const GruSequence& s) { gru.run(stream, s); });
  call.refuses_bad_view("x", &GruSequence::x);
  call.refuses_bad_view("y", &GruSequence::y);
  call.refuses_bad_view("lengths", &GruSequence::lengths);
  call.refuses_bad_view("attention", &GruSequence::attention);
  call.refuses_bad_view("state_rows", [&](GruSequence& s) -> View& { return s.state_rows = rows; });
  call.refuses("x", [](GruSequence& s) { s.x = {}; });
  call.refuses("x", [](GruSequence& s) { --s.x.sizes[2]; });
  call.refuses("x", [](GruSequence& s) { s.x.type = bf16; });
  call.refuses("x", [](GruSequence& s) { s.x.strides[2] = 2; });
  call.refuses("y", [](GruSequence& s) { --s.y.sizes[0]; });
  call.refuses("y", [](GruSequence& s) { s.y.strides[1] = 0; });
  call.refuses("y", [](GruSequence& s) { s.y = s.x; });
  call.refuses("h0", [](GruSequence& s) { --s.h0.sizes[1]; });
  call.refuses("h0", [](GruSequence& s) { s.h0.type = f16; });
  call.refuses("h0", [](GruSequence& s) { s.h0.offset = huge; });
  call.refuses("h_n", [](GruSequence& s) { s.h_n.buffer = nullptr; });
  call.refuses("h_n", [](GruSequence& s) { s.h_n = shifted(s.h0); });
  call.refuses("h_n", [](GruSequence& s) { s.h_n = s.y.sliced(0, 4, 1); });
  call.refuses("lengths", [](GruSequence& s) { --s.lengths.sizes[0]; });
  call.refuses("attention", [](GruSequence& s) { s.attention = s.attention.transposed(0, 1); });
  require_refusal(tester, "x", [&] { gru.step(stream, {.x = valid.x}); });
  Stream foreign{Context()};
  require_refusal(tester, "stream", [&] { gru.run(foreign, valid); });
}

DEVICE_TEST_CASE("gru refuses bad weights and options", "[gru][refusal]") {
  struct Model {
    std::vector<GruWeights> weights;
    GruOptions options{};
  };
  GruTester tester(stream, {.layers = 3});
  const Spoiler<Model> call(tester, {tester.weight_arguments()},
                            [&](const Model& m) { Gru(stream, m.weights, m.options); });
  call.refuses_bad_view("input", [](Model& m) -> View& { return m.weights[2].input; });
  call.refuses_bad_view("recurrent", [](Model& m) -> View& { return m.weights[0].recurrent; });
  call.refuses_bad_view("bias", [](Model& m) -> View& { return m.weights[1].bias; });
  call.refuses_bad_view("recurrent_bias", [](Model& m) -> View& { return m.weights[1].recurrent_bias; });
  call.refuses("weights", [](Model& m) { m.weights.clear(); });
  call.refuses("weights", [](Model& m) { m.options.direction = Direction::bidirectional; });
  call.refuses("input", [](Model& m) { m.weights[1].input = m.weights[0].input; });
  call.refuses("recurrent", [](Model& m) { --m.weights[0].recurrent.sizes[0]; });
  call.refuses("recurrent", [](Model& m) { m.weights[2].recurrent = {}; });
  call.refuses("bias", [](Model& m) { --m.weights[0].bias.sizes[0]; });
  call.refuses("recurrent_bias", [](Model& m) {
    m.options.layout = WeightLayout::onnx;
    m.options.linear_before_reset = true;
    for (GruWeights& cell : m.weights) cell.bias = {};
  });
  call.refuses("type", [](Model& m) { m.options.type = i32; });
  call.refuses("activation", [](Model& m) { m.options.activation.function = Activation::swiglu; });
  call.refuses("gate_activation", [](Model& m) { m.options.gate_activation.function = Activation::gelu; });
  call.refuses("clip", [](Model& m) { m.options.clip = -1; });
  call.refuses("clip", [](Model& m) { m.options.clip = static_cast<float>(nan); });
}

DEVICE_TEST_CASE("gru refuses a three-part Keras bias unless it is reset-before", "[gru][refusal][pitfalls]") {
  GruTester tester(
      stream, {.options = {.layout = WeightLayout::keras, .linear_before_reset = true}, .bias = BiasForm::input_only});
  require_refusal(tester, "bias", [&] { tester.enqueue(); });
}

DEVICE_TEST_CASE("gru does not guess its variant", "[gru][refusal][pitfalls]") {
  for (const auto& [layout, bias] : {std::pair{WeightLayout::onnx, BiasForm::usual},
                                     {WeightLayout::onnx, BiasForm::absent},
                                     {WeightLayout::keras, BiasForm::absent},
                                     {WeightLayout::onednn, BiasForm::absent}}) {
    GruTester tester(stream, {.options = {.layout = layout}, .bias = bias});
    require_refusal(tester, "linear_before_reset", [&] { tester.enqueue(); });
  }
  GruTester mixed(stream, {.hidden = 4, .layers = 2, .options = {.layout = WeightLayout::onednn}});
  mixed.weights[1].bias = mixed.weights[1].bias.sliced(0, 0, 12);
  require_refusal(mixed, "bias", [&] { mixed.enqueue(); });
}

DEVICE_TEST_CASE("gru refuses oneDNN's bidirectional stacks", "[gru][refusal][pitfalls]") {
  GruOptions options{.layout = WeightLayout::onednn, .direction = Direction::bidirectional, .merge = Merge::sum};
  GruTester tester(stream, {.layers = 2, .options = options});
  const std::vector<GruWeights> weights = tester.weight_arguments();
  for (const Merge merge : {Merge::sum, Merge::concat}) {
    options.merge = merge;
    CHECK_THROWS_WITH(Gru(stream, weights, options), ContainsSubstring("each direction as a stack of its own"));
    CHECK(Gru(stream, std::span(weights).first(2), options).directions() == 2);
  }
}

DEVICE_TEST_CASE("gru names the activation that it refuses", "[gru][refusal]") {
  GruTester tester(stream, {.options = {.activation = {Activation::gelu}}});
  CHECK_THROWS_WITH(tester.enqueue(), ContainsSubstring("activation is gelu, not"));
}

DEVICE_TEST_CASE("lstm refuses a bad sequence", "[rnn][refusal]") {
  RecurrentTester tester(stream,
                         {.cell = Cell::lstm, .input = 8, .hidden = 12, .projection = 8, .mask = true, .resets = true});
  const Lstm lstm(stream, tester.weight_arguments());
  const Spoiler<LstmSequence> call(tester, tester.arguments(), [&](const LstmSequence& s) { lstm.run(stream, s); });
  call.refuses_bad_view("mask", &LstmSequence::mask);
  call.refuses_bad_view("resets", &LstmSequence::resets);
  call.refuses("mask", [](LstmSequence& s) { s.mask.type = f32; });
  call.refuses("resets", [](LstmSequence& s) { s.resets = s.resets.transposed(0, 1); });
  call.refuses("h0", [](LstmSequence& s) { s.h0 = s.c0; });
  call.refuses("c0", [](LstmSequence& s) { s.c0 = s.h0; });
  call.refuses("c0", [](LstmSequence& s) { s.c0.type = f16; });
  call.refuses("c0", [](LstmSequence& s) { s.c0.offset = huge; });
  call.refuses("c_n", [](LstmSequence& s) { s.c_n.buffer = nullptr; });
  call.refuses("c_n", [](LstmSequence& s) { s.c_n = shifted(s.c0); });
  call.refuses("c_n", [](LstmSequence& s) { s.h_n = s.c_n.sliced(2, 0, 8); });
  call.refuses("attention", [](LstmSequence& s) { (s.attention = s.mask).type = f32; });
}

DEVICE_TEST_CASE("lstm refuses bad weights and options", "[rnn][refusal]") {
  struct Model {
    std::vector<LstmWeights> weights;
    LstmOptions options;
  };
  const LstmOptions options{.layout = WeightLayout::onnx};
  RecurrentTester tester(stream,
                         {.cell = Cell::lstm, .projection = 8, .layers = 2, .options = options, .peepholes = true});
  const Spoiler<Model> call(tester, {tester.weight_arguments(), options},
                            [&](const Model& m) { Lstm(stream, m.weights, m.options); });
  call.refuses_bad_view("peepholes", [](Model& m) -> View& { return m.weights[1].peepholes; });
  call.refuses_bad_view("projection", [](Model& m) -> View& { return m.weights[1].projection; });
  call.refuses("projection", [](Model& m) { m.weights[1].projection = {}; });
  call.refuses("peepholes", [](Model& m) { --m.weights[0].peepholes.sizes[0]; });
  call.refuses("bias", [](Model& m) { m.weights[0].bias.sizes[0] /= 2; });  // OpenVINO's, whose gate order differs.
  call.refuses("linear_before_reset", [](Model& m) { m.options.linear_before_reset = true; });
  call.refuses("peepholes", [](Model& m) {
    m.options.layout = WeightLayout::pytorch;
    for (LstmWeights& cell : m.weights) cell.bias = {};
  });
}

DEVICE_TEST_CASE("gru and rnn refuse what only an lstm has", "[rnn][refusal]") {
  for (const Cell cell : {Cell::gru, Cell::rnn}) {
    RecurrentTester tester(stream, {.cell = cell, .hidden = 8});
    const RecurrentSequence valid = tester.arguments();
    const Recurrent model = pack(stream, cell, tester.weight_arguments(), {});
    require_refusal(tester, "c0", [&] { model.run(stream, {.x = valid.x, .y = valid.y, .c0 = valid.h0}); });
    require_refusal(tester, "c_n", [&] { model.run(stream, {.x = valid.x, .c_n = valid.h_n}); });
    std::vector<CellWeights> weights = tester.weight_arguments();
    weights[0].projection = weights[0].recurrent.sliced(0, 0, 8);
    require_refusal(tester, "projection", [&] { pack(stream, cell, weights, {}); });
    weights[0] = {weights[0].input, weights[0].recurrent, weights[0].bias, {}, weights[0].bias};
    require_refusal(tester, "peepholes", [&] { pack(stream, cell, weights, {.layout = WeightLayout::onnx}); });
  }
}

DEVICE_TEST_CASE("sum refuses bad arguments", "[sum][refusal]") {
  struct Terms {
    std::vector<View> inputs;
    std::vector<float> scales;
    View y;
  };
  SumTester tester(stream, {.shape = {4, 8}, .inputs = 150, .one_buffer = true});
  const Spoiler<Terms> call(tester, {tester.input_views(), tester.scales, tester.mirror.view(tester.y)},
                            [&](const Terms& t) {
                              sum(stream, {t.inputs, t.scales, t.y});
                            });
  call.refuses_bad_view("inputs", [](Terms& t) -> View& { return t.inputs.back(); });
  call.refuses_bad_view("y", &Terms::y);
  call.refuses("inputs", [](Terms& t) { t = {{}, {}, t.y}; });
  call.refuses("inputs", [](Terms& t) { t.inputs.back() = t.inputs.back().transposed(0, 1); });
  call.refuses("scales", [](Terms& t) { t.scales.pop_back(); });
  call.refuses("y", [](Terms& t) { t.y = shifted(t.inputs.back()); });
  call.refuses("y", [](Terms& t) { t.y.strides[0] = 0; });
  call.refuses("y", [](Terms& t) {
    t.y = t.inputs.back();
    t.y.type = f16;
    t.y.offset *= 2;
  });
}

DEVICE_TEST_CASE("routing refuses bad arguments", "[routing][refusal]") {
  RoutingTester tester(stream, {});
  const Spoiler<Routing> call(tester, tester.arguments(), [&](const Routing& r) { route(stream, r); });
  call.refuses_bad_view("expert_ids", &Routing::expert_ids);
  call.refuses_bad_view("weights", &Routing::weights);
  call.refuses_bad_view("offsets", &Routing::offsets);
  call.refuses_bad_view("gather", &Routing::gather);
  call.refuses_bad_view("scatter", &Routing::scatter);
  call.refuses_bad_view("row_scale", &Routing::row_scale);
  call.refuses("weights", [](Routing& r) { r.weights = {}; });
  call.refuses("row_scale", [](Routing& r) { r.row_scale = {}; });
  call.refuses("gather", [](Routing& r) { --r.gather.sizes[0]; });
  call.refuses("scatter", [](Routing& r) { r.scatter = r.gather; });
}

DEVICE_TEST_CASE("a preference that the device cannot meet is refused by name", "[refusal]") {
  ListedTester product(stream, {{8, 8, 8}});
  for (const Backend backend : all_backends) {
    if (stream.context().why_unavailable(backend).empty()) continue;
    const std::string name(to_string(backend));
    require_refusal(product, name, [&] { product.enqueue({.prefer = {.backend = backend}}); });
    GruTester gru(stream, {});
    require_refusal(gru, name, [&] { gru.enqueue({.prefer = {.backend = backend}}); });
  }
  if (!runs_resident()) {
    GruTester gru(stream, {});
    require_refusal(gru, "resident", [&] { gru.enqueue({.prefer = {.strategy = Strategy::resident}}); });
  }

  const Config valid = product.explain({}).config;
  for (const auto field :
       {&Config::sub_group_size, &Config::tile_m, &Config::tile_n, &Config::tile_k, &Config::sub_groups_m,
        &Config::sub_groups_n, &Config::k_slices, &Config::k_splits, &Config::stages}) {
    for (const int value : {0, -1, 1 << 30}) {
      Config config = valid;
      config.*field = value;
      INFO(to_string(config));
      CHECK_FALSE(accepts(product, {.config = config}));
    }
  }
}

}  // namespace
}  // namespace gatefold::test
