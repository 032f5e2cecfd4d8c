// A router's choices, by one work-group for each token.

#define VECTOR_SIZE 2
#include "moe/choose.cl"

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void top_k(RouterLaunch rule, ConstBytes logits,
                                                                               ConstBytes choice_bias, global int* ids,
                                                                               global float* weights) {
  local ChoiceMemory memory;
  const long token = get_group_id(0);
  const Logits from = {rule, logits, choice_bias, rule.logits_start + token * rule.experts};
  choose_experts(&memory, &from);
  for (int rank = item_id(); rank < rule.top_k; rank += WORK_GROUP_SIZE) {
    ids[rule.ids_start + token * rule.top_k + rank] = memory.ids[rank];
    weights[rule.weights_start + token * rule.top_k + rank] = chosen_weight(&memory, rule, rank);
  }
}
