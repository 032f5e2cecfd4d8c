#include "support/gru_tester.hpp"

#include <algorithm>
#include <cmath>

#include "reference/accuracy.hpp"

namespace gatefold::test {
namespace {

std::string describe_gru(const GruCase& c) {
  const GruOptions& options = c.options;
  const auto name = [](auto value, std::initializer_list<const char*> names) {
    return names.begin()[static_cast<int>(value)];
  };
  const auto state = [&](State value) { return name(value, {"absent", "f32", "as data"}); };
  return text(
      "GRU T ", c.steps, ", N ", c.batch, ", I ", c.input, ", H ", c.hidden, ", L ", c.layers, ", ",
      to_string(options.type), ", ", name(options.direction, {"forward", "reverse", "bidirectional"}),
      options.merge == Merge::sum ? " summed" : "", options.linear_before_reset == false ? ", reset-before" : "", ", ",
      to_string(options.gate_activation.function), " and ", to_string(options.activation.function),
      options.clip ? ", clip" : "", '\n', name(options.layout, {"pytorch", "onnx", "keras", "onednn"}), " weights in ",
      to_string(c.weight_type.value_or(options.type)), c.transposed_weights ? " transposed" : "", ", bias ",
      name(c.bias, {"absent", "usual", "[4H]", "[3H]", "recurrent only"}), ", seed ", c.seed, '\n', c.placement,
      c.batch_major ? ", batch-major" : "", c.y ? "" : ", no y", ", h0 ", state(c.h0), ", h_n ",
      c.in_place ? "is h0" : state(c.h_n), c.lengths ? ", lengths" : "", c.attention ? ", attention" : "",
      c.state_rows ? ", state_rows" : "", c.as_step ? ", as a step" : "");
}

int directions(const GruCase& c) { return c.options.direction == Direction::bidirectional ? 2 : 1; }

std::int64_t output_size(const GruCase& c) { return c.hidden * (c.options.merge == Merge::concat ? directions(c) : 1); }

Shape bias_shape(const GruCase& c) {
  const WeightLayout layout = c.options.layout;
  if (c.bias == BiasForm::input_only || layout == WeightLayout::pytorch) return {3 * c.hidden};
  if (c.bias == BiasForm::four_gates || layout == WeightLayout::onednn) return {4 * c.hidden};
  return layout == WeightLayout::onnx ? Shape{6 * c.hidden} : Shape{2, 3 * c.hidden};
}

/// Of a tensor whose second axis is the batch.
Tensor batch_row(const Tensor& tensor, std::int64_t row) { return tensor.transposed(0, 1).at(row); }

}  // namespace

GruCase GruCase::with_type(DataType type) const {
  GruCase changed = *this;
  changed.options.type = type;
  return changed;
}

GruTester::GruTester(Stream& stream, const GruCase& problem) : Tester(stream, describe_gru(problem)), case_(problem) {
  Random random(case_.seed);
  draw_weights(random);
  draw_inputs(random);
  repeat_rows();
}

void GruTester::draw_weights(Random& random) {
  const WeightLayout layout = case_.options.layout;
  const DataType type = case_.weight_type.value_or(case_.options.type);
  // Large enough that every term matters, and small enough that a step shrinks the errors in the state.
  const auto matrix = [&](std::int64_t depth) {
    const bool gates_are_rows = layout == WeightLayout::pytorch || layout == WeightLayout::onnx;
    const Shape shape = gates_are_rows ? Shape{3 * case_.hidden, depth} : Shape{depth, 3 * case_.hidden};
    return random.fill(poisoned(type, shape, case_.placement, case_.transposed_weights),
                       1.5 / std::sqrt(static_cast<double>(depth + 1)));
  };
  const auto bias = [&](bool wanted) {
    return wanted ? random.fill(poisoned(type, bias_shape(case_), case_.placement), 0.5) : Tensor{};
  };
  for (int cell = 0; cell < case_.layers * directions(case_); ++cell) {
    weights.push_back({matrix(cell < directions(case_) ? case_.input : output_size(case_)), matrix(case_.hidden),
                       bias(case_.bias != BiasForm::absent && case_.bias != BiasForm::recurrent_only),
                       bias(layout == WeightLayout::pytorch &&
                            (case_.bias == BiasForm::usual || case_.bias == BiasForm::recurrent_only))});
  }
}

void GruTester::draw_inputs(Random& random) {
  const GruCase& c = case_;
  const auto frames = [&](std::int64_t width) {
    return c.batch_major ? poisoned(c.options.type, {c.batch, c.steps, width}, c.placement).transposed(0, 1)
                         : poisoned(c.options.type, {c.steps, c.batch, width}, c.placement);
  };
  const std::int64_t state_rows = c.state_rows ? c.batch + 3 : c.batch;
  const auto state = [&](State kind) {
    if (kind == State::absent) return Tensor{};
    return poisoned(kind == State::in_f32 ? f32 : c.options.type, {std::ssize(weights), state_rows, c.hidden},
                    c.placement);
  };

  inputs.x = random.fill(frames(c.input));
  if (c.y) y = frames(output_size(c));
  inputs.h0 = state(c.h0);
  if (inputs.h0.present()) random.fill(inputs.h0);
  h_n = c.in_place ? inputs.h0 : state(c.h_n);
  if (c.state_rows) inputs.state_rows = index_tensor(random.distinct(c.batch, state_rows), c.placement);
  if (c.attention) {
    inputs.attention = random.fill(poisoned(*c.attention, {c.steps, c.batch}, c.placement, c.batch_major));
    std::vector<double> scores = inputs.attention.values();
    for (double& score : scores) score = std::abs(score);
    inputs.attention.assign(scores);
  }
  if (!c.lengths) return;

  std::vector<double> lengths;
  for (std::int64_t row = 0; row < c.batch; ++row) {
    const std::int64_t steps = row == 1 ? c.steps : row == 2 ? 0 : random.between(0, c.steps);
    lengths.push_back(static_cast<double>(steps));
    batch_row(inputs.x, row).sliced(0, steps, c.steps - steps).fill(nan);
    if (c.attention) batch_row(inputs.attention, row).sliced(0, steps, c.steps - steps).fill(nan);
  }
  inputs.lengths = index_tensor(lengths, c.placement);
}

void GruTester::repeat_rows() {
  for (std::int64_t row = case_.distinct_rows; row < case_.batch; ++row) {
    const std::int64_t model_row = row % case_.distinct_rows;
    for (const Tensor& tensor : {inputs.x, inputs.attention}) {
      if (tensor.present()) batch_row(tensor, row).assign_bits(batch_row(tensor, model_row).bits());
    }
    if (const Tensor& h0 = inputs.h0; h0.present()) {
      batch_row(h0, state_row(h0, row)).assign_bits(batch_row(h0, state_row(h0, model_row)).bits());
    }
    if (inputs.lengths.present()) element(inputs.lengths, {row}).fill(inputs.lengths.get(model_row));
  }
}

std::int64_t GruTester::length(std::int64_t row) const {
  if (!inputs.lengths.present()) return case_.steps;
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(inputs.lengths.get(row)), 0, case_.steps);
}

std::int64_t GruTester::state_row(const Tensor& state, std::int64_t row) const {
  const auto index = inputs.state_rows.present() ? static_cast<std::int64_t>(inputs.state_rows.get(row)) : row;
  return index < state.size(1) ? index : -1;
}

std::vector<GruWeights> GruTester::weight_arguments() {
  std::vector<GruWeights> views;
  for (const reference::CellWeights& cell : weights) {
    views.push_back({mirror.view(cell.input), mirror.view(cell.recurrent), mirror.view(cell.bias),
                     mirror.view(cell.recurrent_bias)});
  }
  return views;
}

GruSequence GruTester::arguments() {
  return {mirror.view(inputs.x),         mirror.view(y),
          mirror.view(inputs.h0),        mirror.view(h_n),
          mirror.view(inputs.lengths),   mirror.view(inputs.attention),
          mirror.view(inputs.state_rows)};
}

void GruTester::invoke(Stream& stream, const Call& call) {
  const GruSequence all = arguments();
  if (!model) {
    GruOptions options = case_.options;
    options.backend = call.prefer.backend;
    model.emplace(this->stream(), weight_arguments(), options);
  }
  if (!case_.as_step) return model->run(stream, all, call);
  const auto frame = [](const View& view) { return view.present() ? view.at(0) : view; };
  model->step(stream, {frame(all.x), frame(all.y), all.h0, all.h_n, frame(all.attention), all.state_rows}, call);
}

std::vector<Tensor> GruTester::outputs() const {
  std::vector<Tensor> written;
  if (y.present()) written.push_back(y);
  if (!h_n.present()) return written;
  if (!inputs.state_rows.present()) written.push_back(h_n);
  for (std::int64_t row = 0; row < case_.batch && inputs.state_rows.present(); ++row) {
    if (state_row(h_n, row) >= 0) written.push_back(batch_row(h_n, state_row(h_n, row)));
  }
  return written;
}

std::vector<Tester::Expectation> GruTester::expectations() const {
  const reference::Recurrent gru(reference::Cell::gru, weights, case_.options);
  std::vector<reference::RecurrentRow> rows;
  for (std::int64_t row = 0; row < std::min(case_.batch, case_.distinct_rows); ++row)
    rows.push_back(gru.run_row(inputs, row));

  const double tolerance =
      reference::gru_tolerance(case_.options.type, std::max(case_.input, output_size(case_)) + case_.hidden);
  std::vector<Expectation> all;
  for (std::int64_t row = 0; row < case_.batch; ++row) {
    const reference::RecurrentRow& right = rows[row % case_.distinct_rows];
    const std::string of_row = " of batch row " + std::to_string(row);
    if (y.present()) {
      const Tensor padding = batch_row(y, row).sliced(0, length(row), case_.steps - length(row));
      all.push_back({"y" + of_row, batch_row(y, row), right.y, tolerance});
      all.push_back({"y's padding" + of_row, padding, std::vector<double>(padding.elements()), 0});
    }
    if (h_n.present() && state_row(h_n, row) >= 0) {
      // A row without steps only copies its state.
      const double allowed = length(row) == 0 ? reference::tolerance(h_n.type(), 0) : tolerance;
      all.push_back({"h_n" + of_row, batch_row(h_n, state_row(h_n, row)), right.h_n, allowed});
    }
  }
  return all;
}

void plant_nans(GruTester& tester) {
  const reference::RecurrentInputs& inputs = tester.inputs;
  element(inputs.x, {inputs.x.size(0) / 2, 0, 0}).assign_bits({UINT32_MAX});
  const Tensor state = batch_row(inputs.h0, 3);
  state.assign_bits(std::vector<std::uint32_t>(state.elements(), UINT32_MAX));
}

}  // namespace gatefold::test
