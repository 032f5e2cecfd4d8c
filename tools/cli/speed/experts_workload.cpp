#include <cmath>

#include "speed/workload.hpp"

namespace gatefold::cli {
namespace {

constexpr std::int64_t checked_tokens = 4;

/// One call's inputs. The last two are absent with a router.
struct HostTokens {
  reference::Tensor x, expert_ids, weights;
};

std::vector<Probe> expert_probes(const reference::Experts& model, const HostTokens& tokens, const View& y) {
  std::vector<Probe> probes;
  for (const std::int64_t token : spread(y.sizes[0], checked_tokens)) {
    probes.push_back({y.at(token), [model, tokens, token] {
                        const std::vector<double> x = tokens.x.at(token).values();
                        if (model.router.present()) return model.run(x, model.choose(x));
                        return model.run(x, {tokens.expert_ids.at(token).values(), tokens.weights.at(token).values()});
                      }});
  }
  return probes;
}

}  // namespace

Workload make_workload(Stream& stream, const ExpertsProblem& problem, DataType type, const Preference& prefer) {
  const reference::Shape rows{problem.tokens, problem.hidden};
  const reference::Shape choices{problem.tokens, problem.top_k};
  check_fits(stream.context(), "the experts' results", type,
             {problem.tokens * problem.top_k, std::max(problem.hidden, problem.intermediate)});
  RandomTensors random(stream.context(), type);
  reference::Experts model{
      .gate_up = random.stored("gate_up", problem.weights, {problem.experts, 2 * problem.intermediate, problem.hidden}),
      .down = random.stored("down", problem.weights, {problem.experts, problem.hidden, problem.intermediate}),
      .activation = problem.activation};
  if (problem.router) {
    model.router = random.symmetric("router", {problem.experts, problem.hidden},
                                    3 / std::sqrt(static_cast<double>(problem.hidden)));
    model.rule.top_k = static_cast<int>(problem.top_k);
  }

  Workload workload(stream);
  DeviceArrays& arrays = workload.arrays;
  std::vector<ExpertTokens> routings(calls_in_a_round, {.y = arrays.allocate("y", type, rows)});
  for (std::size_t turn = 0; turn < routings.size(); ++turn) {
    HostTokens host;
    if (problem.router || turn == 0) host.x = random.symmetric("x", rows);
    if (!problem.router) {
      host.expert_ids = reference::random_expert_ids(problem.tokens, problem.top_k, problem.experts, turn + 1);
      host.weights = RandomTensors(stream.context(), DataType::f32).uniform("weights", choices, 0, 1);
    }
    if (turn == 0) workload.expect(expert_probes(model, host, routings[0].y));
    routings[turn].x = host.x.present() ? arrays.upload("x", host.x) : routings[0].x;
    routings[turn].expert_ids = arrays.upload("expert_ids", host.expert_ids);
    routings[turn].weights = arrays.upload("weights", host.weights);
  }

  const ExpertLayer layer = upload_and_pack(stream, model);
  for (const ExpertTokens& tokens : routings) {
    workload.timed_in_turn.emplace_back(
        [layer, tokens](Stream& on, std::span<const Call> calls) { layer.run(on, tokens, calls[0]); });
  }
  workload.call = workload.timed_in_turn[0];
  workload.parts = {{"", prefer}};
  workload.outputs = {routings[0].y};
  workload.tolerance = model.tolerance(type);
  return workload;
}

}  // namespace gatefold::cli
