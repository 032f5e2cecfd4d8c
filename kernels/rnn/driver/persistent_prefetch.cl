// Brings to the cache what a team is about to read.

#include "rnn/driver/persistent_cell.cl"

// In steps. A long sequence streams so much through the cache that nothing lasts there for many.
#define PREFETCH_LEAD 4

#ifdef HAS_WARPS

#define PREFETCHED_STEPS 32

// The cache has two halves, and a line comes only as far as that of the unit which asks. So several members do.
#define PREFETCHING_MEMBERS SMALLER(4, LAYER_MEMBERS)

// A shorter x is likely to be in the cache, where whatever made it left it.
INLINE bool is_long(const Rnn* rnn) {
  return (long)rnn->pass.total_steps * rnn->pass.batch * (PROJECTED ? GATES * UNITS * 4 : INPUT * OPERAND_SIZE) >
         4 << 20;
}

INLINE void prefetch_input(const Rnn* rnn, int direction, int first_row, uint member, int first_step, int steps) {
  enum { row_lines = CEIL_DIV(LARGER(INPUT, 1) * OPERAND_SIZE, CACHE_LINE) };
  NO_UNROLL
  for (uint iteration = member;; iteration += LAYER_MEMBERS) {
    const uint line = iteration / PREFETCHING_MEMBERS * COMPUTING_ITEMS + item_id();
    if (line >= steps * TILE_M * row_lines) return;
    const int time = time_of(rnn, direction, rnn->pass.first_step + first_step + line / row_lines / TILE_M);
    const int row = first_row + line / row_lines % TILE_M, byte = line % row_lines * CACHE_LINE;
    if (row >= rnn->pass.batch || byte >= rnn->pass.input * OPERAND_SIZE) continue;
    prefetch_line(rnn->x + index_in(rnn->pass.x, x_matrix(rnn, direction, time), row) * OPERAND_SIZE + byte);
  }
}

// The last work-items do this, since the first have units to finish.
INLINE void prefetch_history(const Rnn* rnn, int member, ConstBytes history, int step) {
  enum { lines = STEP_FRAMES * FRAME_BYTES(HIDDEN) / CACHE_LINE, own_lines = CEIL_DIV(lines, LAYER_MEMBERS) };
  UNROLL
  for (int first = 0; first < own_lines; first += COMPUTING_ITEMS) {
    const int own = first + COMPUTING_ITEMS - 1 - item_id(), line = member * own_lines + own;
    if (own >= own_lines || line >= lines || step + PREFETCH_LEAD > rnn->pass.steps) continue;
    prefetch_line(history + (step + PREFETCH_LEAD) * STEP_FRAMES * FRAME_BYTES(HIDDEN) + line * CACHE_LINE);
  }
}

// A work-group's own input products, by its last work-items. Those of a strip of units lie together.
INLINE void prefetch_products(const Rnn* rnn, int direction, int first_row, int first_unit, int step) {
  enum { row_lines = CEIL_DIV(ROUND_UP(TILE_UNITS, STRIP) * GATES * 4, CACHE_LINE) };
  UNROLL
  for (int first = 0; first < TILE_M * row_lines; first += COMPUTING_ITEMS) {
    const int line = first + COMPUTING_ITEMS - 1 - item_id(), row = first_row + line / row_lines;
    const int column = first_unit / STRIP * GATES * STRIP + line % row_lines * CACHE_LINE / 4;
    if (line >= TILE_M * row_lines || row >= rnn->pass.batch || column >= PACKED_COLUMNS || step >= rnn->pass.steps)
      continue;
    const int matrix = x_matrix(rnn, direction, time_of(rnn, direction, rnn->pass.first_step + step));
    prefetch_line(rnn->x + (index_in(rnn->pass.x, matrix, row) + column) * 4);
  }
}

// Keeps the steps of a long sequence as short as those of a brief one.
INLINE void prefetch_steps(const Rnn* rnn, int direction, int first_row, int first_unit, bool reads_x,
                           ConstBytes history, int step) {
  const int member = first_unit / TILE_UNITS, first = step + STAGES + PREFETCH_LEAD;
  if (TRAINING || BACKWARD || is_long(rnn)) prefetch_history(rnn, member, history, step);
  if (BACKWARD || !is_long(rnn)) return;
  if (PROJECTED) prefetch_products(rnn, direction, first_row, first_unit, step + PREFETCH_LEAD);
  if (reads_x && step % PREFETCHED_STEPS == 0) {
    prefetch_input(rnn, direction, first_row, member, first, clamp(rnn->pass.steps - first, 0, PREFETCHED_STEPS));
  }
}

// A single step is over as soon as its weights have come, so memory would stand idle until the next layer's launch.
INLINE void prefetch_next_layer(const Rnn* rnn) {
  const RnnPacking packing = rnn->pass.packing;
  const long cell_bytes = (long)PACKED_COLUMNS * PACKED_DEPTH * OPERAND_SIZE, bytes = packing.directions * cell_bytes;
  if (STACKED || rnn->pass.total_steps > 1 || cell_index(rnn, 1, 0) == packing.cells || bytes > 16 << 20) return;
  NO_UNROLL
  for (int byte = get_global_id(0) * CACHE_LINE; byte < bytes; byte += get_global_size(0) * CACHE_LINE) {
    prefetch_line(rnn->weights + cell_index(rnn, 1, 0) * cell_bytes + byte);
  }
}

#else
INLINE void prefetch_steps(const Rnn* rnn, int direction, int first_row, int first_unit, bool reads_x,
                           ConstBytes history, int step) {}
INLINE void prefetch_next_layer(const Rnn* rnn) {}
#endif
