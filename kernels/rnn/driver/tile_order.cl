// The tiles of a pass, and their order. Layers overlap as a wavefront: on a diagonal, each runs `lag` phases behind the
// one below.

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

INLINE int diagonals(const Rnn* rnn, int lag) { return rnn->pass.steps * PHASES + (rnn->pass.layers - 1) * lag; }

// Tiles are numbered by layer from the top, direction, rows and units.
INLINE CellTile tile_on(const Rnn* rnn, int diagonal, int lag, int number) {
  const int band = number / unit_tiles(rnn), cell = band / row_tiles(rnn), directions = rnn->pass.packing.directions;
  const int layer = last_layer_on(rnn, diagonal, lag) - cell / directions;
  const CellTile tile = {{layer, cell % directions, rnn->pass.first_step * PHASES + diagonal - layer * lag},
                         band % row_tiles(rnn) * TILE_M,
                         number % unit_tiles(rnn) * TILE_UNITS};
  return tile;
}
