#include "support/gru_tester.hpp"

#include <algorithm>
#include <cmath>

#include "reference/accuracy.hpp"
#include "reference/transfer.hpp"

namespace gatefold::test {
namespace {

std::string describe_case(const RecurrentCase& c) {
  const RecurrentOptions& options = c.options;
  const auto name = [](auto value, std::initializer_list<const char*> names) {
    return names.begin()[static_cast<int>(value)];
  };
  const auto state = [&](State value) { return name(value, {"absent", "f32", "as data"}); };
  return text(
      name_of(c.cell), " T ", c.steps, ", N ", c.batch, ", I ", c.input, ", H ", c.hidden, ", P ", c.projection, ", L ",
      c.layers, ", ", to_string(options.type), ", ", name(options.direction, {"forward", "reverse", "bidirectional"}),
      options.merge == Merge::sum ? " summed" : "", options.linear_before_reset == false ? ", reset-before" : "", ", ",
      to_string(options.gate_activation.function), " and ", to_string(options.activation.function),
      options.clip ? ", clip" : "", '\n', name(options.layout, {"pytorch", "onnx", "keras", "onednn"}), " weights in ",
      to_string(c.weight_type.value_or(options.type)), c.transposed_weights ? " transposed" : "", ", bias ",
      name(c.bias, {"absent", "usual", "[4H]", "[GH]", "recurrent only"}), ", seed ", c.seed, '\n', c.placement,
      c.batch_major ? ", batch-major" : "", c.y ? "" : ", no y", ", h0 ", state(c.h0), ", h_n ",
      c.in_place ? "is h0" : state(c.h_n), c.lengths ? ", lengths" : "", c.attention ? ", attention" : "",
      c.state_rows ? ", state_rows" : "",
      c.cell == Cell::lstm ? text(", c0 ", state(c.c0.value_or(c.h0)), ", c_n ", state(c.c_n.value_or(c.h_n))) : "",
      c.peepholes ? ", peepholes" : "", c.mask ? ", mask" : "", c.resets ? ", resets" : "",
      c.as_step ? ", as a step" : "");
}

int directions(const RecurrentCase& c) { return c.options.direction == Direction::bidirectional ? 2 : 1; }

std::int64_t state_size(const RecurrentCase& c) { return c.projection > 0 ? c.projection : c.hidden; }

std::int64_t output_size(const RecurrentCase& c) {
  return state_size(c) * (c.options.merge == Merge::concat ? directions(c) : 1);
}

Shape bias_shape(const RecurrentCase& c) {
  const WeightLayout layout = c.options.layout;
  const std::int64_t one = gates_of(c.cell) * c.hidden;
  if (c.bias == BiasForm::four_gates) return {4 * c.hidden};
  if (c.bias == BiasForm::input_only || layout == WeightLayout::pytorch) return {one};
  if (layout == WeightLayout::onnx) return {2 * one};
  if (c.cell != Cell::gru) return {one};
  return layout == WeightLayout::keras ? Shape{2, one} : Shape{4 * c.hidden};
}

}  // namespace

RecurrentCase RecurrentCase::with_type(DataType type) const {
  RecurrentCase changed = *this;
  changed.options.type = type;
  return changed;
}

RecurrentTester::RecurrentTester(Stream& stream, const RecurrentCase& problem)
    : Tester(stream, describe_case(problem)), case_(problem) {
  Random random(case_.seed);
  draw_weights(random);
  draw_inputs(random);
  if (case_.lengths) draw_lengths(random);
  draw_flags(random);
  repeat_rows();
}

void RecurrentTester::draw_weights(Random& random) {
  const WeightLayout layout = case_.options.layout;
  const DataType type = case_.weight_type.value_or(case_.options.type);
  // Large enough that every term matters, and small enough that a step shrinks the errors in the state.
  const auto matrix = [&](std::int64_t outputs, std::int64_t depth) {
    const bool gates_are_rows = layout == WeightLayout::pytorch || layout == WeightLayout::onnx;
    const Shape shape = gates_are_rows ? Shape{outputs, depth} : Shape{depth, outputs};
    return random.fill(poisoned(type, shape, case_.placement, case_.transposed_weights),
                       1.5 / std::sqrt(static_cast<double>(depth + 1)));
  };
  const auto bias = [&](bool wanted) {
    return wanted ? random.fill(poisoned(type, bias_shape(case_), case_.placement), 0.5) : Tensor{};
  };
  const std::int64_t gates = gates_of(case_.cell) * case_.hidden;
  for (int cell = 0; cell < case_.layers * directions(case_); ++cell) {
    weights.push_back({matrix(gates, cell < directions(case_) ? case_.input : output_size(case_)),
                       matrix(gates, state_size(case_)),
                       bias(case_.bias != BiasForm::absent && case_.bias != BiasForm::recurrent_only),
                       bias(layout == WeightLayout::pytorch &&
                            (case_.bias == BiasForm::usual || case_.bias == BiasForm::recurrent_only))});
    if (case_.peepholes)
      weights.back().peepholes = random.fill(poisoned(type, {3 * case_.hidden}, case_.placement), 0.5);
    if (case_.projection > 0) weights.back().projection = matrix(case_.projection, case_.hidden);
  }
}

Tensor RecurrentTester::frames(std::int64_t width) const {
  const RecurrentCase& c = case_;
  return c.batch_major ? poisoned(c.options.type, {c.batch, c.steps, width}, c.placement).transposed(0, 1)
                       : poisoned(c.options.type, {c.steps, c.batch, width}, c.placement);
}

void RecurrentTester::draw_inputs(Random& random) {
  const RecurrentCase& c = case_;
  const std::int64_t state_rows = c.state_rows ? c.batch + 3 : c.batch;
  const auto state = [&](State kind, std::int64_t width) {
    if (kind == State::absent) return Tensor{};
    return poisoned(kind == State::in_f32 ? f32 : c.options.type, {std::ssize(weights), state_rows, width},
                    c.placement);
  };

  inputs.x = random.fill(frames(c.input));
  if (c.y) y = frames(output_size(c));
  inputs.h0 = state(c.h0, state_size(c));
  if (inputs.h0.present()) random.fill(inputs.h0);
  h_n = c.in_place ? inputs.h0 : state(c.h_n, state_size(c));
  if (c.cell == Cell::lstm) {
    inputs.c0 = state(c.c0.value_or(c.h0), c.hidden);
    if (inputs.c0.present()) random.fill(inputs.c0);
    c_n = c.in_place ? inputs.c0 : state(c.c_n.value_or(c.h_n), c.hidden);
  }
  if (c.state_rows) inputs.state_rows = index_tensor(random.distinct(c.batch, state_rows), c.placement);
  if (c.attention) {
    inputs.attention = random.fill(poisoned(*c.attention, {c.steps, c.batch}, c.placement, c.batch_major));
    std::vector<double> scores = inputs.attention.values();
    for (double& score : scores) score = std::abs(score);
    inputs.attention.assign(scores);
  }
}

void RecurrentTester::draw_lengths(Random& random) {
  const RecurrentCase& c = case_;
  std::vector<double> lengths;
  for (std::int64_t row = 0; row < c.batch; ++row) {
    const std::int64_t steps = row == 1 ? c.steps : row == 2 ? 0 : random.between(0, c.steps);
    lengths.push_back(static_cast<double>(steps));
    batch_row(inputs.x, row).sliced(0, steps, c.steps - steps).fill(nan);
    if (c.attention) batch_row(inputs.attention, row).sliced(0, steps, c.steps - steps).fill(nan);
  }
  inputs.lengths = index_tensor(lengths, c.placement);
}

void RecurrentTester::draw_flags(Random& random) {
  const RecurrentCase& c = case_;
  const auto flags = [&](std::int64_t set_in_four) {
    std::vector<double> values(c.steps * c.batch);
    for (double& value : values)
      value = random.between(1, 4) <= set_in_four ? random.pick({1.0, -1.0, 0x1p16, -0x1p31}) : 0;
    const Tensor tensor = poisoned(i32, {c.steps, c.batch}, c.placement, c.batch_major);
    tensor.assign(values);
    return tensor;
  };
  if (c.resets) inputs.resets = flags(1);
  if (!c.mask) return;
  inputs.mask = flags(3);
  for (std::int64_t t = 0; t < c.steps; ++t) {
    for (std::int64_t row = 0; row < c.batch; ++row) {
      if (row == 0 || row == 4) element(inputs.mask, {t, row}).fill(row == 0 && t >= c.steps / 2 ? 1 : 0);
      if (inputs.mask.get(t, row) != 0) continue;
      inputs.x.at(t).at(row).fill(nan);
      if (c.attention) element(inputs.attention, {t, row}).fill(nan);
    }
  }
}

void RecurrentTester::repeat_rows() {
  for (std::int64_t row = case_.distinct_rows; row < case_.batch; ++row) {
    const std::int64_t model_row = row % case_.distinct_rows;
    for (const Tensor& tensor : {inputs.x, inputs.attention, inputs.mask, inputs.resets}) {
      if (tensor.present()) batch_row(tensor, row).assign_bits(batch_row(tensor, model_row).bits());
    }
    for (const Tensor& state : {inputs.h0, inputs.c0}) {
      if (!state.present()) continue;
      batch_row(state, state_row(state, row)).assign_bits(batch_row(state, state_row(state, model_row)).bits());
    }
    if (inputs.lengths.present()) element(inputs.lengths, {row}).fill(inputs.lengths.get(model_row));
  }
}

std::int64_t RecurrentTester::length(std::int64_t row) const {
  if (!inputs.lengths.present()) return case_.steps;
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(inputs.lengths.get(row)), 0, case_.steps);
}

bool RecurrentTester::runs(std::int64_t time, std::int64_t row) const {
  return time < length(row) && (!inputs.mask.present() || inputs.mask.get(time, row) != 0);
}

std::int64_t RecurrentTester::state_row(const Tensor& state, std::int64_t row) const {
  const auto index = inputs.state_rows.present() ? static_cast<std::int64_t>(inputs.state_rows.get(row)) : row;
  return index < state.size(1) ? index : -1;
}

std::vector<CellWeights> RecurrentTester::views_of(const std::vector<reference::CellWeights>& cells) {
  std::vector<CellWeights> views;
  for (const reference::CellWeights& cell : cells) {
    views.push_back({mirror.view(cell.input), mirror.view(cell.recurrent), mirror.view(cell.bias),
                     mirror.view(cell.recurrent_bias), mirror.view(cell.peepholes), mirror.view(cell.projection)});
  }
  return views;
}

RecurrentSequence RecurrentTester::arguments() {
  return {mirror.view(inputs.x),
          mirror.view(y),
          mirror.view(inputs.h0),
          mirror.view(h_n),
          mirror.view(inputs.lengths),
          mirror.view(inputs.attention),
          mirror.view(inputs.state_rows),
          mirror.view(inputs.mask),
          mirror.view(inputs.resets),
          mirror.view(inputs.c0),
          mirror.view(c_n)};
}

const Recurrent& RecurrentTester::packed_for(std::optional<Backend> backend) {
  RecurrentOptions options = case_.options;
  options.backend = backend;
  if (!model) model = pack(stream(), case_.cell, weight_arguments(), options);
  return *model;
}

void RecurrentTester::invoke(Stream& stream, const Call& call) {
  const RecurrentSequence all = arguments();
  packed_for(call.prefer.backend);
  if (!case_.as_step) return model->run(stream, all, call);
  const auto frame = [](const View& view) { return view.present() ? view.at(0) : view; };
  model->step(stream,
              {frame(all.x), frame(all.y), all.h0, all.h_n, frame(all.attention), all.state_rows, frame(all.mask),
               frame(all.resets), all.c0, all.c_n},
              call);
}

void RecurrentTester::add_state_rows(std::vector<Tensor>& written, const Tensor& state) const {
  if (!state.present()) return;
  if (!inputs.state_rows.present()) written.push_back(state);
  for (std::int64_t row = 0; row < case_.batch && inputs.state_rows.present(); ++row) {
    if (state_row(state, row) >= 0) written.push_back(batch_row(state, state_row(state, row)));
  }
}

std::vector<Tensor> RecurrentTester::outputs() const {
  std::vector<Tensor> written;
  if (y.present()) written.push_back(y);
  add_state_rows(written, h_n);
  add_state_rows(written, c_n);
  return written;
}

std::vector<Tester::Expectation> RecurrentTester::expectations() const {
  const reference::Recurrent network(case_.cell, weights, case_.options);
  std::vector<reference::RecurrentRow> rows;
  for (std::int64_t row = 0; row < std::min(case_.batch, case_.distinct_rows); ++row)
    rows.push_back(network.run_row(inputs, row));

  const double tolerance =
      reference::recurrent_tolerance(case_.options.type, std::max(case_.input, output_size(case_)) + case_.hidden);
  std::vector<Expectation> all;
  for (std::int64_t row = 0; row < case_.batch; ++row) {
    const reference::RecurrentRow& right = rows[row % case_.distinct_rows];
    const std::string of_row = " of batch row " + std::to_string(row);
    if (y.present()) {
      const Tensor padding = batch_row(y, row).sliced(0, length(row), case_.steps - length(row));
      all.push_back({"y" + of_row, batch_row(y, row), right.y, tolerance});
      all.push_back({"y's padding" + of_row, padding, std::vector<double>(padding.elements()), 0});
      for (std::int64_t t = 0; t < length(row) && inputs.mask.present(); ++t) {
        if (inputs.mask.get(t, row) != 0) continue;
        all.push_back({text("y at skipped step ", t, of_row), y.at(t).at(row), std::vector<double>(y.size(2)), 0});
      }
    }
    const auto expect_state = [&](const char* name, const Tensor& state, const std::vector<double>& values) {
      if (!state.present() || state_row(state, row) < 0) return;
      // A row without steps only copies its state.
      const double allowed = length(row) == 0 ? reference::tolerance(state.type(), 0) : tolerance;
      all.push_back({name + of_row, batch_row(state, state_row(state, row)), values, allowed});
    };
    expect_state("h_n", h_n, right.h_n);
    expect_state("c_n", c_n, right.c_n);
  }
  return all;
}

void plant_nans(RecurrentTester& tester) {
  const reference::RecurrentInputs& inputs = tester.inputs;
  element(inputs.x, {inputs.x.size(0) / 2, 0, 0}).assign_bits({UINT32_MAX});
  const Tensor state = batch_row(inputs.h0, 3);
  state.assign_bits(std::vector<std::uint32_t>(state.elements(), UINT32_MAX));
}

}  // namespace gatefold::test
