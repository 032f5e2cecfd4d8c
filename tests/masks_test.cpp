// Steps that are skipped, and states that are cleared inside a sequence, on every back end and strategy.
#include <algorithm>
#include <vector>

#include "reference/accuracy.hpp"
#include "support/gru_checks.hpp"

namespace gatefold::test {
namespace {

STRATEGY_TEST_CASE("masks and resets in a bidirectional lstm stack", "[core][rnn][masks]") {
  check_paths(stream,
              {.cell = Cell::lstm,
               .steps = 7,
               .layers = 2,
               .options = {.direction = Direction::bidirectional},
               .lengths = true,
               .mask = true,
               .resets = true},
              prefer);
}

STRATEGY_TEST_CASE("masks and resets in each cell, over a sequence and in a step", "[rnn][masks]") {
  const RecurrentCase cells[]{{.attention = bf16},
                              {.options = {.direction = Direction::reverse, .linear_before_reset = false}},
                              {.cell = Cell::lstm, .projection = 24},
                              {.cell = Cell::rnn}};
  for (RecurrentCase problem : cells) {
    problem.options.type = path_types(prefer).back();
    problem.layers = 2;
    problem.mask = problem.resets = true;
    check_gru(stream, problem, prefer);
    problem.steps = 1;
    problem.batch = 30;
    problem.as_step = problem.in_place = true;
    check_gru(stream, problem, prefer);
  }
}

STRATEGY_TEST_CASE("a left-padded mask skips steps, and is not a length", "[rnn][masks][pitfalls]") {
  RecurrentTester tester(stream,
                         {.steps = 3, .batch = 1, .input = 1, .hidden = 1, .bias = BiasForm::absent, .mask = true});
  tester.weights[0].input.assign({0, 0, 1});
  tester.weights[0].recurrent.fill(0);
  tester.inputs.h0.fill(1);
  tester.inputs.x.assign({nan, nan, 1});
  tester.inputs.mask.assign({0, 0, 1});
  check_gru(tester, prefer);
  REQUIRE(reference::compare(tester.result(tester.y), std::vector<double>{0, 0, 0.8807971}).error < 1e-6);
}

STRATEGY_TEST_CASE("a reset clears states that are NaN", "[rnn][masks]") {
  RecurrentTester tester(
      stream, RecurrentCase{.cell = Cell::lstm, .layers = 2, .resets = true}.with_type(path_types(prefer).back()));
  plant_nans(tester);
  tester.inputs.c0.fill(nan);
  tester.inputs.resets.at(3).fill(1);
  check_gru(tester, prefer);
  for (const double value : tester.result(tester.c_n)) REQUIRE(std::isfinite(value));
}

STRATEGY_TEST_CASE("masks and resets over more steps than one launch takes, in rows that end early", "[rnn][masks]") {
  const RecurrentCase problem{.cell = Cell::lstm,
                              .steps = 4500,
                              .batch = 4,
                              .input = 8,
                              .hidden = 16,
                              .layers = 2,
                              .options = {.type = path_types(prefer).back(), .direction = Direction::bidirectional},
                              .in_place = true,
                              .lengths = true,
                              .mask = true,
                              .resets = true};
  check_gru(stream, problem, prefer);
  RecurrentTester early(stream, problem);
  early.inputs.lengths.assign({0, 9, 0, 0});
  check_gru(early, prefer);
}

STRATEGY_TEST_CASE("tiles of rows that end at different steps, or never begin", "[rnn][masks]") {
  for (const Direction direction : {Direction::forward, Direction::reverse, Direction::bidirectional}) {
    RecurrentTester tester(stream, {.cell = Cell::lstm,
                                    .steps = 12,
                                    .batch = 400,
                                    .input = 8,
                                    .hidden = 16,
                                    .layers = 2,
                                    .options = {.type = path_types(prefer).back(), .direction = direction},
                                    .in_place = true,
                                    .lengths = true,
                                    .mask = true,
                                    .resets = true});
    std::vector<double> lengths(400);
    for (int row = 0; row < std::ssize(lengths); ++row) {
      lengths[row] = std::min(tester.inputs.lengths.get(row), row < 130 ? 1.0 : row < 390 ? -3.0 : 7.0);
    }
    tester.inputs.lengths.assign(lengths);
    check_gru(tester, prefer);
  }
}

}  // namespace
}  // namespace gatefold::test
