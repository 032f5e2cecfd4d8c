// The first half of an expert layer for a few tokens: weight * act(gate_up[e] x + bias[e]). A work-group takes
// some columns of one choice. Those of the same columns are neighbours, so that the cache serves an expert's second
// use.
//
// Needs ACTIVATION, and HAS_LOGITS: 1 if each work-group makes the router's choice for itself, which saves a launch.

#include MAINLOOP
#include "common/activation.cl"
#include "moe/choose.cl"

typedef union {
  TileMemory product;
  ChoiceMemory choice;
} GateUpMemory;

TILE_KERNEL void gate_up(TokenLaunch launch, ConstBytes x, ConstBytes matrices, global const float* biases,
                         global const int* ids, ConstBytes weights, global float* scratch) {
  KERNEL_PROLOGUE();
  local GateUpMemory memory;
  const RouterLaunch rule = launch.router;
  const uint choices = launch.tokens * rule.top_k, choice = get_group_id(0) % choices, token = choice / rule.top_k;
  const int first_column = get_group_id(0) / choices * (TILE_N / 2);

  int expert;
  float weight;
  if (HAS_LOGITS) {
    const Logits from = {rule, (ConstBytes)scratch, rule.bias_start < 0 ? 0 : (ConstBytes)biases,
                         rule.logits_start + (long)token * rule.experts};
    choose_experts(&memory.choice, &from);
    expert = memory.choice.ids[choice % rule.top_k];
    weight = item_id() < TILE_N / 2 ? chosen_weight(&memory.choice, rule, choice % rule.top_k) : 0;
    meet();  // The memory is free.
  } else {
    expert = ids[rule.ids_start + choice];
    weight = load_value(weights, rule.weights_start + choice, launch.weights_type);
  }
  const bool exists = (uint)expert < (uint)rule.experts;

  const Operand a = {{x + launch.rows.offset * SIZE_OF(A_TYPE), launch.rows.row_stride}, 0, token, token + 1};
  const Operand b = {{matrices, launch.matrices.row_stride, launch.matrices.matrix_stride, 0, launch.hidden},
                     exists ? expert : 0,
                     first_column,
                     launch.intermediate};
  const int depth = exists && launch.intermediate > 0 ? launch.hidden : 0;
  stream_product(&memory.product, a, b, depth);

  // The second half reads whole packs, so the padding is written too.
  for (int line = item_id(); line < min(TILE_N / 2, launch.padded - first_column); line += WORK_GROUP_SIZE) {
    const int column = first_column + line;
    Vector value = 0;
    if (exists && column < launch.intermediate) {
      float gate = total_at(&memory.product, a, b, depth, 0, line);
      float up = total_at(&memory.product, a, b, depth, 0, line + TILE_N / 2);
      if (launch.bias_start >= 0) {
        global const float* bias = biases + launch.bias_start + 2L * expert * launch.intermediate + column;
        gate += bias[0];
        up += bias[launch.intermediate];
      }
      value = weight * gated(ACTIVATION, (Vector)gate, (Vector)up, launch.clamp);
    }
    store_value((Bytes)scratch, launch.values_start + (long)choice * launch.padded + column, A_TYPE, value.s0);
  }
  if (first_column == 0 && item_id() == 0) {
    ((global int*)scratch)[launch.kept_ids_start + choice] = expert;
    scratch[launch.kept_weights_start + choice] = weight;
  }
}
