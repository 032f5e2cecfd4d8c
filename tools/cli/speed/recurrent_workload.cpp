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

double row_work(const RecurrentProblem& problem) {
  return 1.0 * gates_of(problem.cell) * problem.steps * problem.hidden * (problem.input + problem.hidden) *
         problem.layers;
}

/// The steps after which the reference has forgotten the state that it started from. Zero if it is to run them all.
std::int64_t forgetting_steps(const RecurrentProblem& problem) {
  const RecurrentOptions& options = problem.options;
  const bool forgets =
      (problem.layers == 1 || problem.backward) && problem.hidden >= 256 && options.direction == Direction::forward &&
      !problem.lengths && !problem.length && !problem.mask && !problem.resets && !problem.attention && !options.clip &&
      options.gate_activation.function == Activation::sigmoid && options.activation.function == Activation::tanh;
  const std::int64_t steps = steps_to_forget * (problem.layers + (problem.backward ? 1 : 0));
  return forgets && row_work(problem) > max_row_work && problem.steps > 2 * steps ? steps : 0;
}

using Model = std::shared_future<reference::Recurrent>;

std::vector<Probe> recurrent_probes(const RecurrentProblem& problem, const Model& model,
                                    const reference::RecurrentInputs& inputs, const RecurrentSequence& device) {
  // Shared, so that the probes of a row compute it once.
  const auto run_steps = [&](std::int64_t row, std::int64_t first, std::int64_t count) {
    reference::RecurrentInputs part = inputs;
    part.x = inputs.x.sliced(0, first, count);
    return std::async(std::launch::async, [model, part, row] { return model.get().run_row(part, row); }).share();
  };
  const std::int64_t window = forgetting_steps(problem);
  const bool ends_only = window > 0;
  const std::int64_t head_steps = ends_only ? window : problem.steps;

  std::vector<Probe> probes;
  for (const std::int64_t row : spread(problem.batch, 2)) {
    const View y = device.y.transposed(0, 1).at(row);
    const auto head = run_steps(row, 0, head_steps);
    const auto tail = ends_only ? run_steps(row, problem.steps - window, window) : head;
    const auto final_state = [tail] { return tail.get().h_n; };
    probes.push_back({y.sliced(0, 0, head_steps), [head] { return head.get().y; }});
    probes.push_back({device.h_n.transposed(0, 1).at(row), final_state});
    if (device.c_n.present())
      probes.push_back({device.c_n.transposed(0, 1).at(row), [tail] { return tail.get().c_n; }});
    const auto last_output = [tail, width = y.sizes[1]] {
      return std::vector(tail.get().y.end() - width, tail.get().y.end());
    };
    if (ends_only) probes.push_back({y.at(problem.steps - 1), last_output});
  }
  return probes;
}

/// The weights' gradients take every row, and are checked only where that is quick.
void add_gradient_probes(std::vector<Probe>& probes, const RecurrentProblem& problem, const Model& model,
                         const std::vector<reference::CellWeights>& cells, reference::RecurrentInputs inputs,
                         reference::OutputGradients given, const RecurrentGradients& device) {
  // Gradients forget too, so those of the first steps need only the steps that follow them closely.
  const std::int64_t window = forgetting_steps(problem);
  if (window > 0) {
    inputs.x = inputs.x.sliced(0, 0, window);
    given = {.dy = given.dy};
  }
  const View dx = device.dx.sliced(0, 0, window > 0 ? steps_to_forget : problem.steps).transposed(0, 1);
  for (const std::int64_t row : spread(problem.batch, 2)) {
    const auto found =
        std::async(std::launch::async, [=] { return model.get().backward_row(inputs, given, row); }).share();
    probes.push_back({dx.at(row), [found, count = dx.at(row).elements()] {
                        return std::vector(found.get().dx.begin(), found.get().dx.begin() + count);
                      }});
    probes.push_back({device.dh0.transposed(0, 1).at(row), [found] { return found.get().dh0; }});
    if (device.dc0.present())
      probes.push_back({device.dc0.transposed(0, 1).at(row), [found] { return found.get().dc0; }});
  }
  if (row_work(problem) * static_cast<double>(problem.batch) > max_row_work / 2) return;
  const auto totals = std::async(std::launch::async, [=] {
                        std::vector<reference::CellGradients> sums = reference::zero_gradients(cells);
                        for (std::int64_t row = 0; row < problem.batch; ++row)
                          model.get().backward_row(inputs, given, row, sums);
                        return sums.front();
                      }).share();
  const double scale = 1 / std::sqrt(static_cast<double>(problem.steps * problem.batch));
  probes.push_back({device.weights[0].input, [totals] { return totals.get().input; }, scale});
  probes.push_back({device.weights[0].recurrent, [totals] { return totals.get().recurrent; }, scale});
  probes.push_back({device.weights[0].recurrent_bias, [totals] { return totals.get().recurrent_bias; }, scale});
}

/// A view for each weight, made by `make(tensor)`.
template <class Make>
std::vector<CellWeights> for_each_weight(const std::vector<reference::CellWeights>& cells, const Make& make) {
  const auto view = [&](const reference::Tensor& tensor) { return tensor.present() ? make(tensor) : View{}; };
  std::vector<CellWeights> views;
  for (const reference::CellWeights& cell : cells) {
    views.push_back({view(cell.input),
                     view(cell.recurrent),
                     view(cell.bias),
                     view(cell.recurrent_bias),
                     {},
                     view(cell.projection)});
  }
  return views;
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
  RecurrentSequence sequence{.x = arrays.upload("x", inputs.x),
                             .y = arrays.allocate("y", type, {problem.steps, problem.batch, output}),
                             .h0 = arrays.upload("h0", inputs.h0),
                             .h_n = arrays.allocate("h_n", type, state),
                             .lengths = arrays.upload("lengths", inputs.lengths),
                             .attention = arrays.upload("attention", inputs.attention),
                             .mask = arrays.upload("mask", inputs.mask),
                             .resets = arrays.upload("resets", inputs.resets),
                             .c0 = arrays.upload("c0", inputs.c0),
                             .c_n = has_c ? arrays.allocate("c_n", type, c_shape) : View{}};
  const Model model = std::async(
      std::launch::async, [cells, problem] { return reference::Recurrent(problem.cell, cells, problem.options); });
  std::vector<Probe> probes = recurrent_probes(problem, model, inputs, sequence);
  workload.outputs = {sequence.y, sequence.h_n, sequence.c_n};
  workload.tolerance = reference::recurrent_tolerance(type, std::max(problem.input, output) + hidden);
  const Recurrent network = upload_and_pack(stream, problem.cell, cells, options);
  if (!problem.backward) {
    workload.expect(std::move(probes));
    workload.parts = {{"", prefer}};
    workload.call = [network, sequence](Stream& on, std::span<const Call> calls) {
      network.run(on, sequence, calls[0]);
    };
    return workload;
  }

  const reference::OutputGradients given{random.symmetric("dy", {problem.steps, problem.batch, output}),
                                         random.symmetric("dh_n", state),
                                         has_c ? random.symmetric("dc_n", c_shape) : reference::Tensor()};
  const auto weights = for_each_weight(cells, [&](const auto& tensor) { return arrays.upload("a weight", tensor); });
  const auto of_weights =
      std::make_shared<const std::vector<CellWeights>>(for_each_weight(cells, [&](const auto& tensor) {
        return workload.outputs.emplace_back(arrays.allocate("a weight's gradient", DataType::f32, tensor.shape()));
      }));
  sequence.workspace =
      arrays.allocate("the workspace", type, {problem.steps, problem.batch, network.workspace_width()});
  const RecurrentGradients gradients{.dy = arrays.upload("dy", given.dy),
                                     .dh_n = arrays.upload("dh_n", given.dh_n),
                                     .dc_n = arrays.upload("dc_n", given.dc_n),
                                     .dx = arrays.allocate("dx", type, inputs.x.shape()),
                                     .dh0 = arrays.allocate("dh0", type, state),
                                     .dc0 = has_c ? arrays.allocate("dc0", type, c_shape) : View{},
                                     .weights = *of_weights};
  workload.outputs.insert(workload.outputs.end(), {sequence.workspace, gradients.dx, gradients.dh0, gradients.dc0});
  add_gradient_probes(probes, problem, model, cells, inputs, given, gradients);
  workload.expect(std::move(probes));
  workload.parts = {{"forward", without_config(prefer)}, {"backward", prefer}};
  workload.call = [network, weights, sequence, of_weights, gradients](Stream& on, std::span<const Call> calls) {
    Recurrent(network).repack(on, weights, {.action = calls[0].action});
    network.run(on, sequence, calls[0]);
    network.backward(on, sequence, gradients, calls[1]);
  };
  return workload;
}

}  // namespace gatefold::cli
