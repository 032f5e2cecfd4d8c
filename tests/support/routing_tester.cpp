#include "support/routing_tester.hpp"

namespace gatefold::test {

RoutingTester::RoutingTester(Stream& stream, const RoutingCase& problem)
    : Tester(stream, text("routing of ", problem.tokens, " tokens to ", problem.top_k, " of ", problem.experts,
                          " experts, weights ", problem.weights ? to_string(*problem.weights) : "absent",
                          problem.bad_ids ? ", bad ids" : "")) {
  Random random(1);
  const std::int64_t rows = problem.tokens * problem.top_k;
  std::vector<double> ids(rows);
  for (double& id : ids) {
    // The inner draw favours the first experts, as a router does, and leaves some without rows.
    id = static_cast<double>(random.between(0, random.between(0, problem.experts - 1)));
    if (problem.bad_ids && random.one_in(4))
      id = random.one_in(3) ? static_cast<double>(problem.experts) : random.pick(bad_indices);
  }
  expert_ids = poisoned(i32, {problem.tokens, problem.top_k}, Placement::dense);
  expert_ids.assign(ids);
  offsets = poisoned(i32, {problem.experts}, Placement::odd);
  gather = poisoned(i32, {rows}, Placement::odd);
  scatter = poisoned(i32, {rows}, Placement::odd);
  if (problem.weights) {
    weights = random.fill(poisoned(*problem.weights, expert_ids.shape(), Placement::dense));
    row_scale = poisoned(f32, {rows}, Placement::odd);
  }
}

Routing RoutingTester::arguments() {
  return {mirror.view(expert_ids), mirror.view(weights), mirror.view(offsets),
          mirror.view(gather),     mirror.view(scatter), mirror.view(row_scale)};
}

std::vector<Tensor> RoutingTester::outputs() const {
  std::vector<Tensor> written{offsets, gather, scatter};
  if (weights.present()) written.push_back(row_scale);
  return written;
}

std::vector<Tester::Expectation> RoutingTester::expectations() const {
  const std::int64_t experts = offsets.size(0);
  const std::int64_t top_k = expert_ids.size(1);
  std::vector<std::vector<std::int64_t>> positions_by_expert(experts + 1);
  for (std::int64_t position = 0; position < expert_ids.elements(); ++position) {
    const auto id = static_cast<std::int64_t>(expert_ids.get(position / top_k, position % top_k));
    positions_by_expert[id >= 0 && id < experts ? id : experts].push_back(position);
  }

  std::vector<double> ends, tokens, positions, scales;
  for (const auto& chosen : positions_by_expert) {
    for (const std::int64_t position : chosen) {
      const std::int64_t token = position / top_k;
      tokens.push_back(static_cast<double>(token));
      positions.push_back(static_cast<double>(position));
      if (weights.present()) scales.push_back(weights.get(token, position % top_k));
    }
    ends.push_back(static_cast<double>(positions.size()));
  }
  ends.pop_back();
  std::vector<Expectation> all{{"offsets", offsets, ends}, {"gather", gather, tokens}, {"scatter", scatter, positions}};
  if (weights.present()) all.push_back({"row_scale", row_scale, scales});
  return all;
}

}  // namespace gatefold::test
