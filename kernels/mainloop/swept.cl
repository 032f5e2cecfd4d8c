// The main loop for a few rows, on a CPU. The one work-item sweeps a block's depth with a few columns at a time. Both
// operands are k-major, and B is aligned.

#include "mainloop/stream_memory.cl"

INLINE void sweep_columns(local TileMemory* memory, Operand b, int line, int first_pack, int end_pack, int rows) {
  Column columns[ITEM_COLUMNS];
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) columns[i] = nearest_column(b, line + i);
  LaneSum sums[LANE_SUMS] = {0};
  for (int pack = first_pack; pack < end_pack; ++pack) {
    Pack packs[ITEM_COLUMNS];
    fetch_packs(packs, memory, columns, b, pack, end_pack);
    multiply_packs(sums, packs, memory->of.rows + staged_place((pack - first_pack) * PACK_OCTETS, 0, 0), rows);
  }
  UNROLL
  for (int i = 0; i < LANE_SUMS; ++i) memory->of.sums[0][sum_row(i)][line + sum_column(i)] += lane_total(sums[i]);
}

// Leaves the sums for `total_at`.
INLINE void stream_product(local TileMemory* memory, Operand a, Operand b, int depth) {
  const int packs = depth / PACK;
  ConstBytes starts[ITEM_STRANDS];
  find_strands(starts, a);
  share_chain(memory, b, depth);
  for (int i = 0; i < TILE_M * TILE_N; ++i) memory->of.sums[0][i / TILE_N][i % TILE_N] = 0;
  for (int first = 0; first < packs; first += BLOCK_PACKS) {
    const int end = min(first + BLOCK_PACKS, packs);
    stage_rows(memory, starts, first, packs, end);
    for (int line = 0; line < TILE_N; line += ITEM_COLUMNS) {
      if (find_line(b, TRAITS_B, line).remaining > 0) sweep_columns(memory, b, line, first, end, a.end - a.first);
    }
  }
}

#include "mainloop/stream_tile.cl"
