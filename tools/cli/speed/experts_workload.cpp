#include <cmath>

#include "expert_layer.hpp"
#include "expert_layer_reference.hpp"
#include "speed/workload.hpp"

namespace gatefold::cli {

Workload make_workload(Stream& stream, const ExpertsProblem& problem, DataType type, const Preference& prefer) {
  const auto [experts, tokens, top_k, hidden, intermediate] = problem;
  check_fits(stream.context(), "the experts' results", type, {tokens * top_k, std::max(hidden, intermediate)});
  RandomTensors random(stream.context(), type);
  // Weights that keep the variance of their input, so that f16 neither overflows nor goes subnormal.
  const auto bound = [](std::int64_t depth) { return std::sqrt(3 / static_cast<double>(depth)); };
  const examples::ExpertLayerInputs host{
      .x = random.symmetric("x", {tokens, hidden}),
      .up = random.symmetric("the up projection", {experts, 2 * intermediate, hidden}, bound(hidden)),
      .down = random.symmetric("the down projection", {experts, hidden, intermediate}, bound(intermediate)),
      .expert_ids = examples::random_expert_ids(tokens, top_k, experts),
      .weights = random.uniform("the router's weights", {tokens, top_k}, 0, 1)};

  Workload workload(stream);
  DeviceArrays& arrays = workload.arrays;
  const View y = arrays.allocate("y", type, {tokens, hidden});
  std::vector<Probe> probes;
  for (const std::int64_t token : spread(tokens, 6)) {
    probes.push_back({y.at(token), [host, token] { return host.expected(token); }});
  }
  workload.expect(std::move(probes));

  const examples::ExpertLayer layer(stream.context(), arrays.upload("the up projection", host.up),
                                    arrays.upload("the down projection", host.down), tokens, top_k);
  layer.route(stream, arrays.upload("the router's choices", host.expert_ids),
              arrays.upload("the router's weights", host.weights));
  const auto [up, down, total] = ExpertsProblem::parts;
  workload.parts = {{up, prefer}, {down, prefer}, {total, {}}};
  workload.outputs = layer.intermediates();
  workload.outputs.push_back(y);
  workload.tolerance = host.tolerance();
  workload.call = [layer, x = arrays.upload("x", host.x), y](Stream& on, std::span<const Call> calls) {
    layer.run(on, x, y, calls[0], calls[1], calls[2]);
  };
  return workload;
}

}  // namespace gatefold::cli
