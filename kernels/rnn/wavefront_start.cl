// Moves h0 into scratch memory at the start of a wavefront, which saves a launch. There is a share for each work-group,
// but whichever are running take them all, so that nobody waits for one that has not begun.

// A warp takes two rows at a time, and a work-item this many runs of each.
#define STARTED_RUNS 4

typedef struct {
  int cell, row, unit;
  bool exists;
} StatePlace;

INLINE StatePlace state_place(const Gru* gru, uint2 cells, uint2 rows, int first_unit, int run) {
  const int cell = run % 2 ? cells.y : cells.x, unit = first_unit + run / 2 * WARP * VECTOR_SIZE;
  const StatePlace place = {gru->pass.first_cell + cell, run % 2 ? rows.y : rows.x, unit,
                            unit < gru->pass.packing.hidden && cell < gru->pass.layers * gru->pass.packing.directions};
  return place;
}

INLINE void start_share(const Gru* gru, int share) {
  const uint batch = gru->pass.batch, lines = gru->pass.layers * gru->pass.packing.directions * batch;
  const uint spacing = get_num_groups(0) * (COMPUTING_ITEMS / WARP);
  for (uint line = share + item_id() / WARP * get_num_groups(0); line < lines; line += 2 * spacing) {
    const uint2 both = (uint2)(line, line + spacing), cells = both / batch, rows = both - cells * batch;
    for (int first = warp_lane() * VECTOR_SIZE; first < gru->pass.packing.hidden;
         first += STARTED_RUNS * WARP * VECTOR_SIZE) {
      // All loads go out before a store, which the compiler may not move them past.
      Vector states[2 * STARTED_RUNS];
      UNROLL
      for (int run = 0; run < 2 * STARTED_RUNS; ++run) {
        const StatePlace at = state_place(gru, cells, rows, first, run);
        if (at.exists) states[run] = load_h0(gru, at.cell, at.row, at.unit);
      }
      UNROLL
      for (int run = 0; run < 2 * STARTED_RUNS; ++run) {
        const StatePlace at = state_place(gru, cells, rows, first, run);
        if (!at.exists) continue;
        store_operand(gru, at.cell, 0, at.row, at.unit, states[run]);
        if (!SMALL_TILE) store_scratch(gru, gru->pass.state_start, F32, 0, at.cell, at.row, at.unit, states[run]);
      }
    }
  }
}

// The computing warps and the reporting warp call this. That one claims the next share while the others work on the
// last.
INLINE void start_states(const Pipeline* pipeline, const Gru* gru, local int* shares, global int* claimed,
                         global int* finished) {
  const bool reports = !pipeline->is_consumer && warp_lane() == 0;
  for (int turn = 0;; ++turn) {
    if (reports) shares[turn % 2] = atomic_inc(claimed);
    barrier_among(COMPUTING_ITEMS + WARP);  // The next share is named, and the last is stored.
    if (reports && turn > 0) add_release(finished, 1);
    const int share = shares[turn % 2];
    if (share >= get_num_groups(0)) return;
    if (pipeline->is_consumer) start_share(gru, share);
  }
}
