// Presents a streamed product as a tile product: deals out its finished sums in vectors, row by row.
//
// The main loop defines `stream_product` first. Needs STRIP: on a GPU all of D's columns in a tile.

#include "mainloop/stream_memory.cl"

#define ROW_ITEMS (STRIP / VECTOR_SIZE)
#define ITEM_ROWS CEIL_DIV(TILE_M* ROW_ITEMS, COMPUTING_ITEMS)
#define ITEM_VECTORS (TILE_N / STRIP)
#if LANES == 1
#define UNROLL_TILE NO_UNROLL
#else
#define UNROLL_TILE UNROLL
#endif
#include "mma/plain_sums.cl"

INLINE int item_row(int row) { return (row * COMPUTING_ITEMS + item_id()) / ROW_ITEMS; }
INLINE int item_column(void) { return item_id() % ROW_ITEMS * VECTOR_SIZE; }

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  stream_product(pipeline->memory, a, b, depth);
  UNROLL_TILE
  for (int i = 0; i < ITEM_ROWS * ITEM_VECTORS; ++i) {
    const int row = item_row(i / ITEM_VECTORS), line = i % ITEM_VECTORS * STRIP + item_column();
    if (row >= min(a.end - a.first, TILE_M)) continue;
    VectorValues totals;
    UNROLL_TILE
    for (int j = 0; j < VECTOR_SIZE; ++j) totals.at[j] = total_at(pipeline->memory, a, b, depth, row, line + j);
    sums->vectors[i] += totals.vector;
  }
  if (WORK_GROUP_SIZE > 1) barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
