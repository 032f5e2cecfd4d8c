#include <cmath>
#include <random>

#include "options.hpp"
#include "reference/accuracy.hpp"
#include "speed/workload.hpp"

namespace gatefold::cli {
namespace {

/// Multiply-adds that the reference does in a fraction of a second.
constexpr double quick_work = 3e8;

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

/// Of one batch row, with the reference's other costs counted as multiply-adds.
double step_work(const RecurrentProblem& problem) {
  const double cells = 1.0 * problem.layers * (problem.options.direction == Direction::bidirectional ? 2 : 1);
  const double depth = 100.0 + problem.hidden + std::max(problem.input, problem.hidden);
  return cells * gates_of(problem.cell) * (problem.hidden + 10.0) * depth;
}

/// The steps of one row that the reference runs. On these weights a step keeps about two thirds of an error in the
/// state or its gradient. So where a whole row would take long, its start or its end will do, less a margin at the cut.
class Excerpt {
 public:
  Excerpt(const RecurrentProblem& problem, reference::RecurrentInputs all, bool at_end)
      : row(at_end ? problem.batch - 1 : 0),
        inputs(std::move(all)),
        direction_(problem.options.direction),
        steps_(problem.steps),
        trusted_steps_(problem.steps) {
    const auto length = inputs.lengths.present() ? static_cast<std::int64_t>(inputs.lengths.get(row)) : problem.steps;
    const std::int64_t margin = 28 + 6 * problem.layers;
    const auto window = std::max(margin + 4, static_cast<std::int64_t>(quick_work / step_work(problem)));
    if (length <= window) return;
    steps_ = window;
    trusted_steps_ = window - margin;
    first_ = at_end ? length - window : 0;
    first_trusted_ = at_end ? margin : 0;
    inputs.lengths = {};
    for (reference::Tensor* steps : {&inputs.x, &inputs.mask, &inputs.resets, &inputs.attention}) *steps = cut(*steps);
  }

  [[nodiscard]] reference::Tensor cut(const reference::Tensor& steps) const {
    return steps.present() ? steps.sliced(0, first_, steps_) : steps;
  }

  template <class Row>
  void probe_steps(std::vector<Probe>& probes, const View& all, const std::shared_future<Row>& found,
                   std::vector<double> Row::*values) const {
    const View trusted = all.transposed(0, 1).at(row).sliced(0, first_ + first_trusted_, trusted_steps_);
    probes.push_back(probe(trusted, found, values, first_trusted_ * all.sizes[2]));
  }

  /// Of the states after each cell's last step, or before its first, those that lie away from the cut.
  template <class Row>
  void probe_states(std::vector<Probe>& probes, const View& all, bool after, const std::shared_future<Row>& found,
                    std::vector<double> Row::*values) const {
    for (std::int64_t cell = 0; all.present() && cell < all.sizes[0]; ++cell) {
      const bool reverse = direction_ == Direction::bidirectional ? cell % 2 == 1 : direction_ == Direction::reverse;
      const bool trusted = after == reverse ? first_trusted_ == 0 : first_trusted_ + trusted_steps_ == steps_;
      if (trusted) probes.push_back(probe(all.at(cell).at(row), found, values, cell * all.sizes[2]));
    }
  }

  std::int64_t row;
  reference::RecurrentInputs inputs;

 private:
  template <class Row>
  static Probe probe(const View& view, const std::shared_future<Row>& found, std::vector<double> Row::*values,
                     std::int64_t offset) {
    return {view, [=] {
              const auto first = (found.get().*values).begin() + offset;
              return std::vector(first, first + view.elements());
            }};
  }

  Direction direction_;
  std::int64_t first_ = 0, steps_;
  std::int64_t first_trusted_ = 0, trusted_steps_;
};

using Model = std::shared_future<reference::Recurrent>;

std::vector<Probe> recurrent_probes(const RecurrentProblem& problem, const Model& model,
                                    const reference::RecurrentInputs& inputs, const RecurrentSequence& device) {
  using Row = reference::RecurrentRow;
  std::vector<Probe> probes;
  for (const bool at_end : {false, true}) {
    const Excerpt part(problem, inputs, at_end);
    const auto found =
        std::async(std::launch::async, [=] { return model.get().run_row(part.inputs, part.row); }).share();
    part.probe_steps(probes, device.y, found, &Row::y);
    part.probe_states(probes, device.h_n, true, found, &Row::h_n);
    part.probe_states(probes, device.c_n, true, found, &Row::c_n);
  }
  return probes;
}

/// The weights' gradients take every row, and are checked only where that is quick.
void add_gradient_probes(std::vector<Probe>& probes, const RecurrentProblem& problem, const Model& model,
                         const std::vector<reference::CellWeights>& cells, const reference::RecurrentInputs& inputs,
                         const reference::OutputGradients& given, const RecurrentGradients& device) {
  using Row = reference::RowGradients;
  for (const bool at_end : {false, true}) {
    const Excerpt part(problem, inputs, at_end);
    const auto found =
        std::async(std::launch::async, [=] {
          return model.get().backward_row(part.inputs, {part.cut(given.dy), given.dh_n, given.dc_n}, part.row);
        }).share();
    part.probe_steps(probes, device.dx, found, &Row::dx);
    part.probe_states(probes, device.dh0, false, found, &Row::dh0);
    part.probe_states(probes, device.dc0, false, found, &Row::dc0);
  }
  if (step_work(problem) * static_cast<double>(problem.steps * problem.batch) > quick_work) return;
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
