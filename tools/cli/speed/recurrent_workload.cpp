#include <cmath>
#include <random>

#include "options.hpp"
#include "reference/accuracy.hpp"
#include "speed/workload.hpp"

namespace gatefold::cli {
namespace {

/// Multiply-adds in one batch row, beyond which the reference takes seconds.
constexpr double max_row_work = 2e9;
/// On these weights each step keeps about two thirds of an error in the state, so this many leave under 1e-6 of it.
constexpr std::int64_t steps_to_forget = 32;

/// From half of the steps to all of them. The last row is full.
reference::Tensor random_lengths(const RecurrentProblem& problem) {
  std::mt19937_64 engine(1);
  std::vector<double> lengths(problem.batch);
  for (double& length : lengths) length = static_cast<double>(problem.steps - engine() % (problem.steps / 2 + 1));
  lengths.back() = static_cast<double>(problem.steps);
  return {DataType::i32, {problem.batch}, lengths};
}

/// [T, N] flags, of which about this share is set.
reference::Tensor random_flags(const Context& context, const RecurrentProblem& problem, std::uint64_t percent) {
  check_fits(context, "a flag for each step", DataType::i32, {problem.steps, problem.batch});
  std::mt19937_64 engine(percent);
  std::vector<double> flags(problem.steps * problem.batch);
  for (double& flag : flags) flag = engine() % 100 < percent ? 1 : 0;
  return {DataType::i32, {problem.steps, problem.batch}, flags};
}

/// Whether to check only the first steps and the last one, which the reference can reach from any earlier state.
bool checks_ends_only(const RecurrentProblem& problem) {
  const RecurrentOptions& options = problem.options;
  const bool forgets = problem.layers == 1 && problem.hidden >= 256 && options.direction == Direction::forward &&
                       !problem.lengths && !problem.length && !problem.mask && !problem.resets && !problem.attention &&
                       !options.clip && options.gate_activation.function == Activation::sigmoid &&
                       options.activation.function == Activation::tanh;
  const double work = 1.0 * gates_of(problem.cell) * problem.steps * problem.hidden * (problem.input + problem.hidden);
  return forgets && work > max_row_work && problem.steps > 2 * steps_to_forget;
}

std::vector<Probe> recurrent_probes(const RecurrentProblem& problem, const std::vector<reference::CellWeights>& cells,
                                    const reference::RecurrentInputs& inputs, const RecurrentSequence& device) {
  const auto model = std::async(std::launch::async, [cells, problem] {
                       return reference::Recurrent(problem.cell, cells, problem.options);
                     }).share();
  // Shared, so that the probes of a row compute it once.
  const auto run_steps = [&](std::int64_t row, std::int64_t first, std::int64_t count) {
    reference::RecurrentInputs window = inputs;
    window.x = inputs.x.sliced(0, first, count);
    return std::async(std::launch::async, [model, window, row] { return model.get().run_row(window, row); }).share();
  };
  const bool ends_only = checks_ends_only(problem);
  const std::int64_t head_steps = ends_only ? steps_to_forget : problem.steps;

  std::vector<Probe> probes;
  for (const std::int64_t row : spread(problem.batch, 2)) {
    const View y = device.y.transposed(0, 1).at(row);
    const auto head = run_steps(row, 0, head_steps);
    const auto tail = ends_only ? run_steps(row, problem.steps - steps_to_forget, steps_to_forget) : head;
    const auto final_state = [tail] { return tail.get().h_n; };
    probes.push_back({y.sliced(0, 0, head_steps), [head] { return head.get().y; }});
    probes.push_back({device.h_n.transposed(0, 1).at(row), final_state});
    if (device.c_n.present())
      probes.push_back({device.c_n.transposed(0, 1).at(row), [tail] { return tail.get().c_n; }});
    if (ends_only) probes.push_back({y.at(problem.steps - 1), final_state});
  }
  return probes;
}

}  // namespace

Workload make_workload(Stream& stream, const RecurrentProblem& problem, DataType type, const Preference& prefer) {
  RecurrentOptions options = problem.options;
  options.type = type;
  options.backend = forced_backend(prefer);
  const std::int64_t hidden = problem.hidden;
  const std::int64_t directions = options.direction == Direction::bidirectional ? 2 : 1;
  const std::int64_t gates = gates_of(problem.cell) * hidden;
  const std::int64_t width = problem.projection > 0 ? problem.projection : hidden;
  const std::int64_t output = options.merge == Merge::concat ? directions * width : width;
  const reference::Shape state{problem.layers * directions, problem.batch, width};
  const reference::Shape c_shape{state[0], problem.batch, hidden};
  const bool has_c = problem.cell == reference::Cell::lstm;

  RandomTensors random(stream.context(), type);
  const double bound = 1 / std::sqrt(static_cast<double>(hidden));
  std::vector<reference::CellWeights> cells;
  for (std::int64_t cell = 0; cell < state[0]; ++cell) {
    cells.push_back({random.symmetric("an input weight", {gates, cell < directions ? problem.input : output}, bound),
                     random.symmetric("a recurrent weight", {gates, width}, bound),
                     random.symmetric("a bias", {gates}, bound), random.symmetric("a bias", {gates}, bound)});
    if (problem.projection > 0) cells.back().projection = random.symmetric("a projection", {width, hidden}, bound);
  }
  reference::RecurrentInputs inputs{.x = random.symmetric("x", {problem.steps, problem.batch, problem.input}),
                                    .h0 = random.symmetric("h0", state)};
  if (has_c) inputs.c0 = random.symmetric("c0", c_shape);
  if (problem.mask) inputs.mask = random_flags(stream.context(), problem, 90);
  if (problem.resets) inputs.resets = random_flags(stream.context(), problem, 2);
  if (problem.length) {
    inputs.lengths = {DataType::i32, {problem.batch}};
    inputs.lengths.fill(static_cast<double>(*problem.length));
  }
  if (problem.lengths) inputs.lengths = random_lengths(problem);
  if (problem.attention) inputs.attention = random.uniform("attention", {problem.steps, problem.batch}, 0, 1);

  Workload workload(stream);
  DeviceArrays& arrays = workload.arrays;
  const RecurrentSequence sequence{.x = arrays.upload("x", inputs.x),
                                   .y = arrays.allocate("y", type, {problem.steps, problem.batch, output}),
                                   .h0 = arrays.upload("h0", inputs.h0),
                                   .h_n = arrays.allocate("h_n", type, state),
                                   .lengths = arrays.upload("lengths", inputs.lengths),
                                   .attention = arrays.upload("attention", inputs.attention),
                                   .mask = arrays.upload("mask", inputs.mask),
                                   .resets = arrays.upload("resets", inputs.resets),
                                   .c0 = arrays.upload("c0", inputs.c0),
                                   .c_n = has_c ? arrays.allocate("c_n", type, c_shape) : View{}};
  workload.expect(recurrent_probes(problem, cells, inputs, sequence));
  workload.parts = {{"", prefer}};
  workload.outputs = {sequence.y, sequence.h_n, sequence.c_n};
  workload.tolerance = reference::recurrent_tolerance(type, std::max(problem.input, output) + hidden);
  workload.call = [network = upload_and_pack(stream, problem.cell, cells, options), sequence](
                      Stream& on, std::span<const Call> calls) { network.run(on, sequence, calls[0]); };
  return workload;
}

}  // namespace gatefold::cli
