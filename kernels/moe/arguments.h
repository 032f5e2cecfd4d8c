// What the host tells the kernels of an expert layer.

#ifdef __cplusplus
#pragma once
#endif
#include "common/arguments.h"

#define ROUTE_MAX_WORK_GROUP_SIZE 512
#define ROUTE_MAX_MARKS 65536

// Each `_start` is a view's offset in its buffer.
ARGUMENT_STRUCT(RoutingLaunch, {
  Index ids_start;
  Index weights_start;
  Index offsets_start;
  Index gather_start;
  Index scatter_start;
  Index row_scale_start;
  int choices;
  int top_k;
  int experts;
  int weights_type;
})

#define ROUTER_MOST_CHOSEN 64
#define ROUTER_MOST_GROUPS 256

ARGUMENT_STRUCT(RouterLaunch, {
  Index logits_start;
  Index bias_start;  // Of the choice's bias.
  Index ids_start;
  Index weights_start;
  int logits_type;
  int bias_type;
  int experts;
  int top_k;
  int groups;
  int top_groups;
  int sigmoid;
  int renormalise;
  float scale;
  int unused;
})

// Either half of a layer for a few tokens. A bias that starts at -1 is absent. The other starts are in scratch memory.
ARGUMENT_STRUCT(TokenLaunch, {
  RouterLaunch router;
  Layout rows;  // Of x or y.
  Layout matrices;
  Index bias_start;
  Index values_start;
  Index kept_ids_start;
  Index kept_weights_start;
  Clamp clamp;
  int tokens;
  int hidden;
  int intermediate;
  int padded;  // The intermediate size in whole packs.
  int weights_type;
  int unused;
})

ARGUMENT_STRUCT(CombineLaunch, {
  Layout y;
  Index parts_start;
  int tokens;
  int top_k;
  int hidden;
  int aligned;  // 1 if y's rows are whole octets, each at a multiple of its size.
})
