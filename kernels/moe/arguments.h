// What the host tells the routing kernels.

#ifdef __cplusplus
#pragma once
#endif
#include "common/arguments.h"

#define ROUTE_MAX_WORK_GROUP_SIZE 256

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
