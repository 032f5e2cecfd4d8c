// The second half of an expert layer for a few tokens. A token's weighted values lie end to end, so the sum over its
// experts is one product, whose depth runs through their matrices. A work-group takes some columns of one token.

#include MAINLOOP
#include "moe/arguments.h"

TILE_KERNEL void down(TokenLaunch launch, global const float* scratch, ConstBytes matrices, global const float* biases,
                      Bytes y) {
  KERNEL_PROLOGUE();
  local TileMemory memory;
  const int top_k = launch.router.top_k, experts = launch.router.experts, depth = top_k * launch.padded;
  const int token = get_group_id(0) % (uint)launch.tokens,
            first_column = get_group_id(0) / (uint)launch.tokens * TILE_N;
  global const int* ids = (global const int*)scratch + launch.kept_ids_start + token * top_k;
  global const float* weights = scratch + launch.kept_weights_start + token * top_k;

  const Operand a = {{(ConstBytes)scratch + launch.values_start * SIZE_OF(A_TYPE), depth}, 0, token, token + 1};
  const Operand b = {
      {matrices, launch.matrices.row_stride, launch.matrices.matrix_stride, 0, launch.padded, experts, ids},
      0,
      first_column,
      launch.hidden};
  stream_product(&memory, a, b, depth);

  for (int line = item_id(); line < min(TILE_N, launch.hidden - first_column); line += WORK_GROUP_SIZE) {
    const int column = first_column + line;
    float total = total_at(&memory, a, b, depth, 0, line);
    // Every load is of a valid place, and so need not wait for the one before.
    UNROLL_BY(4)
    for (int rank = 0; rank < (launch.bias_start >= 0 ? top_k : 0); ++rank) {
      const uint expert = ids[rank];
      const float bias = biases[launch.bias_start + (long)min(expert, experts - 1u) * launch.hidden + column];
      total += expert < experts ? weights[rank] * bias : 0;
    }
    store_value(y, launch.rows.offset + token * launch.rows.row_stride + column, A_TYPE, total);
  }
}
