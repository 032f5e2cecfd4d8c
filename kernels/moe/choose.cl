// A work-group chooses one token's experts from its logits.
//
// Needs MOST_EXPERTS, a multiple of 16; WORK_GROUP_SIZE; and BY_LOGITS: 1 if the logits have the order of the choice,
// and the chosen ones alone give the weights.

#include "common/storage.cl"
#include "moe/arguments.h"

// Keys are compared in runs of this many, and filled up with the least.
#define KEY_RUN 16

typedef struct __attribute__((aligned(16))) {
  int keys[MOST_EXPERTS], group_keys[ROUTER_MOST_GROUPS];
  float partial[WORK_GROUP_SIZE];
  int ids[ROUTER_MOST_CHOSEN];
  float log_scores[ROUTER_MOST_CHOSEN];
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

INLINE int count_at_least(local const int* run, int16 thresholds) {
  const int16 hits = vload16(0, run) >= thresholds;
  const int4 four = (hits.s0123 + hits.s4567) + (hits.s89ab + hits.scdef);
  return -((four.x + four.y) + (four.z + four.w));
}

// How many come before one, exactly if that is below `limit`. Most keys meet so many early on. An equal key comes
// before it only from a lower place.
INLINE int rank_of(local const int* keys, int count, int own, int limit) {
  const int key = keys[own], own_run = own / KEY_RUN * KEY_RUN;
  const int16 places = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  int rank = count_at_least(keys + own_run, key - (places >= own - own_run));
  for (int first = 0; first < count && rank < limit; first += KEY_RUN) {
    rank += count_at_least(keys + first, (int16)(first == own_run ? INT_MAX : key + (first > own_run)));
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

// Scores too small for a float still have their ratios.
INLINE float log_score_of(const Logits* from, float2 softmax, int expert) {
  const float logit = logit_of(from, expert);
  return from->rule.sigmoid ? fmin(logit, 0) - log1p(exp(-fabs(logit))) : logit - softmax.x - log(softmax.y);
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

INLINE float2 softmax_of(local ChoiceMemory* memory, const Logits* from) {
  const int experts = from->rule.sigmoid ? 0 : from->rule.experts;
  float largest = -INFINITY, sum = 0;
  for (int expert = item_id(); expert < experts; expert += WORK_GROUP_SIZE)
    largest = fmax(largest, logit_of(from, expert));
  largest = combine(memory, largest, experts, false);
  for (int expert = item_id(); expert < experts; expert += WORK_GROUP_SIZE)
    sum += exp(logit_of(from, expert) - largest);
  return (float2)(largest, combine(memory, sum, experts, true));
}

// Leaves the ids in `memory`, best first, and the scores for `chosen_weight`.
INLINE void choose_experts(local ChoiceMemory* memory, const Logits* from) {
  const RouterLaunch rule = from->rule;
  const float2 softmax = BY_LOGITS ? (float2)(0, 1) : softmax_of(memory, from);
  for (int expert = item_id(); expert < ROUND_UP(rule.experts, KEY_RUN); expert += WORK_GROUP_SIZE) {
    const int nearest = min(expert, rule.experts - 1);
    const float bias =
        !BY_LOGITS && from->choice_bias ? load_value(from->choice_bias, rule.bias_start + nearest, rule.bias_type) : 0;
    const float merit = BY_LOGITS ? logit_of(from, nearest) : score_of(from, softmax, nearest) + bias;
    memory->keys[expert] = expert < rule.experts ? key_of(merit) : INT_MIN;
  }
  meet();  // The experts have their keys.
  if (!BY_LOGITS) keep_best_groups(memory, rule);

  for (int expert = item_id(); expert < rule.experts; expert += WORK_GROUP_SIZE) {
    const int rank = rank_of(memory->keys, rule.experts, expert, rule.top_k);
    if (rank < rule.top_k) memory->ids[rank] = expert;
  }
  meet();  // The choice is made.

  for (int rank = item_id(); rank < rule.top_k; rank += WORK_GROUP_SIZE) {
    memory->log_scores[rank] = log_score_of(from, softmax, memory->ids[rank]);
  }
  meet();  // The chosen have their scores.
}

INLINE float chosen_weight(local const ChoiceMemory* memory, RouterLaunch rule, int rank) {
  if (!rule.renormalise) return rule.scale * exp(memory->log_scores[rank]);
  float largest = -INFINITY, sum = 0;
  for (int other = 0; other < rule.top_k; ++other) largest = fmax(largest, memory->log_scores[other]);
  for (int other = 0; other < rule.top_k; ++other) sum += exp(memory->log_scores[other] - largest);
  return rule.scale * (exp(memory->log_scores[rank] - largest) / sum);
}
