// What the host tells the GEMM kernel.

#ifdef __cplusplus
#pragma once
#endif
#include "common/arguments.h"

// Tensor maps that a work-group may keep in scratch memory: three generations of A and B.
#define GEMM_MAPS 6

// Counters for a tile whose depth is shared: one for each warp that multiplies.
#define GEMM_TILE_COUNTERS 8

// One listed group, or all ragged ones. The row stride of A or B is whichever of its strides is not one.
ARGUMENT_STRUCT(GemmGroup, {
  Layout a;
  Layout b;
  Layout c;
  Layout d;
  int m;
  int n;  // Columns of D.
  int k;
  int first_tile;  // Listed groups only.
  float alpha;
  float beta;  // Zero if there is no C.
})

ARGUMENT_STRUCT(GemmLaunch, {
  GemmGroup ragged;
  Layout bias;
  Index offsets_offset;
  Index gather_offset;
  Index scatter_offset;
  Index row_scale_offset;
  Index b_exceeds_cache;  // 1 if B is so much larger that no later call would find it there.
  Clamp clamp;
  int groups;
  int tiles;  // Including the empty ones that ragged groups leave.
  int a_rows;
  int d_rows;
  int k_splits;
  int zero_tail;
})
