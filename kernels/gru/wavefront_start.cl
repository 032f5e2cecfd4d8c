// Moves h0 into scratch memory at the start of a wavefront, which saves a launch. There is a share for each work-group,
// but whichever are running take them all, so that nobody waits for one that has not begun.

INLINE void start_share(const Gru* gru, int share) {
  const uint batch = gru->pass.batch, lines = gru->pass.layers * gru->pass.packing.directions * batch;
  // A warp takes two rows at a time. All their loads go out before a store, which the compiler may not move them past.
  enum { warps = COMPUTING_ITEMS / WARP, row_runs = 4 };
  const uint spacing = get_num_groups(0) * warps;
  for (uint line = share + item_id() / WARP * get_num_groups(0); line < lines; line += 2 * spacing) {
    const uint2 both = (uint2)(line, line + spacing), cells = both / batch, rows = both - cells * batch;
    for (int first = warp_lane() * RUN; first < gru->pass.packing.hidden; first += row_runs * WARP * RUN) {
      Run states[2 * row_runs];
      UNROLL
      for (int i = 0; i < 4 * row_runs; ++i) {
        const int run = i % (2 * row_runs), unit = first + run / 2 * WARP * RUN;
        const int cell = gru->pass.first_cell + (run % 2 ? cells.y : cells.x), row = run % 2 ? rows.y : rows.x;
        if (unit >= gru->pass.packing.hidden || (run % 2 && both.y >= lines)) continue;
        if (i == run) {
          states[run] = load_h0(gru, cell, row, unit);
        } else {
          store_operand(gru, cell, 0, row, unit, states[run]);
          if (!SMALL_TILE) store_scratch(gru, gru->pass.state_start, F32, 0, cell, row, unit, states[run]);
        }
      }
    }
  }
}

// The computing warps and the reporting warp call this. That one claims the next share while the others work on the
// last.
INLINE void start_states(const Multiplier* multiplier, const Gru* gru, local int* shares, global int* claimed,
                         global int* finished) {
  const bool reports = !multiplier->computes && warp_lane() == 0;
  for (int turn = 0;; ++turn) {
    if (reports) shares[turn % 2] = atomic_inc(claimed);
    barrier_among(COMPUTING_ITEMS + WARP);  // The next share is named, and the last is stored.
    if (reports && turn > 0) add_release(finished, 1);
    const int share = shares[turn % 2];
    if (share >= get_num_groups(0)) return;
    if (multiplier->computes) start_share(gru, share);
  }
}
