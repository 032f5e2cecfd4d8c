// The main loop for a few rows, on a CPU. The one work-item sweeps a block's depth with a few columns at a time. Both
// operands are k-major, and B is aligned.

#include "mainloop/stream_memory.cl"

// `sweep_block` takes `b` from the block on, and `a` from its `first_pack`.
#if B_IS_QUANTISED
#include "mainloop/swept_panels.cl"
#else

// A sweep's columns lie this far apart, so that each continues one of the last sweep's. The hardware prefetches such
// long streams better than any instruction does.
#define SWEEPS (TILE_N / ITEM_COLUMNS)

INLINE void sweep_columns(local TileMemory* memory, Operand b, int line, int packs, int rows) {
  Column columns[ITEM_COLUMNS];
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) columns[i] = nearest_column(b, line + i * SWEEPS);
  LaneSum sums[LANE_SUMS] = {0};
  NO_UNROLL
  for (int pack = 0; pack < packs; ++pack) {
    Pack fetched[ITEM_COLUMNS];
    UNROLL
    for (int i = 0; i < ITEM_COLUMNS; ++i) fetched[i] = fetch_pack_if(true, columns[i], b, pack);
    multiply_packs(sums, fetched, memory->of.rows[0] + staged_place(pack, 0, 0), rows);
  }
  UNROLL
  for (int i = 0; i < LANE_SUMS; ++i) {
    memory->of.sums[0][sum_row(i)][line + sum_column(i) * SWEEPS] += lane_total(sums[i]);
  }
}

INLINE void sweep_block(local TileMemory* memory, Operand a, Operand b, int first_pack, int packs) {
  for (int row = 0; row < TILE_M; ++row) {
    ConstBytes start = row_start(a, row);
    for (int pack = 0; pack < packs; ++pack) {
      memory->of.rows[0][staged_place(pack, row, 0)] = staged_form(fetch_row_octet(start, true, first_pack + pack));
    }
  }
  for (int line = 0; line < min(SWEEPS, b.end - b.first); ++line)
    sweep_columns(memory, b, line, packs, a.end - a.first);
}

#endif

// Leaves the sums for `total_at`. A block lies within one matrix of a chain.
INLINE void stream_product(local TileMemory* memory, Operand a, Operand b, int depth) {
  const int packs = depth / PACK, matrix_packs = B_CHAINED ? b.tensor.depth / PACK : packs;
  for (int i = 0; i < TILE_M * TILE_N; ++i) memory->of.sums[0][i / TILE_N][i % TILE_N] = 0;
  for (int first = 0, count; first < packs; first += count) {
    count = min(BLOCK_PACKS, matrix_packs - first % matrix_packs);
    Operand block = b;
    block.first_k += first % matrix_packs * PACK;
    if (B_CHAINED) block.matrix = b.tensor.gather[first / matrix_packs];
    if (B_CHAINED && (uint)block.matrix >= b.tensor.matrices) continue;
    sweep_block(memory, a, block, first, count);
  }
}

#include "mainloop/stream_tile.cl"
