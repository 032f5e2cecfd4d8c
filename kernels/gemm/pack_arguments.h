// What the host tells the kernel that packs quantised weights.

#ifdef __cplusplus
#pragma once
#endif
#include "common/arguments.h"

// Every `row_step`-th stored row from `first_row` on becomes a column. The layouts count bytes, and that of `packed`
// starts at the first group to fill.
ARGUMENT_STRUCT(PackLaunch, {
  Layout values;
  Layout scales;
  Layout zeros;
  Layout packed;
  int groups;
  int columns;
  int depth;
  int first_row;
  int row_step;
  int first_column;
  int rows_to_a_scale;
  int unused;
})
