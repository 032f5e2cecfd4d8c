// Keeps the steps of a long sequence as short as those of a brief one. Once in ASKED_STEPS, the members of a team bring
// that many steps of x and of the history to the cache.

#define ASKED_STEPS 32
#define LAYER_MEMBERS CEIL_DIV(HIDDEN, TILE_UNITS)

// The cache has two halves, and a line comes only as far as that of the unit which asks. So several members do.
#define ASKING_MEMBERS SMALLER(4, LAYER_MEMBERS)

// A shorter x is likely to be in the cache, where whatever made it left it.
INLINE bool is_long(const Gru* gru) {
  return (long)gru->pass.total_steps * gru->pass.batch * INPUT * OPERAND_SIZE > 4 << 20;
}

INLINE void ask_for_input(const Gru* gru, int direction, int first_row, uint member, int first_step, int steps) {
  enum { row_lines = CEIL_DIV(LARGER(INPUT, 1) * OPERAND_SIZE, CACHE_LINE) };
  NO_UNROLL
  for (uint turn = member;; turn += LAYER_MEMBERS) {
    const uint line = turn / ASKING_MEMBERS * COMPUTING_ITEMS + item_id();
    if (line >= steps * TILE_M * row_lines) return;
    const int time = time_of(gru, direction, gru->pass.first_step + first_step + line / row_lines / TILE_M);
    const int row = first_row + line / row_lines % TILE_M, byte = line % row_lines * CACHE_LINE;
    if (row >= gru->pass.batch || byte >= gru->pass.input * OPERAND_SIZE) continue;
    prefetch_line(gru->x + index_in(gru->pass.x, x_matrix(gru, direction, time), row) * OPERAND_SIZE + byte);
  }
}

INLINE void ask_for_frames(ConstBytes first, int member, int frames) {
  NO_UNROLL
  for (int line = member * COMPUTING_ITEMS + item_id(); line < frames * (FRAME_BYTES(HIDDEN) / CACHE_LINE);
       line += LAYER_MEMBERS * COMPUTING_ITEMS) {
    prefetch_line(first + line * CACHE_LINE);
  }
}
