// A router's choice among its logits.

#include <cmath>

#include "backend/tiles.hpp"
#include "moe/routing.hpp"

namespace gatefold {
namespace detail {

void check_rule(const Checker& checker, const RouterRule& rule, Index experts) {
  constexpr Index most = 4096;
  if (experts > most) checker.fail("the router", "has {} experts, more than {}", experts, most);
  if (rule.scoring != Scoring::softmax && rule.scoring != Scoring::sigmoid) checker.fail("scoring", "is no Scoring");
  if (!std::isfinite(rule.scale)) checker.fail("scale", "is {}, not a finite number", rule.scale);
  if (rule.groups < 1 || rule.groups > ROUTER_MOST_GROUPS || experts % rule.groups != 0) {
    checker.fail("groups", "is {}; it must be from 1 to {}, and divide the {} experts", rule.groups, ROUTER_MOST_GROUPS,
                 experts);
  }
  if (rule.top_groups < 1 || rule.top_groups > rule.groups) {
    checker.fail("top_groups", "is {}, not from 1 to the {} groups", rule.top_groups, rule.groups);
  }
  const Index choices = std::min<Index>(experts / rule.groups * rule.top_groups, ROUTER_MOST_CHOSEN);
  if (rule.top_k < 1 || rule.top_k > choices) checker.fail("top_k", "is {}, not from 1 to {}", rule.top_k, choices);
}

RouterLaunch router_launch(const TopK& choice) {
  const RouterRule& rule = choice.rule;
  return {.logits_start = choice.logits.offset,
          .bias_start = choice.choice_bias.present() ? choice.choice_bias.offset : -1,
          .ids_start = choice.expert_ids.offset,
          .weights_start = choice.weights.offset,
          .logits_type = static_cast<int>(choice.logits.type),
          .bias_type = static_cast<int>(choice.choice_bias.type),
          .experts = static_cast<int>(choice.logits.sizes[1]),
          .top_k = rule.top_k,
          .groups = rule.groups,
          .top_groups = rule.top_groups,
          .sigmoid = rule.scoring == Scoring::sigmoid,
          .renormalise = rule.renormalise,
          .scale = rule.scale,
          .unused = 0};
}

std::array<Macro, 2> choice_macros(const TopK& choice) {
  const RouterRule& rule = choice.rule;
  const bool by_logits = !choice.choice_bias.present() && rule.top_groups == rule.groups &&
                         (rule.renormalise || rule.scoring == Scoring::sigmoid);
  return {{{"MOST_EXPERTS", size_class(std::max<Index>(choice.logits.sizes[1], 512))}, {"BY_LOGITS", by_logits}}};
}

void enqueue_top_k(Submission& submission, const TopK& choice) {
  const DeviceInfo& device = submission.device();
  const Index items = has_lanes(device) && device.max_work_group_size >= 64 ? 64 : 1;
  Program program{.file = "moe/top_k.cl", .bindings = {{"ARCH", "arch/generic.cl"}}, .barrier_free = items == 1};
  const auto [tables, by_logits] = choice_macros(choice);
  program.define({{"WORK_GROUP_SIZE", items}, tables, by_logits});
  submission.launch(
      submission.stream().kernel(program, "top_k"), {choice.logits.sizes[0], items},
      {router_launch(choice), choice.logits.buffer, choice.choice_bias.present() ? choice.choice_bias.buffer : nullptr,
       choice.expert_ids.buffer, choice.weights.buffer});
}

}  // namespace detail

void top_k(Stream& stream, const TopK& choice, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("top_k", stream.state().shared());
    checker.dense_input("logits", choice.logits, {detail::any_size, detail::any_size});
    const auto [tokens, experts, unused] = choice.logits.sizes;
    check_rule(checker, choice.rule, experts);
    if (choice.choice_bias.present()) checker.dense_input("choice_bias", choice.choice_bias, {experts});
    checker.dense_output("expert_ids", choice.expert_ids, {tokens, choice.rule.top_k}, DataType::i32);
    checker.dense_output("weights", choice.weights, {tokens, choice.rule.top_k}, DataType::f32);
    checker.check_overlaps();
    if (call.choice != nullptr) *call.choice = {{}, "heuristic", "top_k", {{}}};
    if (call.action == Action::explain) return;
    detail::Submission submission(stream.state(), call);
    detail::enqueue_top_k(submission, choice);
    submission.finish();
  });
}

}  // namespace gatefold
