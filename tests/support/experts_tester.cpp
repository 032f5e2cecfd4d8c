#include "support/experts_tester.hpp"

#include <algorithm>
#include <cmath>

#include "reference/accuracy.hpp"

namespace gatefold::test {
namespace {

bool has_nan(const std::vector<double>& values) {
  return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
}

std::string_view type_or_absent(std::optional<DataType> type) { return type ? to_string(*type) : "absent"; }

std::string describe_rule(const RouterRule& rule) {
  return text("top ", rule.top_k, " by ", rule.scoring == Scoring::softmax ? "softmax" : "sigmoid", " in ",
              rule.top_groups, " of ", rule.groups, " groups", rule.renormalise ? "" : ", not renormalised", ", scale ",
              rule.scale);
}

reference::Storage storage_or_dense(const std::optional<reference::Storage>& storage, DataType type) {
  return storage.value_or(reference::Storage{.type = type});
}

std::string describe_experts(const ExpertsCase& problem) {
  return text("expert layer in ", to_string(problem.type), ", tokens ", problem.tokens, ", E ", problem.experts, ", H ",
              problem.hidden, ", I ", problem.intermediate, ", ", problem.placement,
              problem.in_place ? ", in place" : "", "\ngate_up ",
              describe_storage(storage_or_dense(problem.gate_up, problem.type)), ", ",
              std::array{"in halves", "interleaved", "apart"}[static_cast<int>(problem.layout)], "; down ",
              describe_storage(storage_or_dense(problem.down, problem.type)), problem.clamp ? "; clamped" : "",
              "; biases ", type_or_absent(problem.biases), '\n',
              problem.rule ? describe_rule(*problem.rule) : text(problem.top_k, " given ids"), ", in ",
              to_string(problem.routing_type));
}

reference::Experts draw_experts(const ExpertsCase& problem) {
  Random random(1);
  const std::int64_t experts = problem.experts, hidden = problem.hidden, intermediate = problem.intermediate;
  const auto matrix = [&](const std::optional<reference::Storage>& storage, std::int64_t rows, std::int64_t depth) {
    return stored_matrix(storage_or_dense(storage, problem.type), {experts, rows, depth}, problem.placement,
                         random.seed());
  };
  const auto bias = [&](const Shape& shape, double bound) {
    return problem.biases ? random.fill(poisoned(*problem.biases, shape, problem.placement), bound) : Tensor{};
  };
  reference::Experts model{.down = matrix(problem.down, hidden, intermediate),
                           .gate_up_bias = bias({experts, 2 * intermediate}, 1),
                           .down_bias = bias({experts, hidden}, 1),
                           .interleaved = problem.layout == GateLayout::interleaved,
                           .activation = problem.clamp ? Activation::clamped_swiglu : Activation::swiglu,
                           .clamp = problem.clamp.value_or(SwigluClamp{})};
  if (problem.layout == GateLayout::apart) {
    model.gate = matrix(problem.gate_up, intermediate, hidden);
    model.up = matrix(problem.gate_up, intermediate, hidden);
  } else {
    model.gate_up = matrix(problem.gate_up, 2 * intermediate, hidden);
  }
  if (problem.rule) {
    model.router = random.fill(poisoned(problem.routing_type, {experts, hidden}, problem.placement),
                               1 / std::sqrt(std::max(1.0, static_cast<double>(hidden))));
    model.router_bias = bias({experts}, 1);
    model.choice_bias = bias({experts}, 0.1);
    model.rule = *problem.rule;
  }
  return model;
}

}  // namespace

TopKTester::TopKTester(Stream& stream, const TopKCase& problem)
    : Tester(stream, text("top_k of ", problem.tokens, " x ", problem.experts, ' ', to_string(problem.type), ", ",
                          describe_rule(problem.rule), ", choice_bias ", type_or_absent(problem.choice_bias))),
      rule(problem.rule),
      logits(poisoned(problem.type, {problem.tokens, problem.experts}, Placement::dense)),
      expert_ids(poisoned(i32, {problem.tokens, rule.top_k}, Placement::dense)),
      weights(poisoned(f32, {problem.tokens, rule.top_k}, Placement::dense)) {
  Random random(1);
  std::vector<double> values(logits.elements());
  // No two add up to zero, since the sigmoids of all such pairs have the same sum but for rounding.
  for (double& value : values) value = static_cast<double>(4 * random.between(-24, 24) + 1) / 32;
  logits.assign(values);
  if (problem.choice_bias)
    choice_bias = random.fill(poisoned(*problem.choice_bias, {problem.experts}, Placement::odd), 0.1);
}

TopK TopKTester::arguments() {
  return {mirror.view(logits), mirror.view(choice_bias), mirror.view(expert_ids), mirror.view(weights), rule};
}

std::vector<Tester::Expectation> TopKTester::expectations() const {
  std::vector<Expectation> all;
  for (std::int64_t token = 0; token < logits.size(0); ++token) {
    const std::vector<double> row = logits.at(token).values();
    reference::Choices choices{{}, std::vector(rule.top_k, nan)};
    if (!has_nan(row)) {
      choices = reference::top_k(row, choice_bias, rule);
      all.push_back({text("the ids of token ", token), expert_ids.at(token), choices.ids});
    }
    all.push_back({text("the weights of token ", token), weights.at(token), choices.weights,
                   reference::tolerance(f32, rule.top_k)});
  }
  return all;
}

ExpertsTester::ExpertsTester(Stream& stream, const ExpertsCase& problem)
    : Tester(stream, describe_experts(problem)), model(draw_experts(problem)) {
  Random random(2);
  x = random.fill(poisoned(problem.type, {problem.tokens, problem.hidden}, problem.placement), 3);
  y = problem.in_place ? x : poisoned(problem.type, x.shape(), problem.placement);
  if (problem.rule) return;
  expert_ids = poisoned(i32, {problem.tokens, problem.top_k}, Placement::dense);
  expert_ids.assign_bits(reference::random_expert_ids(problem.tokens, problem.top_k, problem.experts, 3).bits());
  weights = random.fill(poisoned(problem.routing_type, expert_ids.shape(), Placement::dense));
}

ExpertTokens ExpertsTester::arguments() {
  return {mirror.view(x), mirror.view(y), mirror.view(expert_ids), mirror.view(weights)};
}

void ExpertsTester::invoke(Stream& stream, const Call& call) {
  if (!layer) {
    const reference::Uploader upload = mirror.uploader();
    layer.emplace(this->stream(), model.weights_on_device(0, model.count(), upload), model.options_on_device(upload));
    this->stream().finish();
  }
  layer->run(stream, arguments(), call);
}

std::vector<Tester::Expectation> ExpertsTester::expectations() const {
  std::vector<double> values;
  for (std::int64_t token = 0; token < x.size(0); ++token) {
    const std::vector<double> row = x.at(token).values();
    const std::vector<double> result = expert_ids.present()
                                           ? model.run(row, {expert_ids.at(token).values(), weights.at(token).values()})
                                       : has_nan(row) ? std::vector(row.size(), nan)
                                                      : model.run(row, model.choose(row));
    values.insert(values.end(), result.begin(), result.end());
  }
  return {{"y", y, values, model.tolerance(x.type())}};
}

}  // namespace gatefold::test
