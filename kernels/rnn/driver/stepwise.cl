// The tiled driver in which no work-group waits for another. With the strategy `cell`, a launch runs the tiles of one
// diagonal, a work-group each. With `sequence`, a work-group owns one direction of some batch rows, and runs all their
// tiles one after another.
//
// Needs WHOLE_SEQUENCE: 1 for `sequence`.

#include "rnn/driver/tile.cl"

// The order of launches, or of one work-group's tiles, already puts every source first.
INLINE void await_source(Waiter* waiter, const Pipeline* pipeline, const Rnn* rnn, CellTile tile, bool recurrent) {}

INLINE void run_tile(Pipeline* pipeline, local Vector* partials, const Rnn* rnn, Bytes maps, CellTile tile) {
  CellSums sums;
  multiply_cell(pipeline, 0, &sums, rnn, maps, tile, false);
  if (pipeline->is_consumer) finish_cell(&sums, partials, rnn, tile);
}

INLINE void run_tiles(Pipeline* pipeline, local Vector* partials, const Rnn* rnn, Bytes maps, int diagonal) {
  if (!WHOLE_SEQUENCE) {
    const CellTile tile = tile_on(rnn, diagonal, PHASES, get_group_id(0));
    if (has_ended(rnn, tile)) return;
    make_tensor_maps(pipeline, rnn, maps);
    run_tile(pipeline, partials, rnn, maps, tile);
    // PoCL 3.1 takes the first work-item's branches for all others between a conditional barrier and the kernel's end.
    if (SKIPS_ENDED && WORK_GROUP_SIZE > 1 && !PERSISTENT_TILES) barrier(CLK_LOCAL_MEM_FENCE);
    return;
  }
  make_tensor_maps(pipeline, rnn, maps);
  const int direction = get_group_id(0) / row_tiles(rnn), first_row = get_group_id(0) % row_tiles(rnn) * TILE_M;
  const int phase_tiles = unit_tiles(rnn), layer_tiles = PHASES * phase_tiles,
            step_tiles = rnn->pass.layers * layer_tiles;
  const Steps steps = band_steps(rnn, direction, first_row);
  for (int number = 0; number < (steps.end - steps.first) * step_tiles; ++number) {
    const int phase_index = (steps.first + number / step_tiles) * PHASES + number % layer_tiles / phase_tiles;
    // A low tile waits for its weights. Every other step starts with those that the cache still has.
    const bool mirrored = TILE_M <= 8 && number / step_tiles % 2 != 0;
    const int unit_tile = mirrored ? phase_tiles - 1 - number % phase_tiles : number % phase_tiles;
    const CellTile tile = {
        {number % step_tiles / layer_tiles, direction, phase_index}, first_row, unit_tile * TILE_UNITS};
    run_tile(pipeline, partials, rnn, maps, tile);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The new state is visible, and the partial sums are free.
  }
}

TILE_KERNEL void stepwise(RNN_PARAMETERS, Bytes maps, int diagonal) {
  KERNEL_PROLOGUE();
  local CellMemory memory;
  const Rnn rnn = RNN_FROM_PARAMETERS;
  IN_EACH_ROLE(&memory.blocks, run_tiles(pipeline, memory.partials, &rnn, maps, diagonal));
}
