// The LSTM and the plain RNN, on every back end and strategy. What all cells share is tested on the GRU.
#include "reference/accuracy.hpp"
#include "reference/formats.hpp"
#include "support/gru_checks.hpp"

namespace gatefold::test {
namespace {

STRATEGY_TEST_CASE("lstm around the tile edges", "[rnn][lstm]") {
  check_cell_tile_edges(stream, Cell::lstm, path_types(prefer).back(), prefer);
}

STRATEGY_TEST_CASE("lstm bidirectional stack with lengths", "[rnn][lstm]") {
  check_paths(stream,
              {.cell = Cell::lstm, .layers = 3, .options = {.direction = Direction::bidirectional}, .lengths = true},
              prefer);
}

STRATEGY_TEST_CASE("lstm with a projection, whose upper layers read P columns a direction", "[rnn][lstm][pitfalls]") {
  RecurrentCase problem{.cell = Cell::lstm,
                        .projection = 24,
                        .layers = 2,
                        .options = {.direction = Direction::bidirectional},
                        .lengths = true};
  check_paths(stream, problem, prefer);
  problem.options.type = path_types(prefer).back();
  problem.options.merge = Merge::sum;
  problem.in_place = true;
  for (const std::int64_t projection : {std::int64_t{1}, problem.hidden}) {
    problem.projection = projection;
    check_gru(stream, problem, prefer);
  }
}

STRATEGY_TEST_CASE("lstm with peepholes, a clip and other activations passes NaN on", "[rnn][lstm]") {
  const RecurrentOptions options{.layout = WeightLayout::onnx,
                                 .direction = Direction::reverse,
                                 .gate_activation = {Activation::hard_sigmoid, 0.9F},
                                 .activation = {Activation::relu},
                                 .clip = 0.4F};
  for (const DataType type : path_types(prefer)) {
    RecurrentTester tester(stream,
                           RecurrentCase{.cell = Cell::lstm, .options = options, .peepholes = true}.with_type(type));
    plant_nans(tester);
    element(tester.inputs.c0, {0, 5, 1}).fill(nan);
    check_gru(tester, prefer);
  }
}

STRATEGY_TEST_CASE("lstm with any of its states absent, narrow or in place", "[rnn][lstm]") {
  const RecurrentCase problems[]{{.h0 = State::absent, .h_n = State::absent},
                                 {.y = false, .h_n = State::absent, .c0 = State::absent, .c_n = State::in_f32},
                                 {.h0 = State::absent, .c0 = State::in_data_type, .c_n = State::absent},
                                 {.h0 = State::in_data_type, .c0 = State::in_f32, .c_n = State::in_data_type},
                                 {.bias = BiasForm::absent, .in_place = true},
                                 {.steps = 0},
                                 {.steps = 0, .c0 = State::absent},
                                 {.steps = 0, .in_place = true},
                                 {.batch = 0}};
  for (RecurrentCase problem : problems) {
    problem.cell = Cell::lstm;
    problem.layers = 2;
    check_gru(stream, problem.with_type(path_types(prefer).back()), prefer);
  }
}

STRATEGY_TEST_CASE("lstm and rnn with state rows, some of them garbage", "[rnn][lstm][garbage]") {
  for (const auto& [cell, projection] : {std::pair{Cell::lstm, 0}, {Cell::lstm, 24}, {Cell::rnn, 0}}) {
    for (const bool as_step : {false, true}) {
      const RecurrentCase problem{.cell = cell,
                                  .steps = as_step ? 1 : 5,
                                  .projection = projection,
                                  .layers = 2,
                                  .in_place = as_step,
                                  .state_rows = true,
                                  .as_step = as_step};
      RecurrentTester tester(stream, problem.with_type(path_types(prefer).back()));
      tester.inputs.state_rows.assign({4, -1, 0, 10, 0x1p31 - 1, 9, -0x1p31});
      check_gru(tester, prefer);
    }
  }
}

STRATEGY_TEST_CASE("lstm gives the known answers of one hidden unit", "[rnn][lstm][pitfalls]") {
  const auto check_unit = [&](const std::vector<double>& input, const std::vector<double>& peepholes, double h,
                              double c) {
    RecurrentTester tester(stream, {.cell = Cell::lstm,
                                    .steps = 1,
                                    .batch = 1,
                                    .input = 1,
                                    .hidden = 1,
                                    .options = {.layout = WeightLayout::onnx},
                                    .bias = BiasForm::absent,
                                    .peepholes = !peepholes.empty()});
    tester.weights[0].input.assign(input);
    tester.weights[0].peepholes.assign(peepholes);
    tester.inputs.x.fill(1);
    tester.inputs.h0.fill(0);
    tester.inputs.c0.fill(1);
    check_gru(tester, prefer);
    CHECK(tester.result(tester.h_n)[0] == Approx(h).margin(1e-6).epsilon(0));
    CHECK(tester.result(tester.c_n)[0] == Approx(c).margin(1e-6).epsilon(0));
  };
  check_unit({1, 2, -1, 0.5}, {}, 0.4772632, 0.6067761);         // ONNX's gates are i, o, k, n.
  check_unit({0, 0, 0, 1}, {0.5, 2, -1}, 0.5145307, 0.7430028);  // The output gate sees the new c.
}

STRATEGY_TEST_CASE("lstm keeps c in f32, within a run and from step to step", "[rnn][lstm]") {
  const RecurrentCase problem{.cell = Cell::lstm,
                              .steps = 24,
                              .layers = 2,
                              .options = {.type = bf16},
                              .placement = Placement::aligned,
                              .in_place = true};
  RecurrentTester tester(stream, problem);
  // With the input gate shut and the forget gate open, c must come through with all of its bits.
  for (const auto& cell : tester.weights) {
    cell.bias.sliced(0, 0, problem.hidden).fill(-40);
    cell.bias.sliced(0, problem.hidden, problem.hidden).fill(40);
  }
  const std::vector<double> initial = tester.inputs.c0.values();
  const Preference pinned = pin_gru(stream, problem, prefer);
  const auto require_kept = [&] {
    require_no(tester.fault());
    REQUIRE(reference::compare(tester.result(tester.c_n), initial).error <= reference::tolerance(f32, problem.steps));
  };
  tester.enqueue({.prefer = pinned});
  require_kept();

  const RecurrentSequence all = tester.arguments();
  for (const Tensor& output : {tester.y, tester.h_n, tester.c_n}) tester.mirror.restore(output);
  for (std::int64_t t = 0; t < problem.steps; ++t) {
    tester.model->step(stream,
                       {.x = all.x.at(t), .y = all.y.at(t), .h0 = all.h0, .h_n = all.h_n, .c0 = all.c0, .c_n = all.c_n},
                       {.prefer = pinned});
  }
  require_kept();
}

STRATEGY_TEST_CASE("rnn around the tile edges", "[rnn]") {
  check_cell_tile_edges(stream, Cell::rnn, path_types(prefer).back(), prefer);
}

STRATEGY_TEST_CASE("rnn bidirectional stack with lengths", "[rnn]") {
  const RecurrentCase problem{
      .cell = Cell::rnn, .layers = 3, .options = {.direction = Direction::bidirectional}, .lengths = true};
  for (const DataType type : path_types(prefer)) check_gru(stream, problem.with_type(type), prefer);
}

STRATEGY_TEST_CASE("rnn with relu and a clip passes NaN on", "[rnn]") {
  RecurrentTester tester(
      stream, {.cell = Cell::rnn, .options = {.type = bf16, .activation = {Activation::relu}, .clip = 0.7F}});
  plant_nans(tester);
  check_gru(tester, prefer);
}

BACKEND_TEST_CASE("lstm and rnn read every weight layout", "[rnn][lstm]") {
  RecurrentCase problem{.layers = 2,
                        .options = {.type = path_types(prefer).back(), .direction = Direction::bidirectional}};
  std::size_t turn = 0;
  for (const WeightLayout layout :
       {WeightLayout::pytorch, WeightLayout::onnx, WeightLayout::keras, WeightLayout::onednn}) {
    for (const auto& [cell, projection] : {std::pair{Cell::lstm, 0}, {Cell::lstm, 24}, {Cell::rnn, 0}}) {
      problem.cell = cell;
      problem.projection = projection;
      problem.options.layout = layout;
      problem.weight_type = floating_types[turn++ / 2 % floating_types.size()];
      for (const bool transposed : {false, true}) {
        problem.transposed_weights = transposed;
        problem.bias = transposed && cell == Cell::rnn ? BiasForm::input_only : BiasForm::usual;
        check(RecurrentTester(stream, problem), prefer);
      }
    }
  }
}

DEVICE_TEST_CASE("lstm reports its sizes", "[rnn][lstm]") {
  const LstmOptions options{.direction = Direction::bidirectional};
  RecurrentTester tester(
      stream, {.cell = Cell::lstm, .input = 5, .hidden = 7, .projection = 4, .layers = 3, .options = options});
  const Lstm lstm(stream, tester.weight_arguments(), options);
  CHECK(std::array{lstm.input_size(), lstm.hidden_size(), lstm.state_size(), lstm.output_size(), lstm.layers(),
                   lstm.directions()} == std::array{5, 7, 4, 8, 3, 2});
}

}  // namespace
}  // namespace gatefold::test
