// The GRU's sizes, types and options, on every back end and strategy.
#include "reference/accuracy.hpp"
#include "reference/formats.hpp"
#include "support/gru_checks.hpp"

namespace gatefold::test {
namespace {

STRATEGY_TEST_CASE("gru in f32 around the tile edges", "[gru]") {
  check_cell_tile_edges(stream, Cell::gru, f32, prefer);
}

STRATEGY_TEST_CASE("gru in bf16 around the tile edges", "[gru]") {
  check_cell_tile_edges(stream, Cell::gru, bf16, prefer);
}

STRATEGY_TEST_CASE("gru in f16 with its state in f16", "[gru]") {
  check_gru(stream,
            {.options = {.type = f16},
             .placement = Placement::aligned,
             .h0 = State::in_data_type,
             .h_n = State::in_data_type},
            prefer);
}

STRATEGY_TEST_CASE("gru in reverse starts at the last valid step", "[gru][pitfalls]") {
  check_paths(stream, {.options = {.direction = Direction::reverse}, .lengths = true}, prefer);
}

STRATEGY_TEST_CASE("gru stack whose input and hidden widths differ", "[gru][pitfalls]") {
  check_paths(stream, {.input = 3, .hidden = 100, .layers = 3, .in_place = true}, prefer);
}

STRATEGY_TEST_CASE("gru bidirectional stack with lengths", "[core][gru]") {
  check_paths(stream, {.layers = 3, .options = {.direction = Direction::bidirectional}, .lengths = true}, prefer);
}

STRATEGY_TEST_CASE("gru reset-before with summed directions", "[gru]") {
  const GruOptions options{.direction = Direction::bidirectional, .merge = Merge::sum, .linear_before_reset = false};
  check_paths(stream, {.layers = 2, .options = options, .in_place = true, .lengths = true}, prefer);
}

STRATEGY_TEST_CASE("gru with attention and state rows", "[gru]") {
  check_paths(stream, {.layers = 2, .lengths = true, .attention = bf16, .state_rows = true}, prefer);
  check_paths(stream,
              {.steps = 1, .layers = 2, .in_place = true, .attention = bf16, .state_rows = true, .as_step = true},
              prefer);
}

STRATEGY_TEST_CASE("gru with hard sigmoid and relu and a clip passes NaN on", "[gru]") {
  const GruOptions options{
      .gate_activation = {Activation::hard_sigmoid, 0.9F}, .activation = {Activation::relu}, .clip = 0.7F};
  for (const DataType type : path_types(prefer)) {
    GruTester tester(stream, GruCase{.options = options}.with_type(type));
    plant_nans(tester);
    check_gru(tester, prefer);
  }
}

BACKEND_TEST_CASE("gru with the other activations in each role", "[gru]") {
  const GruOptions variants[]{
      {.gate_activation = {Activation::relu}, .activation = {Activation::hard_sigmoid, 0.6F}, .clip = 0.9F},
      {.linear_before_reset = false, .gate_activation = {Activation::tanh}, .activation = {Activation::sigmoid}}};
  for (const GruOptions& options : variants) check(GruTester(stream, {.steps = 2, .options = options}), prefer);
}

STRATEGY_TEST_CASE("gru without each optional argument", "[gru][pitfalls]") {
  const DataType type = path_types(prefer).back();
  const GruCase problems[]{{.layers = 2, .y = false},
                           {.layers = 2, .h0 = State::absent, .h_n = State::absent},
                           {.layers = 2, .y = false, .h_n = State::absent}};
  for (const GruCase& problem : problems) check_gru(stream, problem.with_type(type), prefer);

  GruTester no_bias(stream, GruCase{.batch = 3, .bias = BiasForm::absent}.with_type(type));
  check_gru(no_bias, prefer);
  require_same_bits(no_bias, prefer, 2);
}

STRATEGY_TEST_CASE("gru with no steps or no rows", "[gru][pitfalls]") {
  const GruCase problems[]{
      {.steps = 0}, {.steps = 0, .h0 = State::absent}, {.steps = 0, .layers = 2, .in_place = true}, {.batch = 0}};
  for (const GruCase& problem : problems) check_gru(stream, problem.with_type(path_types(prefer).back()), prefer);
}

STRATEGY_TEST_CASE("gru survives garbage lengths and state rows", "[gru][garbage][pitfalls]") {
  const GruCase problem =
      GruCase{.layers = 2, .lengths = true, .attention = bf16, .state_rows = true}.with_type(path_types(prefer).back());
  const std::vector<double> all_lengths[]{
      {-1, 6, -0x1p31, 0x1p31 - 1, 2, 1e6, 3}, {2, 1, 3, 2, 1, 0, 3}, {0, 0, 0, 0, 0, 0, 0}};
  for (const std::vector<double>& lengths : all_lengths) {
    GruTester tester(stream, problem);
    Random random(2);
    random.fill(tester.inputs.x);
    tester.inputs.attention.fill(0.25);
    tester.inputs.lengths.assign(lengths);
    tester.inputs.state_rows.assign({4, -1, 0, 10, 0x1p31 - 1, 9, -0x1p31});
    check_gru(tester, prefer);
  }
}

STRATEGY_TEST_CASE("gru keeps NaN and infinity within their rows", "[gru]") {
  for (const DataType type : path_types(prefer)) {
    GruTester tester(stream, GruCase{}.with_type(type));
    plant_nans(tester);
    element(tester.inputs.x, {1, 1, 18}).fill(infinity);  // Only saturates the gates.
    element(tester.inputs.x, {0, 5, 0}).fill(-infinity);
    check_gru(tester, prefer);
  }
}

STRATEGY_TEST_CASE("gru gives the known answers of one hidden unit", "[gru][pitfalls]") {
  GruTester tester(stream, {.steps = 1, .batch = 4, .input = 1, .hidden = 1});
  const reference::CellWeights& weights = tester.weights.front();
  weights.input.assign({0, 0, 1});
  weights.recurrent.fill(0);
  weights.bias.fill(0);
  weights.recurrent_bias.assign({0, 0, 1});
  tester.inputs.h0.fill(0);
  tester.inputs.x.assign({0, 1e30, -1e30, nan});
  check_gru(tester, prefer);
  // With the bias outside the reset gate, the first would be 0.3807971.
  REQUIRE(reference::compare(tester.result(tester.y), std::vector{0.2310586, 0.5, -0.5, nan}).error < 1e-6);
}

STRATEGY_TEST_CASE("gru in chunks and single steps agrees with one run", "[gru]") {
  const GruCase problem{
      .steps = 24, .layers = 2, .options = {.type = bf16}, .placement = Placement::aligned, .in_place = true};
  GruTester tester(stream, problem);
  // An update gate near one keeps every rounding of the state, and damps those of the products' operands.
  for (const auto& cell : tester.weights) cell.bias.sliced(0, problem.hidden, problem.hidden).fill(4);
  const Preference pinned = pin_gru(stream, problem, prefer);
  check(tester, pinned);
  const std::vector<double> whole = tester.result(tester.h_n);

  const GruSequence all = tester.arguments();
  for (const std::int64_t chunk : {1, 5}) {
    tester.mirror.restore(tester.y);
    tester.mirror.restore(tester.h_n);
    for (std::int64_t t = 0; t < problem.steps; t += chunk) {
      const std::int64_t count = std::min(chunk, problem.steps - t);
      if (chunk == 1) {
        tester.model->step(stream, {all.x.at(t), all.y.at(t), all.h0, all.h_n}, {.prefer = pinned});
      } else {
        tester.model->run(stream, {all.x.sliced(0, t, count), all.y.sliced(0, t, count), all.h0, all.h_n},
                          {.prefer = pinned});
      }
    }
    INFO("chunks of " << chunk << '\n' << tester.describe());
    REQUIRE(reference::compare(tester.result(tester.h_n), whole).error <= reference::unit_roundoff(bf16) / 8);
    require_no(tester.fault());
  }
}

STRATEGY_TEST_CASE("gru over more steps than one launch takes", "[gru]") {
  const GruOptions options{.type = path_types(prefer).back(), .direction = Direction::bidirectional};
  check_gru(stream,
            {.steps = 4500,
             .batch = 4,
             .input = 8,
             .hidden = 16,
             .layers = 2,
             .options = options,
             .placement = Placement::dense,
             .in_place = true,
             .lengths = true},
            prefer);
}

STRATEGY_TEST_CASE("gru with a wide batch", "[gru]") {
  const GruCase problem{.steps = 2,
                        .batch = 1100,
                        .input = 136,
                        .hidden = 200,
                        .layers = 2,
                        .options = {.type = bf16},
                        .placement = Placement::dense,
                        .distinct_rows = 13};
  GruTester tester(stream, problem);
  check_gru(tester, prefer);
  require_same_bits(tester, prefer, 3);
}

BACKEND_TEST_CASE("gru reads every weight layout", "[gru]") {
  const std::pair<WeightLayout, BiasForm> forms[]{
      {WeightLayout::pytorch, BiasForm::input_only}, {WeightLayout::pytorch, BiasForm::recurrent_only},
      {WeightLayout::onnx, BiasForm::usual},         {WeightLayout::onnx, BiasForm::four_gates},
      {WeightLayout::keras, BiasForm::usual},        {WeightLayout::keras, BiasForm::input_only},
      {WeightLayout::onednn, BiasForm::usual},       {WeightLayout::onednn, BiasForm::input_only},
      {WeightLayout::onednn, BiasForm::absent},      {WeightLayout::onnx, BiasForm::input_only}};
  GruCase problem{.layers = 2, .options = {.type = path_types(prefer).back(), .direction = Direction::bidirectional}};
  std::size_t turn = 0;
  for (const auto& [layout, bias] : forms) {
    problem.options.layout = layout;
    const bool shows_variant = bias != BiasForm::absent && (layout != WeightLayout::onnx || bias != BiasForm::usual);
    problem.options.linear_before_reset = shows_variant ? std::nullopt : std::optional(bias == BiasForm::absent);
    problem.bias = bias;
    problem.weight_type = floating_types[turn++ % floating_types.size()];
    for (const bool transposed : {false, true}) {
      problem.transposed_weights = transposed;
      check(GruTester(stream, problem), prefer);
    }
  }
}

DEVICE_TEST_CASE("gru reports its sizes", "[gru]") {
  for (const Merge merge : {Merge::concat, Merge::sum}) {
    const GruOptions options{.direction = Direction::bidirectional, .merge = merge};
    GruTester tester(stream, {.input = 5, .hidden = 7, .layers = 3, .options = options});
    const Gru gru(stream, tester.weight_arguments(), options);
    CHECK(gru.input_size() == 5);
    CHECK(gru.hidden_size() == 7);
    CHECK(gru.output_size() == (merge == Merge::sum ? 7 : 14));
    CHECK(gru.layers() == 3);
    CHECK(gru.directions() == 2);
  }
}

DEVICE_TEST_CASE("gru over a million steps keeps its scratch bounded", "[gru][long]") {
  GruCase problem{.steps = 1000000, .batch = 1, .input = 2, .hidden = 4, .placement = Placement::dense};
  check(GruTester(stream, problem));

  // Projecting the input of all steps at once would take 3 GB.
  problem.hidden = 256;
  problem.y = false;
  GruTester(stream, problem).enqueue({.action = Action::prepare});
  REQUIRE(stream.scratch_bytes() < std::int64_t{1} << 30);
}

}  // namespace
}  // namespace gatefold::test
