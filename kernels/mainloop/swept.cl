// The main loop for a few rows, on a CPU. The one work-item sweeps a block's depth with a few columns at a time. Both
// operands are k-major, and B is aligned.

#include "mainloop/stream_memory.cl"

// The hardware's prefetcher starts anew in every page, so a sweep asks for what the next one reads.
INLINE void prefetch_next_sweep(Operand b, Column column, int pack, int strides) {
#ifdef CACHE_LINE
  prefetch_pack(shift_column(column, strides * b.tensor.stride), b.tensor.depth, b.first_k / PACK + pack);
#endif
}

#if B_IS_QUANTISED

// One row times a panel. The scales apply to sums of levels, and the offsets to sums of the row.
INLINE float8 sweep_panel(local const TileMemory* memory, Operand b, ConstBytes panel, int packs, int row) {
  float8 sums[PANEL_COLUMNS] = {0}, offsets = 0;
  NO_UNROLL
  for (int pack = 0; pack < packs; ++pack) {
    prefetch_next_sweep(b, (Column){panel, 0}, pack, 1);
    prefetch_next_sweep(b, (Column){panel, PANEL_COLUMNS / 2}, pack, 1);
    const Places at = places_of((Column){panel, 0}, b.tensor.depth, b.first_k / PACK + pack);
    const Side fine = FINE_BYTES == 1   ? convert_uint8(vload8(0, panel + at.fine))
                      : FINE_BYTES == 2 ? convert_uint8(vload8(0, (global const ushort*)(panel + at.fine)))
                                        : (Side)0;
    const Side coarse = COARSE_DEPTH > 0 ? vload8(0, (global const uint*)(panel + at.coarse)) : (Side)0;
    UNROLL
    for (int first = 0; first < PACK_OCTETS; first += SCALED_OCTETS) {
      const Scales scales = scales_of(fine, coarse, first);
      // The sums need the registers, so the scales and the row stay in memory.
      const volatile VectorValues factors = {scales.scale * (SCALE_COMES_LAST ? 1 : LEVEL_UNIT)};
      const VectorValues shifts = {scales.offset};
      local const volatile float8* values = memory->of.rows[0] + staged_place(pack * PACK_OCTETS + first, row, 0);
      float8 total = -0.0f;
      UNROLL
      for (int j = 0; j < SCALED_OCTETS; ++j) total += values[j * TILE_M];
      if (!SCALE_COMES_LAST) offsets = multiply_add(scales.offset, (float8)lane_total(total), offsets);
      UNROLL
      for (int i = 0; i < PANEL_COLUMNS; ++i) {
        const Pack fetched = fetch_pack_if(true, (Column){panel, i}, b, pack);
        float8 part = -0.0f;
        UNROLL
        for (int j = 0; j < SCALED_OCTETS; ++j)
          part = multiply_add(small_levels(fetched, first + j), values[j * TILE_M], part);
        if (SCALE_COMES_LAST)
          part = multiply_add(part, (float8)LEVEL_UNIT, LEVELS_ARE_CODES ? total * shifts.at[i] : (float8)-0.0f);
        sums[i] = multiply_add(part, (float8)factors.at[i], sums[i]);
      }
    }
  }
  VectorValues totals;
  UNROLL
  for (int i = 0; i < PANEL_COLUMNS; ++i) totals.at[i] = lane_total(sums[i]);
  return totals.vector + offsets;
}

// `b` starts at the block. The second half of paired columns may start within a panel.
INLINE void sweep_block(local TileMemory* memory, Operand b, int packs, int rows) {
  enum { half_lines = B_PAIRED ? TILE_N / 2 : TILE_N };
  for (int line = 0, count; line < TILE_N; line += count) {
    const Column column = nearest_column(b, line);
    count = min(PANEL_COLUMNS - (int)column.place, half_lines - line % half_lines);
    for (int row = 0; row < rows && find_line(b, TRAITS_B, line).remaining > 0; ++row) {
      const VectorValues totals = {sweep_panel(memory, b, column.panel, packs, row)};
      for (int i = 0; i < count; ++i) memory->of.sums[0][row][line + i] += totals.at[column.place + i];
    }
  }
}

#else

INLINE void sweep_columns(local TileMemory* memory, Operand b, int line, int packs, int rows) {
  Column columns[ITEM_COLUMNS];
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) columns[i] = nearest_column(b, line + i);
  LaneSum sums[LANE_SUMS] = {0};
  NO_UNROLL
  for (int pack = 0; pack < packs; ++pack) {
    Pack fetched[ITEM_COLUMNS];
    UNROLL
    for (int i = 0; i < ITEM_COLUMNS; ++i) {
      fetched[i] = fetch_pack_if(true, columns[i], b, pack);
      prefetch_next_sweep(b, columns[i], pack, ITEM_COLUMNS);
    }
    multiply_packs(sums, fetched, memory->of.rows[0] + staged_place(pack, 0, 0), rows);
  }
  UNROLL
  for (int i = 0; i < LANE_SUMS; ++i) memory->of.sums[0][sum_row(i)][line + sum_column(i)] += lane_total(sums[i]);
}

// `b` starts at the block.
INLINE void sweep_block(local TileMemory* memory, Operand b, int packs, int rows) {
  for (int line = 0; line < TILE_N; line += ITEM_COLUMNS) {
    if (find_line(b, TRAITS_B, line).remaining > 0) sweep_columns(memory, b, line, packs, rows);
  }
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
    for (int row = 0; row < TILE_M; ++row) {
      ConstBytes start = row_start(a, row);
      for (int octet = 0; octet < count * PACK_OCTETS; ++octet) {
        memory->of.rows[0][staged_place(octet, row, 0)] =
            staged_form(fetch_row_octet(start, true, first * PACK_OCTETS + octet));
      }
    }
    sweep_block(memory, block, count, a.end - a.first);
  }
}

#include "mainloop/stream_tile.cl"
