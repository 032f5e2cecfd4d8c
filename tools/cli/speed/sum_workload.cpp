#include <algorithm>

#include "gatefold/sum.hpp"
#include "reference/accuracy.hpp"
#include "reference/sum.hpp"
#include "speed/workload.hpp"

namespace gatefold::cli {

Workload make_workload(Stream& stream, const SumProblem& problem, DataType type, const Preference& prefer) {
  const reference::Shape padded{problem.offset + problem.elements};
  const auto past_offset = [&](const auto& array) { return array.sliced(0, problem.offset, problem.elements); };
  Workload workload(stream);
  RandomTensors random(stream.context(), type);
  std::vector<reference::Tensor> host_inputs;
  std::vector<View> inputs;
  std::vector<float> scales;
  for (std::int64_t i = 0; i < problem.inputs; ++i) {
    const reference::Tensor input = random.symmetric("an input", padded);
    host_inputs.push_back(past_offset(input));
    inputs.push_back(past_offset(workload.arrays.upload("an input", input)));
    scales.push_back(0.5F + static_cast<float>(i) / static_cast<float>(problem.inputs));
  }
  const View y = past_offset(workload.arrays.allocate("y", type, padded));

  const std::int64_t width = std::min<std::int64_t>(problem.elements, 8192);
  std::vector<Probe> probes;
  for (const std::int64_t first : spread(problem.elements - width + 1, 5)) {
    std::vector<reference::Tensor> window;
    for (const reference::Tensor& input : host_inputs) window.push_back(input.sliced(0, first, width));
    probes.push_back({y.sliced(0, first, width), [window, scales] { return reference::sum(window, scales); }});
  }
  workload.expect(std::move(probes));
  workload.parts = {{"", prefer}};
  workload.outputs = {y};
  workload.tolerance = reference::tolerance(type, problem.inputs);
  workload.call = [inputs, scales, y](Stream& on, std::span<const Call> calls) {
    sum(on, {inputs, scales, y}, calls[0]);
  };
  return workload;
}

}  // namespace gatefold::cli
