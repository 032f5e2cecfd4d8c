// Backpropagation through time, by the chain rule.

#include <cmath>

#include "reference/recurrent.hpp"

namespace gatefold::reference {
namespace {

using Vector = std::vector<double>;

void add_to(Vector& total, const Vector& more, std::size_t first = 0) {
  for (std::size_t i = 0; i < more.size(); ++i) total[first + i] += more[i];
}

double derivative(const GateActivation& f, double x) {
  if (f.function == Activation::relu) return x <= 0 ? 0 : 1;
  if (f.function == Activation::hard_sigmoid) return std::abs(f.slope * x) < 0.5 ? f.slope : 0;
  return f.function == Activation::tanh ? std::pow(std::cosh(x), -2) : 1 / (2 + 2 * std::cosh(x));
}

}  // namespace

Recurrent::Vector Recurrent::through(const Matrix& matrix, Vector* stored, int position, const Vector& factor,
                                     const Vector& gradient) const {
  const std::size_t rows = stored != nullptr && !factor.empty() ? stored->size() / factor.size() : 0;
  for (std::size_t j = 0; j < gradient.size() && rows > 0; ++j) {
    const std::size_t row = position * gradient.size() + j;
    for (std::size_t k = 0; k < factor.size(); ++k) {
      (*stored)[gates_are_rows() ? row * factor.size() + k : k * rows + row] += gradient[j] * factor[k];
    }
  }
  return matrix.multiply_transposed(gradient);
}

Recurrent::Vector Recurrent::step_back(const Layer& layer, const Step& step, State& gradient,
                                       CellGradients* weights) const {
  const GateActivation& f = options_.gate_activation;
  const GateActivation& g = options_.activation;
  const std::size_t gates = layer.gates.size();
  std::vector<Vector> from_state, sum, value;
  for (std::size_t gate = 0; gate < gates; ++gate) {
    from_state.push_back(layer.gates[gate].from_state(step.old.h));
    sum.push_back(layer.gates[gate].from_input(step.x));
    for (std::int64_t j = 0; j < hidden_; ++j) {
      sum[gate][j] += from_state[gate][j] * (cell_ == Cell::gru && gate == 2 ? value[0][j] : 1);
    }
    value.push_back(activated(gate == 2 || cell_ == Cell::rnn ? g : f, sum[gate]));
  }

  Vector c(hidden_), output(hidden_);
  for (std::int64_t j = 0; j < hidden_ && cell_ == Cell::lstm; ++j) {
    c[j] = value[1][j] * step.old.c[j] + value[0][j] * value[2][j];
    output[j] = value[3][j] * activate(g.function, c[j], g.slope);
  }
  const Vector dh = layer.projection ? through(*layer.projection, weights != nullptr ? &weights->projection : nullptr,
                                               0, output, gradient.h)
                                     : gradient.h;
  gradient.h = Vector(state_size_);
  std::vector<Vector> d_sum(gates, Vector(hidden_));
  for (std::int64_t j = 0; j < hidden_; ++j) {
    if (cell_ == Cell::rnn) {
      d_sum[0][j] = dh[j] * derivative(g, sum[0][j]);
    } else if (cell_ == Cell::gru) {
      d_sum[2][j] = dh[j] * (1 - value[1][j]) * derivative(g, sum[2][j]);
      d_sum[1][j] = dh[j] * (step.old.h[j] - value[2][j]) * derivative(f, sum[1][j]);
      d_sum[0][j] = d_sum[2][j] * from_state[2][j] * derivative(f, sum[0][j]);
      gradient.h[j] = dh[j] * value[1][j];
    } else {
      const double dc = gradient.c[j] + dh[j] * value[3][j] * derivative(g, c[j]);
      d_sum[0][j] = dc * value[2][j] * derivative(f, sum[0][j]);
      d_sum[1][j] = dc * step.old.c[j] * derivative(f, sum[1][j]);
      d_sum[2][j] = dc * value[0][j] * derivative(g, sum[2][j]);
      d_sum[3][j] = dh[j] * activate(g.function, c[j], g.slope) * derivative(f, sum[3][j]);
      gradient.c[j] = dc * value[1][j];
    }
  }

  Vector dx(step.x.size());
  for (std::size_t number = 0; number < gates; ++number) {
    const Gate& gate = layer.gates[number];
    Vector d_state = d_sum[number];
    for (std::int64_t j = 0; j < hidden_ && cell_ == Cell::gru && number == 2; ++j) d_state[j] *= value[0][j];
    add_to(dx,
           through(gate.input, weights != nullptr ? &weights->input : nullptr, gate.position, step.x, d_sum[number]));
    add_to(gradient.h, through(gate.recurrent, weights != nullptr ? &weights->recurrent : nullptr, gate.position,
                               step.old.h, d_state));
    if (weights == nullptr) continue;
    if (!weights->bias.empty()) add_to(weights->bias, d_sum[number], gate.position * hidden_);
    if (!weights->recurrent_bias.empty()) add_to(weights->recurrent_bias, d_state, gate.position * hidden_);
    if (gate.recurrent_part) add_to(weights->bias, d_state, *gate.recurrent_part * hidden_);
  }
  return dx;
}

RowGradients Recurrent::backward_row(const RecurrentInputs& inputs, const OutputGradients& given, std::int64_t row,
                                     std::span<CellGradients> weights) const {
  std::vector<std::vector<Step>> history(layers_.size());
  const std::int64_t steps = inputs.x.size(0);
  const std::size_t width = run_row(inputs, row, history).y.size() / std::max<std::int64_t>(steps, 1);
  const int directions = options_.direction == Direction::bidirectional ? 2 : 1;
  std::vector<Vector> dy(steps, Vector(width));
  for (std::int64_t t = 0; t < steps && given.dy.present(); ++t) dy[t] = given.dy.at(t).at(row).values();

  RowGradients result{{}, Vector(layers_.size() * state_size_), Vector(layers_.size() * hidden_)};
  for (std::int64_t first = std::ssize(layers_) - directions; first >= 0; first -= directions) {
    std::vector<Vector> dx(steps, Vector(first == 0 ? inputs.x.size(2) : width));
    for (std::int64_t cell = first; cell < first + directions; ++cell) {
      const std::int64_t first_column = options_.merge == Merge::concat ? (cell - first) * state_size_ : 0;
      State gradient = state_in(given.dh_n, given.dc_n, inputs, cell, row);
      for (auto step = history[cell].rbegin(); step != history[cell].rend(); ++step) {
        if (step->runs) {
          for (std::int64_t j = 0; j < state_size_; ++j) gradient.h[j] += dy[step->time][first_column + j];
          add_to(dx[step->time], step_back(layers_[cell], *step, gradient, weights.empty() ? nullptr : &weights[cell]));
        }
        if (step->resets) gradient = {Vector(state_size_), Vector(hidden_)};
      }
      add_to(result.dh0, gradient.h, cell * state_size_);
      add_to(result.dc0, gradient.c, cell * hidden_);
    }
    dy = std::move(dx);
  }
  for (const Vector& frame : dy) result.dx.insert(result.dx.end(), frame.begin(), frame.end());
  return result;
}

std::vector<CellGradients> zero_gradients(std::span<const CellWeights> weights) {
  const auto zeros = [](const Tensor& tensor) { return Vector(tensor.present() ? tensor.elements() : 0); };
  std::vector<CellGradients> gradients;
  for (const CellWeights& cell : weights) {
    gradients.push_back({zeros(cell.input), zeros(cell.recurrent), zeros(cell.bias), zeros(cell.recurrent_bias),
                         zeros(cell.projection)});
  }
  return gradients;
}

}  // namespace gatefold::reference
