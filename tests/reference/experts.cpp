#include "reference/experts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "reference/accuracy.hpp"
#include "reference/arithmetic.hpp"

namespace gatefold::reference {
namespace {

/// The positions of the values, largest first, and among equals the lowest first.
std::vector<std::size_t> ranking(const std::vector<double>& values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t i, std::size_t j) { return values[i] > values[j]; });
  return order;
}

std::vector<double> scores_of(const std::vector<double>& logits, Scoring scoring) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - largest);
  std::vector<double> scores;
  for (const double logit : logits) {
    scores.push_back(scoring == Scoring::softmax ? std::exp(logit - largest) / total
                                                 : activate(Activation::sigmoid, logit));
  }
  return scores;
}

/// For each expert, whether its group may be chosen from.
std::vector<bool> in_best_groups(const std::vector<double>& keys, const RouterRule& rule) {
  const auto size = std::ssize(keys) / rule.groups;
  std::vector<double> group_keys;
  for (auto first = keys.begin(); first != keys.end(); first += size) {
    std::vector<double> members(first, first + size);
    std::ranges::sort(members, std::greater{});
    group_keys.push_back(members[0] + (size > 1 ? members[1] : 0));
  }
  const std::vector<std::size_t> groups = ranking(group_keys);
  std::vector<bool> allowed(keys.size());
  for (int rank = 0; rank < rule.top_groups; ++rank) {
    std::fill_n(allowed.begin() + static_cast<std::int64_t>(groups[rank]) * size, size, true);
  }
  return allowed;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// One expert's matrix times `x`, after what `results` holds.
void append_product(const StoredMatrix& matrix, std::int64_t expert, const std::vector<double>& x,
                    std::vector<double>& results) {
  if (!matrix.present()) return;
  for (std::int64_t n = 0; n < matrix.rows(); ++n) results.push_back(dot(matrix.row(expert, n), x));
}

void add_bias(const Tensor& bias, std::int64_t expert, std::vector<double>& values) {
  if (!bias.present()) return;
  for (std::int64_t n = 0; n < std::ssize(values); ++n) values[n] += bias.get(expert, n);
}

}  // namespace

Choices top_k(const std::vector<double>& logits, const Tensor& choice_bias, const RouterRule& rule) {
  const std::vector<double> scores = scores_of(logits, rule.scoring);
  std::vector<double> keys = scores;
  for (std::int64_t e = 0; choice_bias.present() && e < std::ssize(keys); ++e) keys[e] += choice_bias.get(e);
  const std::vector<bool> allowed = in_best_groups(keys, rule);
  Choices choices;
  for (const std::size_t expert : ranking(keys)) {
    if (!allowed[expert] || std::ssize(choices.ids) == rule.top_k) continue;
    choices.ids.push_back(static_cast<double>(expert));
    choices.weights.push_back(scores[expert]);
  }
  const double total = rule.renormalise ? std::accumulate(choices.weights.begin(), choices.weights.end(), 0.0) : 1;
  for (double& weight : choices.weights) weight *= rule.scale / total;
  return choices;
}

ExpertWeights Experts::weights_on_device(std::int64_t first, std::int64_t experts, const Uploader& upload) const {
  const auto matrix = [&](const StoredMatrix& all) { return all.sliced(first, experts).on_device(upload); };
  const auto bias = [&](const Tensor& all) { return all.present() ? upload(all.sliced(0, first, experts)) : View{}; };
  return {matrix(gate_up), matrix(gate), matrix(up), matrix(down), bias(gate_up_bias), bias(down_bias), interleaved};
}

ExpertOptions Experts::options_on_device(const Uploader& upload) const {
  ExpertOptions options{.activation = activation, .clamp = clamp, .experts = count()};
  if (router.present()) options.router = Router{upload(router), upload(router_bias), upload(choice_bias), rule};
  return options;
}

Choices Experts::choose(const std::vector<double>& x) const {
  std::vector<double> logits;
  for (std::int64_t e = 0; e < count(); ++e) {
    logits.push_back(dot(router.at(e).values(), x) + (router_bias.present() ? router_bias.get(e) : 0));
  }
  return top_k(logits, choice_bias, rule);
}

std::vector<double> Experts::run(const std::vector<double>& x, const Choices& choices) const {
  std::vector<double> y(x.size());
  for (std::size_t rank = 0; rank < choices.ids.size(); ++rank) {
    const auto expert = static_cast<std::int64_t>(choices.ids[rank]);
    if (expert < 0 || expert >= count()) continue;
    std::vector<double> both, term;
    for (const StoredMatrix* matrix : {&gate_up, &gate, &up}) append_product(*matrix, expert, x, both);
    add_bias(gate_up_bias, expert, both);
    std::vector<double> inner(both.size() / 2);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      inner[i] = interleaved ? activate_pair(activation, clamp, both[2 * i], both[2 * i + 1])
                             : activate_pair(activation, clamp, both[i], both[inner.size() + i]);
    }
    append_product(down, expert, inner, term);
    add_bias(down_bias, expert, term);
    for (std::size_t j = 0; j < y.size(); ++j) y[j] += choices.weights[rank] * term[j];
  }
  return y;
}

double Experts::tolerance(DataType type) const {
  // The intermediate values, each expert's term and the sum are each rounded.
  return 3 * reference::tolerance(type, down.rows() + down.depth());
}

Tensor random_expert_ids(std::int64_t tokens, std::int64_t top_k, std::int64_t experts, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::vector<double> pool(experts);
  std::iota(pool.begin(), pool.end(), 0);
  std::vector<double> ids;
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (std::int64_t rank = 0; rank < top_k; ++rank) {
      std::swap(pool[rank], pool[rank + engine() % (experts - rank)]);
      ids.push_back(pool[rank]);
    }
  }
  return {DataType::i32, {tokens, top_k}, ids};
}

}  // namespace gatefold::reference
