// The resident strategy for wide batches: one launch in which work-groups draw the tiles of all steps and layers in
// dependency order. A tile waits only for tiles that were drawn before it, so those are already running.
//
// A tile whose wait runs out stores nothing, and its work-group draws no more. The last work-group to leave then runs
// the tiles that are missing by itself, with the same code and so to the same bits.
//
// Needs a back end with two roles whose loaders are one warp.

#include "gru/cell_tile.cl"

// Two steps behind, a layer finds its input ready and multiplies that while its own last step ends elsewhere.
#define LAG (2 * PHASES)

// Counters in scratch memory, zero at first. After these comes each tile position's count of finished ticks.
#define TICKETS 0
#define DEPARTURES 1
#define FIRST_PROGRESS 32
#define GAVE_UP 0x10000

struct Waiter {
  int patience;  // Polls that one wait may take.
  bool gave_up;
};

INLINE global int* control(const Gru* gru) { return (global int*)(gru->scratch + gru->pass.control_start); }

INLINE global int* progress_of(const Gru* gru, CellTile tile, int layer) {
  const int band = cell_index(gru, layer, tile.at.direction) * row_tiles(gru) + tile.first_row / TILE_M;
  return control(gru) + FIRST_PROGRESS + band * unit_tiles(gru);
}

INLINE global int* own_progress(const Gru* gru, CellTile tile) {
  return progress_of(gru, tile, tile.at.layer) + tile.first_unit / TILE_UNITS;
}

// Until all units of a layer have finished `ticks` for the tile's rows.
INLINE void await_layer(Waiter* waiter, const Gru* gru, CellTile tile, int layer, int ticks) {
  if (layer < 0 || layer >= gru->pass.layers || ticks <= gru->pass.first_step * PHASES) return;
  for (int polls = 0; !waiter->gave_up; ++polls) {
    bool behind = false;
    NO_UNROLL
    for (int i = warp_lane(); i < unit_tiles(gru); i += WARP) {
      behind |= load_acquire(progress_of(gru, tile, layer) + i) < ticks;
    }
    if (!any_in_warp(behind)) break;
    waiter->gave_up = polls >= waiter->patience;
  }
  warp_barrier();  // The lane that starts the copies sees what the others acquired.
  fence_async_global();
}

INLINE void await_source(Waiter* waiter, const Multiplier* multiplier, const Gru* gru, CellTile tile, bool recurrent) {
  if (multiplier->computes) return;
  const Moment at = tile.at;
  if (recurrent) {
    await_layer(waiter, gru, tile, at.layer, at.tick);
    // The layer above has read the copy of the state that this step overwrites.
    await_layer(waiter, gru, tile, at.layer + 1, (step_of(at) + 1 - GRU_STATE_RING) * PHASES);
  } else {
    await_layer(waiter, gru, tile, at.layer - 1, (step_of(at) + 1) * PHASES);
  }
}

// The leader's way through the tickets, which only grow.
typedef struct {
  int diagonal, first_ticket;
  int next_alone;  // Negative unless this work-group finishes alone.
} Queue;

#define NO_TILE ((CellTile){{-1, 0, 0}, 0, 0})

INLINE CellTile draw_tile(Queue* queue, const Gru* gru) {
  const int layer_tiles = gru->pass.packing.directions * row_tiles(gru) * unit_tiles(gru);
  const bool alone = queue->next_alone >= 0;
  while (true) {
    const int ticket = alone ? queue->next_alone++ : atomic_inc(control(gru) + TICKETS);
    for (;; ++queue->diagonal) {
      if (queue->diagonal == diagonals(gru, LAG)) return NO_TILE;
      const int tiles = layers_on(gru, queue->diagonal, LAG) * layer_tiles;
      if (ticket < queue->first_ticket + tiles) break;
      queue->first_ticket += tiles;
    }
    const CellTile tile = tile_on(gru, queue->diagonal, LAG, ticket - queue->first_ticket);
    if (!alone || load_acquire(own_progress(gru, tile)) <= tile.at.tick) return tile;
  }
}

INLINE bool broadcast_flag(Multiplier* multiplier, bool flag) { return broadcast(multiplier, (int8)(flag ? 1 : 0)).s0; }

// Returns whether a wait ran out.
INLINE bool run_drawn_tiles(Multiplier* multiplier, const Gru* gru, Bytes maps, bool alone) {
  Queue queue = {0, 0, alone ? 0 : -1};
  // Alone, the only tiles to wait for are this work-group's own.
  Waiter waiter = {alone ? INT_MAX : gru->pass.wait_limit, false};
  while (true) {
    CellTile tile = leads(multiplier) ? draw_tile(&queue, gru) : NO_TILE;
    const int8 message = broadcast(
        multiplier, (int8)(tile.at.layer, tile.at.direction, tile.at.tick, tile.first_row, tile.first_unit, 0, 0, 0));
    tile = (CellTile){{message.s0, message.s1, message.s2}, message.s3, message.s4};
    if (tile.at.layer < 0) return false;

    CellSums sums;
    multiply_cell(multiplier, &waiter, &sums, gru, maps, tile);
    if (broadcast_flag(multiplier, waiter.gave_up)) return true;
    if (!multiplier->computes) continue;
    finish_cell(&sums, 0, gru, tile);
    barrier_among(COMPUTING_ITEMS);  // The count below speaks for every work-item's stores.
    if (item_id() == 0) add_release(own_progress(gru, tile), 1);
  }
}

INLINE void run_wavefront(Multiplier* multiplier, const Gru* gru, Bytes maps) {
  describe_tensors(multiplier, gru, maps);
  NO_UNROLL
  for (bool alone = false;; alone = true) {
    const bool gave_up = run_drawn_tiles(multiplier, gru, maps, alone);
    if (alone) return;
    barrier_among(WORK_GROUP_SIZE);  // This work-group's last tile is stored before it is counted out.
    bool must_finish = false;
    if (leads(multiplier)) {
      const int own = gave_up ? GAVE_UP + 1 : 1, departures = add_ordered(control(gru) + DEPARTURES, own) + own;
      if (departures % GAVE_UP == get_num_groups(0)) {
        control(gru)[TICKETS] = control(gru)[DEPARTURES] = 0;
        must_finish = departures >= GAVE_UP;
      }
    }
    if (!broadcast_flag(multiplier, must_finish)) return;
  }
}

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void wavefront(GRU_PARAMETERS, Bytes maps) {
  KERNEL_PROLOGUE();
  local TileMemory memory;
  const Gru gru = GRU_FROM_PARAMETERS;
  IN_EACH_ROLE(&memory, run_wavefront(multiplier, &gru, maps));
}
