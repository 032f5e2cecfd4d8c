#include "reference/gru.hpp"

#include <algorithm>
#include <utility>

namespace gatefold::reference {
namespace {

std::vector<double> plus(std::vector<double> left, const std::vector<double>& right) {
  for (std::size_t i = 0; i < left.size(); ++i) left[i] += right[i];
  return left;
}

}  // namespace

Gru::Gru(std::span<const GruWeights> weights, const GruOptions& options)
    : options_(options), hidden_(std::min(weights.front().recurrent.size(0), weights.front().recurrent.size(1))) {
  const int r_position = options.layout == WeightLayout::pytorch ? 0 : 1;
  for (const GruWeights& entry : weights) {
    cells_.push_back({read_gate(entry, r_position), read_gate(entry, 1 - r_position), read_gate(entry, 2)});
    const bool one_bias =
        options.layout != WeightLayout::pytorch && entry.bias.present() && entry.bias.elements() == 3 * hidden_;
    if (!options_.linear_before_reset) options_.linear_before_reset = !one_bias;
  }
}

Gru::Gate Gru::read_gate(const GruWeights& weights, int position) const {
  const bool gates_are_rows = options_.layout == WeightLayout::pytorch || options_.layout == WeightLayout::onnx;
  const auto matrix = [&](const Tensor& all_gates) {
    return Matrix((gates_are_rows ? all_gates.transposed(0, 1) : all_gates).sliced(1, position * hidden_, hidden_));
  };
  const auto part = [&](const Tensor& bias, int index) {
    if (!bias.present()) return Vector(hidden_);
    const Vector all = bias.values();
    return Vector(all.begin() + index * hidden_, all.begin() + (index + 1) * hidden_);
  };

  Vector recurrent_bias = part(weights.recurrent_bias, position);
  const std::int64_t bias_size = weights.bias.present() ? weights.bias.elements() : 0;
  if (bias_size == 6 * hidden_) recurrent_bias = part(weights.bias, 3 + position);
  if (bias_size == 4 * hidden_ && position == 2) recurrent_bias = part(weights.bias, 3);
  return {matrix(weights.input), matrix(weights.recurrent), part(weights.bias, position), recurrent_bias};
}

Gru::Vector Gru::initial_state(const GruInputs& inputs, std::int64_t cell, std::int64_t row) const {
  const auto source = inputs.state_rows.present() ? static_cast<std::int64_t>(inputs.state_rows.get(row)) : row;
  if (!inputs.h0.present() || source < 0 || source >= inputs.h0.size(1)) return Vector(hidden_);
  return inputs.h0.at(cell).at(source).values();
}

Gru::Vector Gru::step(const Cell& cell, const Vector& x, const Vector& h, double attention) const {
  const auto from_input = [&](const Gate& gate) { return plus(gate.input.multiply(x), gate.input_bias); };
  const auto from_state = [](const Gate& gate, const Vector& state) {
    return plus(gate.recurrent.multiply(state), gate.recurrent_bias);
  };
  const auto apply = [&](const GateActivation& activation, Vector sums) {
    for (double& value : sums) {
      if (options_.clip) value = std::clamp<double>(value, -*options_.clip, *options_.clip);
      value = activate(activation.function, value, activation.slope);
    }
    return sums;
  };

  const Vector r = apply(options_.gate_activation, plus(from_input(cell.r), from_state(cell.r, h)));
  const Vector z = apply(options_.gate_activation, plus(from_input(cell.z), from_state(cell.z, h)));
  const auto reset = [&](Vector values) {
    for (std::int64_t j = 0; j < hidden_; ++j) values[j] *= r[j];
    return values;
  };
  const Vector recurrent = *options_.linear_before_reset ? reset(from_state(cell.n, h)) : from_state(cell.n, reset(h));
  const Vector n = apply(options_.activation, plus(from_input(cell.n), recurrent));

  Vector next(hidden_);
  for (std::int64_t j = 0; j < hidden_; ++j) {
    const double keep = (1 - attention) * z[j];
    next[j] = keep * h[j] + (1 - keep) * n[j];
  }
  return next;
}

GruRow Gru::run_row(const GruInputs& inputs, std::int64_t row) const {
  const std::int64_t steps = inputs.x.size(0);
  const std::int64_t length =
      inputs.lengths.present() ? std::clamp<std::int64_t>(static_cast<std::int64_t>(inputs.lengths.get(row)), 0, steps)
                               : steps;
  const int directions = options_.direction == Direction::bidirectional ? 2 : 1;
  const bool concatenate = directions == 2 && options_.merge == Merge::concat;
  const std::int64_t width = concatenate ? 2 * hidden_ : hidden_;

  GruRow result;
  std::vector<Vector> sequence;
  for (std::int64_t t = 0; t < length; ++t) sequence.push_back(inputs.x.at(t).at(row).values());
  for (std::int64_t first_cell = 0; first_cell < std::ssize(cells_); first_cell += directions) {
    std::vector<Vector> output(length, Vector(width));
    for (int direction = 0; direction < directions; ++direction) {
      const bool reverse = direction == 1 || options_.direction == Direction::reverse;
      const std::int64_t first_column = concatenate ? direction * hidden_ : 0;
      Vector h = initial_state(inputs, first_cell + direction, row);
      for (std::int64_t i = 0; i < length; ++i) {
        const std::int64_t t = reverse ? length - 1 - i : i;
        const double attention = inputs.attention.present() ? inputs.attention.get(t, row) : 0;
        h = step(cells_[first_cell + direction], sequence[t], h, attention);
        for (std::int64_t j = 0; j < hidden_; ++j) output[t][first_column + j] += h[j];
      }
      result.h_n.insert(result.h_n.end(), h.begin(), h.end());
    }
    sequence = std::move(output);
  }
  for (const Vector& frame : sequence) result.y.insert(result.y.end(), frame.begin(), frame.end());
  result.y.resize(steps * width);
  return result;
}

}  // namespace gatefold::reference
