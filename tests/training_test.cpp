// The training pass, the backward pass and repacking.
#include "support/gru_checks.hpp"
#include "support/gru_training.hpp"

namespace gatefold::test {
namespace {

constexpr RecurrentOptions both_ways{.direction = Direction::bidirectional};

// Sizes and layouts cost no programs, so most cases are variations on these.
const RecurrentCase gru_stack{.batch = 7,
                              .input = 13,
                              .hidden = 21,
                              .layers = 3,
                              .options = both_ways,
                              .lengths = true,
                              .mask = true,
                              .resets = true};
const RecurrentCase projected_lstm{.cell = Cell::lstm,
                                   .batch = 5,
                                   .input = 6,
                                   .hidden = 37,
                                   .projection = 11,
                                   .layers = 2,
                                   .options = {.direction = Direction::bidirectional,
                                               .merge = Merge::sum,
                                               .gate_activation = {Activation::hard_sigmoid, 0.6F},
                                               .activation = {Activation::relu}},
                                   .batch_major = true,
                                   .in_place = true,
                                   .lengths = true,
                                   .mask = true,
                                   .resets = true};
const RecurrentCase aligned_rnn{.cell = Cell::rnn,
                                .input = 16,
                                .hidden = 32,
                                .layers = 2,
                                .options = {.type = bf16, .direction = Direction::reverse},
                                .placement = Placement::aligned,
                                .h0 = State::in_data_type};
const RecurrentCase plain_lstm{.cell = Cell::lstm, .layers = 2};

// In 16 bits a sum may be rounded across an activation's kink.
RecurrentCase smooth(RecurrentCase problem, DataType type) {
  problem.options = {.type = type, .direction = problem.options.direction, .merge = problem.options.merge};
  return problem;
}

// ---- The reference

// dy . y + dh_n . h_n + dc_n . c_n, where the padding of dy counts as zero.
double loss(const TrainingTester& tester, const RecurrentCase& problem) {
  const reference::Recurrent network(problem.cell, tester.weights, problem.options);
  double total = 0;
  for (std::int64_t row = 0; row < problem.batch; ++row) {
    const reference::RecurrentRow result = network.run_row(tester.inputs, row);
    const auto add = [&](const Tensor& gradient, const std::vector<double>& values) {
      const std::vector<double> factors =
          gradient.present() ? batch_row(gradient, row).values() : std::vector<double>();
      for (std::size_t i = 0; i < factors.size(); ++i) total += std::isnan(factors[i]) ? 0 : factors[i] * values[i];
    };
    add(tester.given.dy, result.y);
    add(tester.given.dh_n, result.h_n);
    add(tester.given.dc_n, result.c_n);
  }
  return total;
}

void check_by_differences(Stream& stream, RecurrentCase problem) {
  problem.steps = 4;
  problem.batch = 4;
  problem.input = 2;
  problem.hidden = 3;
  problem.projection = std::min<std::int64_t>(problem.projection, 2);
  const TrainingTester tester(stream, problem);
  INFO(tester.describe());
  const auto check_tensor = [&](const Tensor& tensor, const std::vector<double>& gradient) {
    const std::vector<double> values = tensor.present() ? tensor.values() : std::vector<double>();
    for (std::size_t i = 0; i < values.size(); ++i) {
      // The step is what is left of it in f32.
      const auto moved = [&](double step) {
        std::vector<double> changed = values;
        changed[i] += step;
        tensor.assign(changed);
        return std::pair(tensor.values()[i], loss(tester, problem));
      };
      const auto [above, higher] = moved(1e-5);
      const auto [below, lower] = moved(-1e-5);
      tensor.assign(values);
      REQUIRE(std::abs((std::isnan(values[i]) ? 0 : (higher - lower) / (above - below)) - gradient.at(i)) < 1e-7);
    }
  };
  const reference::Recurrent network(problem.cell, tester.weights, problem.options);
  std::vector<reference::CellGradients> totals = reference::zero_gradients(tester.weights);
  for (std::int64_t row = 0; row < problem.batch; ++row) {
    const reference::RowGradients found = network.backward_row(tester.inputs, tester.given, row, totals);
    check_tensor(batch_row(tester.inputs.x, row), found.dx);
    check_tensor(batch_row(tester.inputs.h0, row), found.dh0);
    if (problem.cell == Cell::lstm) check_tensor(batch_row(tester.inputs.c0, row), found.dc0);
  }
  for (std::size_t cell = 0; cell < totals.size(); ++cell) {
    check_tensor(tester.weights[cell].input, totals[cell].input);
    check_tensor(tester.weights[cell].recurrent, totals[cell].recurrent);
    check_tensor(tester.weights[cell].bias, totals[cell].bias);
    check_tensor(tester.weights[cell].recurrent_bias, totals[cell].recurrent_bias);
    check_tensor(tester.weights[cell].projection, totals[cell].projection);
  }
}

std::vector<RecurrentCase> in_each_layout(RecurrentCase problem) {
  std::vector<RecurrentCase> cases;
  problem.layers = 1;
  if (problem.cell == Cell::gru) problem.options.linear_before_reset = true;
  for (const WeightLayout layout : {WeightLayout::onnx, WeightLayout::keras, WeightLayout::onednn}) {
    problem.options.layout = layout;
    problem.transposed_weights = layout == WeightLayout::keras;
    cases.push_back(problem);
  }
  return cases;
}

DEVICE_TEST_CASE("the backward reference agrees with finite differences", "[rnn][training]") {
  for (const RecurrentCase& problem : {gru_stack, projected_lstm, aligned_rnn.with_type(f32), plain_lstm}) {
    check_by_differences(stream, problem);
    for (const RecurrentCase& other : in_each_layout(problem)) check_by_differences(stream, other);
  }
}

// ---- The drivers

STRATEGY_TEST_CASE("gradients of every cell", "[rnn][training]") {
  for (const RecurrentCase& problem : {gru_stack, projected_lstm}) {
    TrainingTester tester(stream, problem);
    check_gru(tester, prefer);
    require_same_bits(tester, prefer, 2);
  }
  if (!full_run()) return;
  for (const RecurrentCase& problem :
       {gru_stack.with_type(f16), smooth(projected_lstm, bf16), aligned_rnn, plain_lstm}) {
    TrainingTester tester(stream, problem);
    check_gru(tester, prefer);
  }
}

DEVICE_TEST_CASE("gradients under the other strategies", "[rnn][training]") {
  check(TrainingTester(stream, projected_lstm), {.strategy = Strategy::unfused});
  check(TrainingTester(stream, aligned_rnn), {.strategy = Strategy::sequence});
}

void check_timeout(Stream& stream, const RecurrentCase& problem, const Preference& prefer,
                   const std::optional<Config>& forward_config = {}) {
  Stream impatient(context_with_wait_limit("0"));
  TrainingTester tester(stream, problem);
  TrainingTester timed_out(impatient, problem);
  tester.forward_config = timed_out.forward_config = forward_config;
  check(tester, prefer);
  const bool same_bits = timed_out.rerun(prefer) == tester.rerun(prefer);
  require_no(timed_out.fault());
  if (!same_bits) FAIL("a backward pass whose waits ran out gave other bits\n" << timed_out.describe());
}

DEVICE_TEST_CASE("gradients with weights on the chip by fma", "[core][rnn][training][portable]") {
  const auto by_fma = [&](Tester&& tester) {
    constexpr int fma_product = 3;
    const Choice choice = tester.explain({.backend = Backend::portable, .strategy = Strategy::resident});
    const auto found = std::ranges::find(choice.candidates, fma_product, &Config::on_chip);
    REQUIRE(found != choice.candidates.end());
    return *found;
  };
  for (RecurrentCase problem : {gru_stack, projected_lstm}) {
    if (problem.projection > 0 && !full_run()) continue;  // PoCL takes minutes to compile two phases.
    problem.layers = 1;
    problem.steps = 400;  // On a CPU that takes several launches, each of which goes on from the last.
    check_timeout(stream, problem, {.backend = Backend::portable, .config = by_fma(TrainingTester(stream, problem))},
                  by_fma(RecurrentTester(stream, problem)));
  }
}

DEVICE_TEST_CASE("gradients with weights on the chip by XMX", "[rnn][training][xmx-on-chip][intel-xmx]") {
  skip_if_unavailable(Backend::intel_xmx);
  TrainingTester tester(stream, {.steps = 3, .batch = 3, .input = 9, .hidden = 21, .options = {.type = bf16}});
  const Choice choice = tester.explain({.backend = Backend::intel_xmx, .strategy = Strategy::resident});
  REQUIRE(choice.config.backend == Backend::intel_xmx);
  check(tester, {.backend = Backend::intel_xmx, .config = choice.config});
}

const std::array realistic_cases{
    RecurrentCase{.steps = 70, .batch = 130, .input = 200, .hidden = 384, .layers = 2, .options = {.type = bf16}},
    RecurrentCase{.cell = Cell::lstm, .steps = 9, .batch = 20, .input = 77, .hidden = 1150, .options = {.type = f16}},
    RecurrentCase{.cell = Cell::lstm, .steps = 20, .batch = 33, .hidden = 333, .projection = 90, .resets = true}};

DEVICE_TEST_CASE("gradients of resident layers, whether or not their waits run out", "[rnn][training][resident]") {
  if (!runs_resident()) skip("the device has no resident strategy");
  for (RecurrentCase problem : realistic_cases) {
    problem.placement = Placement::dense;
    problem.distinct_rows = 3;
    check_timeout(stream, problem, {.strategy = Strategy::resident});
  }
}

DEVICE_TEST_CASE("gradients of more rows than one product takes", "[rnn][training]") {
  if (!full_run()) skip("training: the longest case runs only with GATEFOLD_TEST_FULL=1");
  check(TrainingTester(stream, {.steps = 130, .batch = 131, .input = 2000, .hidden = 5, .distinct_rows = 3}));
}

// The heuristic takes few of them, and `tune` may take any.
DEVICE_TEST_CASE("gradients by configurations drawn at random", "[rnn][training]") {
  if (!full_run()) skip("training: configurations are drawn only with GATEFOLD_TEST_FULL=1");
  Random random(3);
  for (const RecurrentCase& problem : {gru_stack.with_type(f16), projected_lstm}) {
    const auto forward = RecurrentTester(stream, problem).explain({}).candidates;
    const auto backward = TrainingTester(stream, problem).explain({}).candidates;
    for (int i = 0; i < 6; ++i) {
      TrainingTester tester(stream, problem);
      tester.forward_config = random.pick(forward);
      INFO("forward: " << to_string(*tester.forward_config));
      check(tester, {.config = random.pick(backward)});
    }
  }
}

// ---- Layouts, sizes and options, in the programs of those

Preference pinned(Stream& stream, TrainingTester& tester, const RecurrentCase& like) {
  const Preference prefer{.strategy = Strategy::cell};
  const Config forward = RecurrentTester(stream, like).explain(prefer).config;
  const Preference backward = TrainingTester(stream, like).pin(prefer);
  if (forward.on_chip != 0 || backward.config->on_chip != 0) return {};  // Those suit only their own sizes.
  tester.forward_config = forward;
  return backward;
}

void check_like(Stream& stream, TrainingTester&& tester, const RecurrentCase& like) {
  check(tester, pinned(stream, tester, like));
}

DEVICE_TEST_CASE("gradients come in the layout of the weights", "[rnn][training]") {
  for (const RecurrentCase& base : {gru_stack, projected_lstm}) {
    for (const RecurrentCase& problem : in_each_layout(base)) check_like(stream, {stream, problem}, base);
    RecurrentCase problem = base;
    for (const BiasForm bias : {BiasForm::absent, BiasForm::input_only, BiasForm::recurrent_only}) {
      problem.bias = bias;
      check_like(stream, {stream, problem}, base);
    }
  }
}

DEVICE_TEST_CASE("gradients of empty, long and indexed sequences", "[rnn][training]") {
  for (const auto& [steps, batch, input] :
       {std::array{0, 7, 13}, {5, 0, 13}, {1, 1, 13}, {5, 7, 0}, {90, 9, 40}, {4200, 2, 3}}) {
    RecurrentCase problem = gru_stack;
    std::tie(problem.steps, problem.batch, problem.input) = std::tuple(steps, batch, input);
    problem.state_rows = true;
    check_like(stream, {stream, problem}, gru_stack);
  }
}

DEVICE_TEST_CASE("a projection of any width keeps the workspace within six values a unit", "[rnn][training]") {
  RecurrentCase problem = projected_lstm;
  problem.layers = 3;
  problem.projection = problem.hidden - 1;
  problem.options.merge = Merge::concat;
  TrainingTester tester(stream, problem);
  check(tester, pinned(stream, tester, projected_lstm));
  REQUIRE(tester.model->workspace_width() <= 6 * problem.hidden * problem.layers * 2);
}

DEVICE_TEST_CASE("weights' gradients are added on request, and each is optional", "[rnn][training]") {
  TrainingTester adding(stream, projected_lstm);
  adding.accumulate();
  check_like(stream, std::move(adding), projected_lstm);

  TrainingTester some(stream, gru_stack);
  some.dx = some.dh0 = some.of_weights[0].input = some.of_weights[1].recurrent = some.of_weights[2].bias = {};
  some.of_weights[3] = {.recurrent_bias = some.of_weights[3].recurrent_bias};
  some.of_weights[4] = {};
  check_like(stream, std::move(some), gru_stack);

  TrainingTester none(stream, gru_stack);
  none.of_weights.clear();
  check_like(stream, std::move(none), gru_stack);
}

DEVICE_TEST_CASE("an absent gradient is zero", "[rnn][training]") {
  RecurrentCase problem = projected_lstm;
  problem.y = problem.in_place = false;
  problem.h_n = State::absent;
  problem.c_n = State::in_f32;
  check_like(stream, {stream, problem}, projected_lstm);
}

DEVICE_TEST_CASE("a backward pass leaves the workspace usable", "[rnn][training]") {
  TrainingTester tester(stream, gru_stack);
  const Preference same = pinned(stream, tester, gru_stack);
  check(tester, same);
  const std::vector<double> first = tester.result(tester.dx);
  tester.mirror.restore(tester.dx);
  tester.only_backward = true;
  check(tester, same);
  REQUIRE(tester.result(tester.dx) == first);
}

DEVICE_TEST_CASE("a middle layer's weight gradient takes that layer's input", "[rnn][training]") {
  RecurrentCase problem = gru_stack;
  problem.steps = problem.batch = problem.input = problem.hidden = 1;
  problem.options = {};
  problem.bias = BiasForm::absent;
  problem.h0 = problem.h_n = State::absent;
  TrainingTester tester(stream, problem);
  for (const Tensor& one : {tester.inputs.x, tester.inputs.lengths, tester.inputs.mask, tester.given.dy}) one.fill(1);
  for (const reference::CellWeights& cell : tester.weights) {
    cell.input.assign({0, 0, 1});
    cell.recurrent.fill(0);
  }
  check(tester, pinned(stream, tester, gru_stack));
  const std::array right{0.0440923, 0.0799583, 0.0879153};
  for (int layer = 0; layer < 3; ++layer) {
    REQUIRE(std::abs(tester.result(tester.of_weights[layer].input)[2] - right.at(layer)) < 1e-6);
  }
}

DEVICE_TEST_CASE("new weights are packed in place, without allocating", "[rnn][training]") {
  RecurrentCase problem = projected_lstm;
  TrainingTester old(stream, problem);
  const Preference same = pinned(stream, old, projected_lstm);
  check(old, same);
  ++problem.seed;
  TrainingTester next(stream, problem);
  next.forward_config = old.forward_config;
  next.model = old.model;
  const std::vector<CellWeights> weights = next.weight_arguments();
  const Statistics before = stream.context().statistics();
  old.model->repack(stream, weights);
  check(next, same);
  require_unchanged(stream.context(), before);
  const std::vector<std::uint32_t> packed = next.rerun(same);

  TrainingTester refused(stream, problem);
  std::vector<CellWeights> wrong = refused.weight_arguments();
  require_refusal(refused, "weights", [&] { old.model->repack(stream, std::span(wrong).first(2)); });
  wrong.back().recurrent = wrong.back().recurrent.sliced(1, 0, 3);
  require_refusal(refused, "recurrent", [&] { old.model->repack(stream, wrong); });
  REQUIRE(next.rerun(same) == packed);
}

DEVICE_TEST_CASE("after prepare a smaller training step neither compiles nor allocates", "[rnn][training][prepare]") {
  RecurrentCase problem = gru_stack;
  problem.steps = 40;
  TrainingTester largest(stream, problem);
  const Preference same = pinned(stream, largest, gru_stack);
  largest.enqueue({.prefer = same, .action = Action::prepare});
  require_no(largest.any_write());
  const Statistics before = stream.context().statistics();
  for (const auto& [steps, batch] : {std::pair{40, 7}, {3, 2}}) {
    std::tie(problem.steps, problem.batch, problem.batch_major) = std::tuple(steps, batch, steps == 3);
    TrainingTester tester(stream, problem);
    tester.model = largest.model;
    tester.forward_config = largest.forward_config;
    check(tester, same);
    require_unchanged(stream.context(), before);
  }
}

DEVICE_TEST_CASE("ten times the steps take at most ten times the scratch memory", "[rnn][training]") {
  const auto scratch_for = [&](std::int64_t steps) {
    Stream fresh(stream.context());
    RecurrentCase problem = gru_stack;
    problem.steps = steps;
    check_like(fresh, {fresh, problem}, gru_stack);
    return fresh.scratch_bytes();
  };
  REQUIRE(scratch_for(600) <= 10 * scratch_for(60));
}

// ---- Refusals

DEVICE_TEST_CASE("variants without a backward form are refused by name", "[rnn][training]") {
  const std::pair<const char*, RecurrentCase> variants[]{
      {"attention", {.attention = f32}},
      {"clip", {.options = {.clip = 1}}},
      {"linear_before_reset", {.options = {.layout = WeightLayout::onnx, .linear_before_reset = false}}},
      {"peepholes", {.cell = Cell::lstm, .options = {.layout = WeightLayout::onnx}, .peepholes = true}}};
  for (const auto& [name, problem] : variants) {
    TrainingTester tester(stream, problem);
    for (const bool only_backward : {false, true}) {
      tester.only_backward = only_backward;
      require_refusal(tester, name, [&] { tester.enqueue(); });
    }
  }
}

DEVICE_TEST_CASE("bad gradients are refused before anything is written", "[rnn][training]") {
  TrainingTester tester(stream, gru_stack);
  tester.explain({});
  using Spoil = std::function<void(RecurrentSequence&, RecurrentGradients&, CellWeights&)>;
  const auto refused = [&](const char* name, const Spoil& spoil) {
    RecurrentSequence sequence = tester.sequence();
    RecurrentGradients gradients = tester.gradient_arguments();
    std::vector<CellWeights> weights(gradients.weights.begin(), gradients.weights.end());
    gradients.weights = weights;
    spoil(sequence, gradients, weights.back());
    require_refusal(tester, name, [&] { tester.model->backward(stream, sequence, gradients); });
  };
  refused("workspace", [](auto& sequence, auto&, auto&) { sequence.workspace = {}; });
  refused("workspace", [](auto& sequence, auto&, auto&) { sequence.workspace = sequence.workspace.sliced(2, 0, 21); });
  refused("dy", [](auto&, auto& gradients, auto&) { gradients.dy = gradients.dy.sliced(0, 0, 4); });
  refused("dx", [](auto& sequence, auto& gradients, auto&) { gradients.dx = sequence.x; });
  refused("dc0", [](auto&, auto& gradients, auto&) { gradients.dc0 = gradients.dh0; });
  refused("weights", [](auto&, auto& gradients, auto&) { gradients.weights = gradients.weights.first(1); });
  refused("input", [](auto&, auto&, auto& cell) { cell.input.type = f16; });
  refused("bias", [](auto&, auto&, auto& cell) { cell.recurrent_bias = cell.bias; });
  refused("projection", [](auto&, auto&, auto& cell) { cell.projection = cell.input; });
}

}  // namespace
}  // namespace gatefold::test
