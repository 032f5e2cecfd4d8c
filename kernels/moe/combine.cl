// Adds each token's contributions, in the order of their ranks. A work-item takes eight columns.
//
// Needs OUTPUT_TYPE, and PART_TYPE: that of the contributions, whose rows are whole octets.

#define VECTOR_SIZE 8
#include "format/octets.cl"
#include "moe/arguments.h"

kernel void combine(CombineLaunch launch, ConstBytes scratch, Bytes y) {
  const uint octets = CEIL_DIV(launch.hidden, OCTET), token = (uint)get_global_id(0) / octets;
  const int column = ((uint)get_global_id(0) - token * octets) * OCTET;
  if (token >= launch.tokens) return;
  float8 total = -0.0f;
  UNROLL_BY(8)
  for (int rank = 0; rank < launch.top_k; ++rank) {
    const long index = launch.parts_start + ((long)token * launch.top_k + rank) * octets * OCTET + column;
    global const uint4* from = (global const uint4*)(scratch + index * SIZE_OF(PART_TYPE));
    // The last experts' are still in the cache, and must not be pushed out by those that come from memory.
    total += values_of_octet((uint8)(load_streamed(from, true), PART_TYPE == F32 ? load_streamed(from + 1, true) : 0),
                             PART_TYPE);
  }
  store_vector(y, launch.y.offset + token * launch.y.row_stride + column, OUTPUT_TYPE, launch.hidden - column,
               launch.aligned, total);
}
