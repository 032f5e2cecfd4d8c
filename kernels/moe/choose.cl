// A work-group chooses one token's experts from its logits.
//
// Needs MOST_EXPERTS, a multiple of 16; and WORK_GROUP_SIZE.

#include "common/storage.cl"
#include "moe/arguments.h"

// Keys are compared in runs of this many, and filled up with the least.
#define KEY_RUN 16

typedef struct {
  int keys[MOST_EXPERTS], group_keys[ROUTER_MOST_GROUPS];
  float partial[WORK_GROUP_SIZE];
  int ids[ROUTER_MOST_CHOSEN];
  float scores[ROUTER_MOST_CHOSEN];
} ChoiceMemory;

typedef struct {
  RouterLaunch rule;
  ConstBytes logits, choice_bias;
  long first_logit;
} Logits;

INLINE void meet(void) {
#if WORK_GROUP_SIZE > 1
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// Integers in the order of the values, with NaN above all. So any logits have an order, and the ids are valid.
INLINE int flip_negative(int bits) { return bits < 0 ? bits ^ INT_MAX : bits; }
INLINE int key_of(float value) { return isnan(value) ? 0x7FC00000 : value == 0 ? 0 : flip_negative(as_int(value)); }

// How many come before one, exactly if that is below `limit`. Most keys meet so many early on.
INLINE int rank_of(local const int* keys, int count, int own, int limit) {
  const int key = keys[own];
  int rank = 0;
  for (int first = 0; first < count && rank < limit; first += KEY_RUN) {
    UNROLL
    for (int other = first; other < first + KEY_RUN; ++other) rank += keys[other] >= key + (other >= own);
  }
  return rank;
}

// The largest of the work-items' values, or their sum.
INLINE float combine(local ChoiceMemory* memory, float value, int experts, bool adds) {
  memory->partial[item_id()] = value;
  meet();  // All are there.
  float4 four = adds ? 0 : -INFINITY;
  for (int i = 0; 4 * i < min(WORK_GROUP_SIZE / 4 * 4, experts); ++i) {
    four = adds ? four + vload4(i, memory->partial) : fmax(four, vload4(i, memory->partial));
  }
  meet();  // All are read.
  if (WORK_GROUP_SIZE == 1) return value;
  return adds ? (four.x + four.y) + (four.z + four.w) : fmax(fmax(four.x, four.y), fmax(four.z, four.w));
}

INLINE float logit_of(const Logits* from, int expert) {
  return load_value(from->logits, from->first_logit + expert, from->rule.logits_type);
}

// `softmax` is the largest logit and the sum of the exponentials.
INLINE float score_of(const Logits* from, float2 softmax, int expert) {
  const float logit = logit_of(from, expert);
  return from->rule.sigmoid ? 1 / (1 + exp(-logit)) : exp(logit - softmax.x) / softmax.y;
}

// Takes the keys from the experts of all but the best groups.
INLINE void keep_best_groups(local ChoiceMemory* memory, RouterLaunch rule) {
  const int groups = rule.groups > rule.top_groups ? rule.groups : 0, size = rule.experts / rule.groups;
  for (int group = item_id(); group < ROUND_UP(groups, KEY_RUN); group += WORK_GROUP_SIZE) {
    int best = INT_MIN, second = INT_MIN;
    for (int i = 0; i < (group < groups ? size : 0); ++i) {
      const int key = memory->keys[group * size + i];
      second = max(second, min(best, key));
      best = max(best, key);
    }
    const float score = as_float(flip_negative(best)) + (size > 1 ? as_float(flip_negative(second)) : 0);
    memory->group_keys[group] = group < groups ? key_of(score) : INT_MIN;
  }
  meet();  // The groups have their keys.
  for (int expert = item_id(); expert < groups * size; expert += WORK_GROUP_SIZE) {
    if (rank_of(memory->group_keys, groups, expert / size, rule.top_groups) >= rule.top_groups) {
      memory->keys[expert] = INT_MIN;
    }
  }
  meet();  // The experts' keys are final.
}

// Leaves the ids in `memory`, best first, and the scores for `chosen_weight`.
INLINE void choose_experts(local ChoiceMemory* memory, const Logits* from) {
  const RouterLaunch rule = from->rule;
  const int scored = rule.sigmoid ? 0 : rule.experts;
  float largest = -INFINITY, sum = 0;
  for (int expert = item_id(); expert < scored; expert += WORK_GROUP_SIZE)
    largest = fmax(largest, logit_of(from, expert));
  largest = combine(memory, largest, scored, false);
  for (int expert = item_id(); expert < scored; expert += WORK_GROUP_SIZE) sum += exp(logit_of(from, expert) - largest);
  const float2 softmax = (float2)(largest, combine(memory, sum, scored, true));

  for (int expert = item_id(); expert < ROUND_UP(rule.experts, KEY_RUN); expert += WORK_GROUP_SIZE) {
    const int nearest = min(expert, rule.experts - 1);
    const float bias = from->choice_bias ? load_value(from->choice_bias, rule.bias_start + nearest, rule.bias_type) : 0;
    memory->keys[expert] = expert < rule.experts ? key_of(score_of(from, softmax, nearest) + bias) : INT_MIN;
  }
  meet();  // The experts have their keys.
  keep_best_groups(memory, rule);

  for (int expert = item_id(); expert < rule.experts; expert += WORK_GROUP_SIZE) {
    const int rank = rank_of(memory->keys, rule.experts, expert, rule.top_k);
    if (rank >= rule.top_k) continue;
    memory->ids[rank] = expert;
    memory->scores[rank] = score_of(from, softmax, expert);
  }
  meet();  // The choice is made.
}

INLINE float chosen_weight(local const ChoiceMemory* memory, RouterLaunch rule, int rank) {
  float sum = 0;
  for (int other = 0; other < rule.top_k; ++other) sum += memory->scores[other];
  return rule.scale * (memory->scores[rank] / (rule.renormalise ? sum : 1));
}
