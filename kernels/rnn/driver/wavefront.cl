// The tiled driver for wide batches: one launch in which work-groups draw the tiles of all steps and layers in
// dependency order. A tile waits only for tiles that were drawn before it, so those are already running.
//
// A tile whose wait runs out stores nothing, and its work-group draws no more. The last work-group to leave then runs
// the tiles that are missing by itself, with the same code and so to the same bits.
//
// Needs a warp-specialised main loop. Its last producer warp reports finished tiles: a report takes a microsecond, for
// which no other warp should stand still.

#include "rnn/driver/tile.cl"
#include "rnn/driver/wavefront_start.cl"

// Two steps behind, a layer finds its input ready and multiplies that while its own last step ends elsewhere. A short
// sequence is over too soon to gain by that.
INLINE bool is_short(const Rnn* rnn) { return rnn->pass.total_steps <= rnn->pass.layers; }
INLINE int lag(const Rnn* rnn) { return is_short(rnn) ? PHASES : 2 * PHASES; }

// Counters, zero between launches. After these comes each tile position's count of the phases it finished in this
// launch.
#define TICKETS 0
#define DEPARTURES 1
#define CLAIMED_SHARES 32
#define STARTED_SHARES 64
#define FIRST_PROGRESS RNN_WAVEFRONT_COUNTERS

struct Waiter {
  global int* counters;
  int spin_limit;  // Polls that one wait may take.
  bool gave_up;
};

INLINE int layer_tiles(const Rnn* rnn) { return rnn->pass.packing.directions * row_tiles(rnn) * unit_tiles(rnn); }
INLINE bool moves_states(const Rnn* rnn) { return !rnn->pass.h0_is_operand && !is_measured(rnn); }

INLINE global int* progress_of(const Waiter* waiter, const Rnn* rnn, CellTile tile, int layer) {
  const int band = tile.at.direction * row_tiles(rnn) + tile.first_row / TILE_M;
  return waiter->counters + FIRST_PROGRESS + layer * layer_tiles(rnn) + band * unit_tiles(rnn);
}

INLINE global int* own_progress(const Waiter* waiter, const Rnn* rnn, CellTile tile) {
  return progress_of(waiter, rnn, tile, tile.at.layer) + tile.first_unit / TILE_UNITS;
}

// Until each of some counters has reached a value.
INLINE void await_counters(Waiter* waiter, global const int* counters, int count, int value) {
  if (value <= 0) return;
  for (int polls = 0; !waiter->gave_up; ++polls) {
    bool behind = false;
    NO_UNROLL
    for (int i = warp_lane(); i < count; i += WARP) behind |= load_acquire(counters + i) < value;
    if (!any_in_warp(behind)) break;
    waiter->gave_up = polls >= waiter->spin_limit;
  }
  warp_barrier();  // The lane that starts the copies sees what the others acquired.
  fence_async_global();
}

// Until all units of a layer have finished so many `phases` for the tile's rows.
INLINE void await_layer(Waiter* waiter, const Rnn* rnn, CellTile tile, int layer, int phases) {
  if (layer < 0 || layer >= rnn->pass.layers) return;
  await_counters(waiter, progress_of(waiter, rnn, tile, layer), unit_tiles(rnn), phases - phases_before(rnn, tile));
}

INLINE void await_source(Waiter* waiter, const Pipeline* pipeline, const Rnn* rnn, CellTile tile, bool recurrent) {
  if (!in_leading_warp(pipeline)) return;
  const Moment at = tile.at;
  if (!recurrent) {
    await_layer(waiter, rnn, tile, at.layer - 1, (step_of(at) + 1) * PHASES);
  } else if (at.phase_index == 0) {
    await_counters(waiter, waiter->counters + STARTED_SHARES, 1, moves_states(rnn) ? get_num_groups(0) : 0);
  } else {
    await_layer(waiter, rnn, tile, at.layer, at.phase_index);
    // The layer above has read the copy of the state that this step overwrites.
    await_layer(waiter, rnn, tile, at.layer + 1, (step_of(at) + 1 - RNN_STATE_RING) * PHASES);
  }
}

// The leader's way through the tickets, which only grow.
typedef struct {
  int diagonals, diagonal, first_ticket;
  int next_alone;  // Negative unless this work-group finishes alone.
} Queue;

// The layer of a tile past the last.
#define NO_MORE -1

INLINE CellTile draw_tile(Queue* queue, const Waiter* waiter, const Rnn* rnn) {
  const bool alone = queue->next_alone >= 0;
  while (true) {
    const int ticket = alone ? queue->next_alone++ : atomic_inc(waiter->counters + TICKETS);
    for (;; ++queue->diagonal) {
      if (queue->diagonal == queue->diagonals) return (CellTile){{NO_MORE, 0, 0}, 0, 0};
      const int tiles = layers_on(rnn, queue->diagonal, lag(rnn)) * layer_tiles(rnn);
      if (ticket < queue->first_ticket + tiles) break;
      queue->first_ticket += tiles;
    }
    const CellTile tile = tile_on(rnn, queue->diagonal, lag(rnn), ticket - queue->first_ticket);
    if (has_ended(rnn, tile)) continue;
    if (!alone || load_acquire(own_progress(waiter, rnn, tile)) <= tile.at.phase_index - phases_before(rnn, tile))
      return tile;
  }
}

INLINE int broadcast_value(Pipeline* pipeline, int value) {
  return broadcast(pipeline, (int8)value, leads(pipeline)).s0;
}

// Counts once the computing warps are done, and so speaks for all their stores.
INLINE void report(Pipeline* pipeline, global int* counter) {
  if (!pipeline->is_consumer && !in_last_warp(pipeline)) return;
  meet_after_tile(pipeline);
  if (!pipeline->is_consumer && warp_lane() == 0) add_release(counter, 1);
}

// Returns whether a wait ran out.
INLINE bool run_drawn_tiles(Pipeline* pipeline, const Rnn* rnn, Bytes maps, global int* counters, bool alone) {
  Queue queue = {diagonals(rnn, lag(rnn)), 0, 0, alone ? 0 : -1};
  // Alone, the only tiles to wait for are this work-group's own.
  Waiter waiter = {counters, alone ? INT_MAX : rnn->pass.spin_limit, false};
  while (true) {
    CellTile tile = {{0, 0, 0}, 0, 0};
    if (leads(pipeline)) tile = draw_tile(&queue, &waiter, rnn);
    const int8 message = broadcast(
        pipeline,
        (int8)(tile.at.layer, tile.at.direction, tile.at.phase_index, tile.first_row, tile.first_unit, 0, 0, 0),
        leads(pipeline));
    tile = (CellTile){{message.s0, message.s1, message.s2}, message.s3, message.s4};
    if (tile.at.layer == NO_MORE) return false;

    // Whichever source is likely to be there first goes first.
    const bool recurrent_first = tile.at.layer > 0 && (tile.at.phase_index == 0 || is_short(rnn));
    CellSums sums;
    multiply_cell(pipeline, &waiter, &sums, rnn, maps, tile, recurrent_first);
    if (broadcast_value(pipeline, waiter.gave_up)) return true;
    if (pipeline->is_consumer) finish_cell(&sums, 0, rnn, tile);
    report(pipeline, own_progress(&waiter, rnn, tile));
  }
}

INLINE void run_wavefront(Pipeline* pipeline, const Rnn* rnn, Bytes maps, global int* counters, local int* shares) {
  make_tensor_maps(pipeline, rnn, maps);
  if (rnn->pass.first_step == 0 && moves_states(rnn) && (pipeline->is_consumer || in_last_warp(pipeline))) {
    start_states(pipeline, rnn, shares, counters + CLAIMED_SHARES, counters + STARTED_SHARES);
  }
  NO_UNROLL
  for (bool alone = false;; alone = true) {
    const int own = run_drawn_tiles(pipeline, rnn, maps, counters, alone) ? GAVE_UP + 1 : 1;
    barrier_among(WORK_GROUP_SIZE);  // This work-group's last tile is reported.
    if (alone) break;
    const int departures =
        broadcast_value(pipeline, leads(pipeline) ? add_ordered(counters + DEPARTURES, own) + own : 0);
    if (departures % GAVE_UP != get_num_groups(0)) return;
    if (departures < GAVE_UP) break;
  }
  for (int i = item_id(); i < FIRST_PROGRESS + rnn->pass.layers * layer_tiles(rnn); i += WORK_GROUP_SIZE)
    counters[i] = 0;
}

TILE_KERNEL void wavefront(RNN_PARAMETERS, Bytes maps, global int* counters) {
  KERNEL_PROLOGUE();
  local TileMemory memory;
  local int shares[2];
  const Rnn rnn = RNN_FROM_PARAMETERS;
  IN_EACH_ROLE(&memory, run_wavefront(pipeline, &rnn, maps, counters, shares));
}
