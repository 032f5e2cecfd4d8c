// The main loop for a few rows, on a CPU. The one work-item sweeps a block's depth with a few columns at a time. Both
// operands are k-major, and B is aligned.

#include "mainloop/stream_memory.cl"

// The hardware's prefetcher starts anew in every page, so a sweep asks for what the next one reads.
// `b` starts at the block.
INLINE void sweep_columns(local TileMemory* memory, Operand b, int line, int packs, int rows) {
  Column columns[ITEM_COLUMNS];
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) columns[i] = nearest_column(b, line + i);
  const long ahead = (B_IS_QUANTISED ? 1 : ITEM_COLUMNS) * b.tensor.stride;
  LaneSum sums[LANE_SUMS] = {0};
  NO_UNROLL
  for (int pack = 0; pack < packs; ++pack) {
    Pack fetched[ITEM_COLUMNS];
    UNROLL
    for (int i = 0; i < ITEM_COLUMNS; ++i) {
      fetched[i] = fetch_pack_if(true, columns[i], b, pack);
#ifdef CACHE_LINE
      if (!B_IS_QUANTISED || i % 4 == 0)
        prefetch_line(pack_address(shift_column(columns[i], ahead), b.first_k / PACK + pack));
#endif
    }
    multiply_packs(sums, fetched, memory->of.rows[0] + staged_place(pack * PACK_OCTETS, 0, 0), rows);
  }
  UNROLL
  for (int i = 0; i < LANE_SUMS; ++i) memory->of.sums[0][sum_row(i)][line + sum_column(i)] += lane_total(sums[i]);
}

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
    for (int row = 0; row < TILE_M; ++row) {
      ConstBytes start = row_start(a, row);
      for (int octet = 0; octet < count * PACK_OCTETS; ++octet) {
        memory->of.rows[0][staged_place(octet, row, 0)] =
            staged_form(fetch_row_octet(start, true, first * PACK_OCTETS + octet));
      }
    }
    for (int line = 0; line < TILE_N; line += ITEM_COLUMNS) {
      if (find_line(b, TRAITS_B, line).remaining > 0) sweep_columns(memory, block, line, count, a.end - a.first);
    }
  }
}

#include "mainloop/stream_tile.cl"
