// Moves the initial states into scratch memory at the start of a wavefront, which saves a launch. There is a share for
// each work-group, but whichever are running take them all, so that nobody waits for one that has not begun. Where
// tiles are measured, `begin` has done it.

#include MAINLOOP

#include "rnn/driver/scratch_state.cl"

// A warp takes two rows at a time, and a work-item this many vectors of each.
#define STARTED_VECTORS (4 / STATES)

typedef struct {
  int cell, row, unit;
  bool exists;
} StatePlace;

INLINE StatePlace state_place(const Rnn* rnn, uint2 cells, uint2 rows, int first_unit, int which) {
  const int cell = which % 2 ? cells.y : cells.x, unit = first_unit + which / 2 * WARP * VECTOR_SIZE;
  const StatePlace place = {rnn->pass.first_cell + cell, which % 2 ? rows.y : rows.x, unit,
                            unit < units_of(rnn) && cell < rnn->pass.layers * rnn->pass.packing.directions};
  return place;
}

INLINE void start_share(const Rnn* rnn, int share) {
  const uint batch = rnn->pass.batch, lines = rnn->pass.layers * rnn->pass.packing.directions * batch;
  const uint spacing = get_num_groups(0) * (COMPUTING_ITEMS / WARP);
  for (uint line = share + item_id() / WARP * get_num_groups(0); line < lines; line += 2 * spacing) {
    const uint2 both = (uint2)(line, line + spacing), cells = both / batch, rows = both - cells * batch;
    for (int first = warp_lane() * VECTOR_SIZE; first < units_of(rnn); first += STARTED_VECTORS * WARP * VECTOR_SIZE) {
      // All loads go out before a store, which the compiler may not move them past.
      Values states[2 * STARTED_VECTORS];
      UNROLL
      for (int which = 0; which < 2 * STARTED_VECTORS; ++which) {
        const StatePlace at = state_place(rnn, cells, rows, first, which);
        if (at.exists) states[which] = initial_values(rnn, at.cell, 0, at.row, at.unit);
      }
      UNROLL
      for (int which = 0; which < 2 * STARTED_VECTORS; ++which) {
        const StatePlace at = state_place(rnn, cells, rows, first, which);
        if (!at.exists) continue;
        store_operand(rnn, copy_before(0), at.cell, at.row, at.unit, starting_operand(rnn, states[which]));
        if (!SMALL_TILE) store_values(rnn, STATES, at.cell, at.row, at.unit, states[which]);
      }
    }
  }
}

// The computing warps and the reporting warp call this. That one claims the next share while the others work on the
// last.
INLINE void start_states(const Pipeline* pipeline, const Rnn* rnn, local int* shares, global int* claimed,
                         global int* finished) {
  const bool reports = !pipeline->is_consumer && warp_lane() == 0;
  for (int iteration = 0;; ++iteration) {
    if (reports) shares[iteration % 2] = atomic_inc(claimed);
    barrier_among(COMPUTING_ITEMS + WARP);  // The next share is named, and the last is stored.
    if (reports && iteration > 0) add_release(finished, 1);
    const int share = shares[iteration % 2];
    if (share >= get_num_groups(0)) return;
    if (pipeline->is_consumer) start_share(rnn, share);
  }
}
