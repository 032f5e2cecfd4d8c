// Moves h0 into scratch memory at the start of a wavefront, which saves a launch. There is a share for each work-group,
// but whichever are running take them all, so that nobody waits for one that has not begun.

INLINE void start_share(const Gru* gru, int share) {
  const uint row_runs = CEIL_DIV(gru->pass.packing.hidden, RUN), batch = gru->pass.batch;
  const uint rows = gru->pass.layers * gru->pass.packing.directions * batch,
             share_rows = CEIL_DIV(rows, (uint)get_num_groups(0));
  const uint first_row = min(share * share_rows, rows), runs = min(share_rows, rows - first_row) * row_runs;
  // Several loads go out before the first store, which the compiler may not move them past.
  enum { batched = 5 };
  for (uint first = item_id(); first < runs; first += batched * COMPUTING_ITEMS) {
    Run states[batched];
    UNROLL
    for (int i = 0; i < 2 * batched; ++i) {
      const uint run = first + i % batched * COMPUTING_ITEMS, line = first_row + run / row_runs;
      const int cell = gru->pass.first_cell + line / batch, row = line % batch, unit = run % row_runs * RUN;
      if (run >= runs) continue;
      if (i < batched) {
        states[i] = load_h0(gru, cell, row, unit);
      } else {
        store_state(gru, cell, 0, row, unit, states[i - batched]);
      }
    }
  }
}

// All warps but the leader's call this. The reporting warp claims the next share while the others work on the last.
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
