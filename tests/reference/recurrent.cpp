#include "reference/recurrent.hpp"

#include <algorithm>
#include <utility>

namespace gatefold::reference {
namespace {

std::vector<double> plus(std::vector<double> left, const std::vector<double>& right) {
  for (std::size_t i = 0; i < left.size(); ++i) left[i] += right[i];
  return left;
}

std::vector<double> times(std::vector<double> left, const std::vector<double>& right) {
  for (std::size_t i = 0; i < left.size(); ++i) left[i] *= right[i];
  return left;
}

void append(std::vector<double>& all, const std::vector<double>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

/// Where a layout keeps r, z and n, or i, k, n and o.
std::vector<int> gate_positions(Cell cell, WeightLayout layout) {
  if (cell == Cell::gru) return layout == WeightLayout::pytorch ? std::vector{0, 1, 2} : std::vector{1, 0, 2};
  if (cell == Cell::lstm) return layout == WeightLayout::onnx ? std::vector{0, 2, 3, 1} : std::vector{0, 1, 2, 3};
  return {0};
}

double entry_or(const Tensor& optional, std::int64_t t, std::int64_t row, double otherwise) {
  return optional.present() ? optional.get(t, row) : otherwise;
}

}  // namespace

Recurrent::Vector Recurrent::Gate::from_input(const Vector& x) const { return plus(input.multiply(x), input_bias); }

Recurrent::Vector Recurrent::Gate::from_state(const Vector& h) const {
  return plus(recurrent.multiply(h), recurrent_bias);
}

Recurrent::Vector Recurrent::Gate::from_both(const Vector& x, const Vector& h) const {
  return plus(from_input(x), from_state(h));
}

Recurrent::Recurrent(Cell cell, std::span<const CellWeights> weights, const RecurrentOptions& options)
    : cell_(cell), options_(options) {
  const Tensor recurrent = depth_first(weights.front().recurrent);
  state_size_ = recurrent.size(0);
  hidden_ = recurrent.size(1) / gates_of(cell);
  for (const CellWeights& entry : weights) {
    Layer& layer = layers_.emplace_back();
    for (const int position : gate_positions(cell, options.layout)) layer.gates.push_back(read_gate(entry, position));
    if (entry.projection.present()) layer.projection.emplace(depth_first(entry.projection));
  }
  if (!options_.linear_before_reset) {
    options_.linear_before_reset =
        options.layout == WeightLayout::pytorch || weights.front().bias.elements() != 3 * hidden_;
  }
}

Tensor Recurrent::depth_first(const Tensor& matrix) const {
  return gates_are_rows() ? matrix.transposed(0, 1) : matrix;
}

Recurrent::Gate Recurrent::read_gate(const CellWeights& weights, int position) const {
  const auto matrix = [&](const Tensor& all) {
    return Matrix(depth_first(all).sliced(1, position * hidden_, hidden_));
  };
  const auto part = [&](const Tensor& parts, int index) {
    if ((index + 1) * hidden_ > parts.elements()) return Vector(hidden_);
    const Vector all = parts.values();
    return Vector(all.begin() + index * hidden_, all.begin() + (index + 1) * hidden_);
  };

  const int gates = gates_of(cell_);
  const std::int64_t bias_parts = weights.bias.elements() / hidden_;
  std::optional<int> recurrent_part;
  if (bias_parts == 2 * gates) recurrent_part = gates + position;
  if (cell_ == Cell::gru && bias_parts == 4 && position == 2) recurrent_part = 3;
  return {matrix(weights.input),
          matrix(weights.recurrent),
          part(weights.bias, position),
          recurrent_part ? part(weights.bias, *recurrent_part) : part(weights.recurrent_bias, position),
          part(weights.peepholes, position),
          position,
          recurrent_part};
}

Recurrent::Vector Recurrent::activated(const GateActivation& activation, Vector sums) const {
  for (double& value : sums) {
    if (options_.clip) value = std::clamp<double>(value, -*options_.clip, *options_.clip);
    value = activate(activation.function, value, activation.slope);
  }
  return sums;
}

Recurrent::State Recurrent::gru_step(const Layer& layer, const Vector& x, const State& old, double attention) const {
  const Gate& candidate = layer.gates[2];
  const Vector r = activated(options_.gate_activation, layer.gates[0].from_both(x, old.h));
  const Vector z = activated(options_.gate_activation, layer.gates[1].from_both(x, old.h));
  const Vector recurrent =
      *options_.linear_before_reset ? times(r, candidate.from_state(old.h)) : candidate.from_state(times(r, old.h));
  const Vector n = activated(options_.activation, plus(candidate.from_input(x), recurrent));

  State next = old;
  for (std::int64_t j = 0; j < hidden_; ++j) {
    const double keep = (1 - attention) * z[j];
    next.h[j] = keep * old.h[j] + (1 - keep) * n[j];
  }
  return next;
}

Recurrent::State Recurrent::lstm_step(const Layer& layer, const Vector& x, const State& old) const {
  const auto gate = [&](const Gate& weights, const Vector& c) {
    Vector sums = weights.from_both(x, old.h);
    for (std::int64_t j = 0; j < hidden_; ++j) {
      if (weights.peephole[j] != 0) sums[j] += weights.peephole[j] * c[j];  // An absent one does not see c's NaN.
    }
    return activated(options_.gate_activation, sums);
  };
  const Vector n = activated(options_.activation, layer.gates[2].from_both(x, old.h));
  const Vector c = plus(times(gate(layer.gates[1], old.c), old.c), times(gate(layer.gates[0], old.c), n));
  Vector h = gate(layer.gates[3], c);
  const GateActivation& g = options_.activation;
  for (std::int64_t j = 0; j < hidden_; ++j) h[j] *= activate(g.function, c[j], g.slope);
  return {layer.projection ? layer.projection->multiply(h) : h, c};
}

Recurrent::State Recurrent::step(const Layer& layer, const Vector& x, const State& old, double attention) const {
  if (cell_ == Cell::gru) return gru_step(layer, x, old, attention);
  if (cell_ == Cell::lstm) return lstm_step(layer, x, old);
  return {activated(options_.activation, layer.gates[0].from_both(x, old.h)), old.c};
}

Recurrent::State Recurrent::state_in(const Tensor& h, const Tensor& c, const RecurrentInputs& inputs, std::int64_t cell,
                                     std::int64_t row) const {
  const auto source = inputs.state_rows.present() ? static_cast<std::int64_t>(inputs.state_rows.get(row)) : row;
  const auto values = [&](const Tensor& given, std::int64_t width) {
    return given.present() && source >= 0 && source < given.size(1) ? given.at(cell).at(source).values()
                                                                    : Vector(width);
  };
  return {values(h, state_size_), values(c, hidden_)};
}

RecurrentRow Recurrent::run_row(const RecurrentInputs& inputs, std::int64_t row,
                                std::span<std::vector<Step>> history) const {
  const std::int64_t steps = inputs.x.size(0);
  const std::int64_t length =
      inputs.lengths.present() ? std::clamp<std::int64_t>(static_cast<std::int64_t>(inputs.lengths.get(row)), 0, steps)
                               : steps;
  const int directions = options_.direction == Direction::bidirectional ? 2 : 1;
  const bool concatenate = directions == 2 && options_.merge == Merge::concat;
  const std::int64_t width = concatenate ? 2 * state_size_ : state_size_;
  const State zero{Vector(state_size_), Vector(hidden_)};

  RecurrentRow result;
  std::vector<Vector> sequence;
  for (std::int64_t t = 0; t < length; ++t) sequence.push_back(inputs.x.at(t).at(row).values());
  for (std::int64_t first = 0; first < std::ssize(layers_); first += directions) {
    std::vector<Vector> output(length, Vector(width));
    for (int direction = 0; direction < directions; ++direction) {
      const bool reverse = direction == 1 || options_.direction == Direction::reverse;
      const std::int64_t first_column = concatenate ? direction * state_size_ : 0;
      State state = state_in(inputs.h0, inputs.c0, inputs, first + direction, row);
      for (std::int64_t i = 0; i < length; ++i) {
        const std::int64_t t = reverse ? length - 1 - i : i;
        const bool resets = entry_or(inputs.resets, t, row, 0) != 0;
        const bool runs = entry_or(inputs.mask, t, row, 1) != 0;
        if (resets) state = zero;
        if (!history.empty()) history[first + direction].push_back({t, resets, runs, sequence[t], state});
        if (!runs) continue;
        state = step(layers_[first + direction], sequence[t], state, entry_or(inputs.attention, t, row, 0));
        for (std::int64_t j = 0; j < state_size_; ++j) output[t][first_column + j] += state.h[j];
      }
      append(result.h_n, state.h);
      append(result.c_n, state.c);
    }
    sequence = std::move(output);
  }
  for (const Vector& frame : sequence) append(result.y, frame);
  result.y.resize(steps * width);
  return result;
}

}  // namespace gatefold::reference
