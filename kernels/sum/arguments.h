// What the host tells the sum kernel.

#ifdef __cplusplus
#pragma once
#endif
#include "common/arguments.h"

// The most inputs in one launch. A device with little room for arguments takes fewer, but at least 16.
#define SUM_MAX_INPUTS 64

// The type of an input that only pads a launch.
#define SUM_ABSENT (-1)

// One input or the output, as [matrices, rows, columns].
ARGUMENT_STRUCT(SumTerm, {
  Layout layout;
  Index column_stride;
  float scale;
  int type;
})

ARGUMENT_STRUCT(SumShape, {
  Index matrices;
  Index rows;
  Index columns;
})
