// The strategies in which no work-group waits for another. With `cell`, a launch runs the tiles of one diagonal, a
// work-group each. With `sequence`, a work-group owns one direction of some batch rows, and runs all their tiles in
// turn.
//
// Needs WHOLE_SEQUENCE: 1 for `sequence`.

#include "rnn/cell_tile.cl"

// The order of launches, or of one work-group's tiles, already puts every source first.
INLINE void await_source(Waiter* waiter, const Pipeline* pipeline, const Gru* gru, CellTile tile, bool recurrent) {}

INLINE void run_tile(Pipeline* pipeline, local Vector* partials, const Gru* gru, Bytes maps, CellTile tile) {
  CellSums sums;
  multiply_cell(pipeline, 0, &sums, gru, maps, tile, false);
  if (pipeline->is_consumer) finish_cell(&sums, partials, gru, tile);
}

INLINE void run_tiles(Pipeline* pipeline, local Vector* partials, const Gru* gru, Bytes maps, int diagonal) {
  describe_tensors(pipeline, gru, maps);
  if (!WHOLE_SEQUENCE) {
    run_tile(pipeline, partials, gru, maps, tile_on(gru, diagonal, PHASES, WORK_GROUP_NUMBER));
    return;
  }
  const int direction = WORK_GROUP_NUMBER / row_tiles(gru), first_row = WORK_GROUP_NUMBER % row_tiles(gru) * TILE_M;
  const int tick_tiles = unit_tiles(gru), layer_tiles = PHASES * tick_tiles,
            step_tiles = gru->pass.layers * layer_tiles;
  for (int number = 0; number < gru->pass.steps * step_tiles; ++number) {
    const int tick = (gru->pass.first_step + number / step_tiles) * PHASES + number % layer_tiles / tick_tiles;
    const CellTile tile = {
        {number % step_tiles / layer_tiles, direction, tick}, first_row, number % tick_tiles * TILE_UNITS};
    run_tile(pipeline, partials, gru, maps, tile);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The new state is visible, and the partial sums are free.
  }
}

TILE_KERNEL void cell(GRU_PARAMETERS, Bytes maps, int diagonal) {
  KERNEL_PROLOGUE();
  local CellMemory memory;
  const Gru gru = GRU_FROM_PARAMETERS;
  IN_EACH_ROLE(&memory.blocks, run_tiles(pipeline, memory.partials, &gru, maps, diagonal));
}
