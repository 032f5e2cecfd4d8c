// Brings to the cache what a team is about to read.

#include "rnn/driver/persistent_cell.cl"

// Training streams so much through the cache that nothing lasts there for many steps.
#define TRAINING_LEAD 4

#ifdef HAS_WARPS

#define PREFETCHED_STEPS 32

// The cache has two halves, and a line comes only as far as that of the unit which asks. So several members do.
#define PREFETCHING_MEMBERS SMALLER(4, LAYER_MEMBERS)

// A shorter x is likely to be in the cache, where whatever made it left it.
INLINE bool is_long(const Rnn* rnn) {
  return (long)rnn->pass.total_steps * rnn->pass.batch * INPUT * OPERAND_SIZE > 4 << 20;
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

INLINE void prefetch_frames(ConstBytes first, int member, int frames) {
  NO_UNROLL
  for (int line = member * COMPUTING_ITEMS + item_id(); line < frames * (FRAME_BYTES(HIDDEN) / CACHE_LINE);
       line += LAYER_MEMBERS * COMPUTING_ITEMS) {
    prefetch_line(first + line * CACHE_LINE);
  }
}

// Keeps the steps of a long sequence as short as those of a brief one.
INLINE void prefetch_steps(const Rnn* rnn, int direction, int first_row, int member, ConstBytes history, int step) {
  if (step % PREFETCHED_STEPS != 0 || !is_long(rnn)) return;
  const int first = step + STAGES, steps = clamp(rnn->pass.steps - first, 0, PREFETCHED_STEPS);
  prefetch_input(rnn, direction, first_row, member, first, steps);
  if (!TRAINING) prefetch_frames(history + first * STEP_FRAMES * FRAME_BYTES(HIDDEN), member, steps * STEP_FRAMES);
}

// The last work-items do this, since the first have units to finish.
INLINE void prefetch_history(const Rnn* rnn, int member, ConstBytes history, int step) {
  enum { lines = STEP_FRAMES * FRAME_BYTES(HIDDEN) / CACHE_LINE, own_lines = CEIL_DIV(lines, LAYER_MEMBERS) };
  UNROLL
  for (int first = 0; first < own_lines; first += COMPUTING_ITEMS) {
    const int own = first + COMPUTING_ITEMS - 1 - item_id(), line = member * own_lines + own;
    if (own >= own_lines || line >= lines || step + TRAINING_LEAD > rnn->pass.steps) continue;
    prefetch_line(history + (step + TRAINING_LEAD) * STEP_FRAMES * FRAME_BYTES(HIDDEN) + line * CACHE_LINE);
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
INLINE void prefetch_history(const Rnn* rnn, int member, ConstBytes history, int step) {}
INLINE void prefetch_next_layer(const Rnn* rnn) {}
INLINE void prefetch_steps(const Rnn* rnn, int direction, int first_row, int member, ConstBytes history, int step) {}
#endif
