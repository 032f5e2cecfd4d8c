#include "support/gru_training.hpp"

#include <algorithm>

#include "reference/accuracy.hpp"

namespace gatefold::test {
namespace {

using reference::CellGradients;
using Weights = reference::CellWeights;

struct Member {
  const char* name;
  Tensor Weights::*tensor;
  std::vector<double> CellGradients::*values;
};

constexpr std::array members{Member{"input", &Weights::input, &CellGradients::input},
                             Member{"recurrent", &Weights::recurrent, &CellGradients::recurrent},
                             Member{"bias", &Weights::bias, &CellGradients::bias},
                             Member{"recurrent_bias", &Weights::recurrent_bias, &CellGradients::recurrent_bias},
                             Member{"projection", &Weights::projection, &CellGradients::projection}};

}  // namespace

TrainingTester::TrainingTester(Stream& stream, const RecurrentCase& problem) : RecurrentTester(stream, problem) {
  const RecurrentCase& c = problem;
  Random random(c.seed + 1);
  const std::int64_t state = c.projection > 0 ? c.projection : c.hidden;
  const std::int64_t record = (c.cell == Cell::rnn ? 1 : c.cell == Cell::gru ? 4 : 5) * c.hidden + state;
  workspace = frames(std::ssize(weights) * record);
  dx = frames(c.input);
  if (y.present()) given.dy = random.fill(frames(y.size(2)));
  const auto like = [&](const Tensor& tensor) {
    return tensor.present() ? poisoned(tensor.type(), tensor.shape(), c.placement) : Tensor{};
  };
  if (h_n.present()) given.dh_n = random.fill(like(h_n));
  if (c_n.present()) given.dc_n = random.fill(like(c_n));
  dh0 = c.in_place ? given.dh_n : like(inputs.h0);
  dc0 = c.in_place ? given.dc_n : like(inputs.c0);
  for (const Tensor& tensor : {given.dy, given.dh_n, given.dc_n}) {
    for (std::int64_t row = c.distinct_rows; row < c.batch && tensor.present(); ++row) {
      batch_row(tensor, row).assign_bits(batch_row(tensor, row % c.distinct_rows).bits());
    }
  }
  for (std::int64_t i = 0; i < c.steps * c.batch && y.present(); ++i) {
    if (!runs(i / c.batch, i % c.batch)) given.dy.at(i / c.batch).at(i % c.batch).fill(nan);
  }
  for (const Weights& cell : weights) {
    Weights& gradients = of_weights.emplace_back();
    for (const Member& member : members) {
      const Tensor& weight = cell.*member.tensor;
      if (!weight.present()) continue;
      gradients.*member.tensor = poisoned(f32, weight.shape(), c.placement, c.transposed_weights && weight.rank() == 2);
    }
  }
}

void TrainingTester::accumulate() {
  accumulates_ = true;
  Random random(1);
  for (const Weights& cell : of_weights) {
    for (const Member& member : members) {
      if ((cell.*member.tensor).present()) random.fill(cell.*member.tensor);
    }
  }
}

RecurrentSequence TrainingTester::sequence() {
  RecurrentSequence all = arguments();
  all.workspace = mirror.view(workspace);
  return all;
}

RecurrentGradients TrainingTester::gradient_arguments() {
  weight_views_ = views_of(of_weights);
  return {mirror.view(given.dy), mirror.view(given.dh_n), mirror.view(given.dc_n), mirror.view(dx),
          mirror.view(dh0),      mirror.view(dc0),        weight_views_,           accumulates_};
}

void TrainingTester::invoke(Stream& stream, const Call& call) {
  const RecurrentSequence all = sequence();
  const RecurrentGradients gradients = gradient_arguments();
  const Recurrent& layer = packed_for(call.prefer.backend);
  const Preference forward{call.prefer.backend, call.prefer.strategy, forward_config};
  if (!only_backward) layer.run(stream, all, {.wait = call.wait, .prefer = forward, .action = call.action});
  layer.backward(stream, all, gradients, call);
}

std::vector<Tensor> TrainingTester::outputs() const {
  std::vector<Tensor> written = RecurrentTester::outputs();
  written.push_back(workspace);
  if (dx.present()) written.push_back(dx);
  add_state_rows(written, dh0);
  add_state_rows(written, dc0);
  for (const Weights& cell : of_weights) {
    for (const Member& member : members) {
      if ((cell.*member.tensor).present()) written.push_back(cell.*member.tensor);
    }
  }
  return written;
}

std::vector<Tester::Expectation> TrainingTester::expectations() const {
  const RecurrentCase& c = problem();
  const reference::Recurrent network(c.cell, weights, c.options);
  const double tolerance =
      reference::recurrent_tolerance(c.options.type, gates_of(c.cell) * c.hidden + c.steps * c.batch);
  std::vector<Expectation> all = RecurrentTester::expectations();
  std::vector<CellGradients> totals = reference::zero_gradients(weights);
  for (std::int64_t first = 0; first < std::min(c.batch, c.distinct_rows); ++first) {
    std::vector<CellGradients> shares = reference::zero_gradients(weights);
    const reference::RowGradients right = network.backward_row(inputs, given, first, shares);
    for (std::int64_t row = first; row < c.batch; row += std::min(c.batch, c.distinct_rows)) {
      const std::string of_row = text(" of batch row ", row);
      if (dx.present()) all.push_back({"dx" + of_row, batch_row(dx, row), right.dx, tolerance});
      for (std::int64_t t = 0; t < c.steps && dx.present(); ++t) {
        if (!runs(t, row)) all.push_back({"skipped dx" + of_row, dx.at(t).at(row), std::vector<double>(c.input), 0});
      }
      const auto expect_state = [&](const char* name, const Tensor& state, const std::vector<double>& values) {
        if (!state.present() || state_row(state, row) < 0) return;
        all.push_back({name + of_row, batch_row(state, state_row(state, row)), values, tolerance});
      };
      expect_state("dh0", dh0, right.dh0);
      expect_state("dc0", dc0, right.dc0);
      for (std::size_t i = 0; i < totals.size() * members.size(); ++i) {
        const auto values = members.at(i % members.size()).values;
        std::vector<double>& total = totals[i / members.size()].*values;
        std::ranges::transform(total, shares[i / members.size()].*values, total.begin(), std::plus());
      }
    }
  }
  for (std::size_t cell = 0; cell < of_weights.size(); ++cell) {
    for (const Member& member : members) {
      const Tensor& gradient = of_weights[cell].*member.tensor;
      if (!gradient.present()) continue;
      std::vector<double>& values = totals[cell].*member.values;
      if (accumulates_) std::ranges::transform(values, gradient.values(), values.begin(), std::plus());
      all.push_back({text("the gradient of ", member.name, " of cell ", cell), gradient, values, tolerance});
    }
  }
  return all;
}

}  // namespace gatefold::test
