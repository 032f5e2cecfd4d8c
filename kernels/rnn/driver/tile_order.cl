// The tiles of a pass, and their order. Layers overlap as a wavefront: on a diagonal, each runs `lag` phases behind the
// one below. A band, which is a direction of one tile's rows, starts at its first live step.

#include "rnn/driver/scratch_state.cl"

#define TILE_UNITS (TILE_N / GATES)

typedef struct {
  Moment at;
  int first_row, first_unit;
} CellTile;

INLINE int row_tiles(const Rnn* rnn) { return CEIL_DIV(rnn->pass.batch, TILE_M); }
INLINE int unit_tiles(const Rnn* rnn) { return CEIL_DIV(units_of(rnn), TILE_UNITS); }

INLINE int last_layer_on(const Rnn* rnn, int diagonal, int lag) { return min(diagonal / lag, rnn->pass.layers - 1); }

INLINE int layers_on(const Rnn* rnn, int diagonal, int lag) {
  return last_layer_on(rnn, diagonal, lag) + 1 - max(diagonal - rnn->pass.steps * PHASES + lag, 0) / lag;
}

// Counted from the start of the sequence.
INLINE Steps band_steps(const Rnn* rnn, int direction, int first_row) {
  const Steps live = is_measured(rnn) ? steps_within(rnn, direction, longest_rows(rnn)[first_row / TILE_M])
                                      : (Steps){0, rnn->pass.steps};
  return (Steps){rnn->pass.first_step + live.first, rnn->pass.first_step + live.end};
}

INLINE int phases_before(const Rnn* rnn, CellTile tile) {
  return band_steps(rnn, tile.at.direction, tile.first_row).first * PHASES;
}

INLINE bool has_ended(const Rnn* rnn, CellTile tile) {
  return SKIPS_ENDED && step_of(tile.at) >= band_steps(rnn, tile.at.direction, tile.first_row).end;
}

// Those that have a live tile.
INLINE int diagonals(const Rnn* rnn, int lag) {
  int steps = is_measured(rnn) ? 0 : rnn->pass.steps;
  for (int band = 0; is_measured(rnn) && band < rnn->pass.packing.directions * row_tiles(rnn); ++band) {
    const Steps live = band_steps(rnn, band >= row_tiles(rnn), band % row_tiles(rnn) * TILE_M);
    steps = max(steps, live.end - live.first);
  }
  return steps * PHASES + (rnn->pass.layers - 1) * lag;
}

// Tiles are numbered by layer from the top, direction, rows and units.
INLINE CellTile tile_on(const Rnn* rnn, int diagonal, int lag, int number) {
  const int band = number / unit_tiles(rnn), cell = band / row_tiles(rnn), directions = rnn->pass.packing.directions;
  const int layer = last_layer_on(rnn, diagonal, lag) - cell / directions;
  CellTile tile = {{layer, cell % directions}, band % row_tiles(rnn) * TILE_M, number % unit_tiles(rnn) * TILE_UNITS};
  tile.at.phase_index = phases_before(rnn, tile) + diagonal - layer * lag;
  return tile;
}
