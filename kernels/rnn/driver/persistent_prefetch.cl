// Keeps the steps of a long sequence as short as those of a brief one. Once in PREFETCHED_STEPS, the members of a team
// bring that many steps of x and of the history to the cache.

#include "rnn/driver/persistent_cell.cl"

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

INLINE void prefetch_steps(const Rnn* rnn, int direction, int first_row, int member, ConstBytes history, int step) {
  if (step % PREFETCHED_STEPS != 0 || !is_long(rnn)) return;
  const int first = step + STAGES, steps = clamp(rnn->pass.steps - first, 0, PREFETCHED_STEPS);
  prefetch_input(rnn, direction, first_row, member, first, steps);
  prefetch_frames(history + first * STEP_FRAMES * FRAME_BYTES(HIDDEN), member, steps * STEP_FRAMES);
}

#else
INLINE void prefetch_steps(const Rnn* rnn, int direction, int first_row, int member, ConstBytes history, int step) {}
#endif
