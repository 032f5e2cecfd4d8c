// The tiles of a pass, and their order. Layers overlap as a wavefront: on a diagonal, each runs `lag` ticks behind the
// one below.

#define TILE_UNITS (TILE_N / GATES)

typedef struct {
  Moment at;
  int first_row, first_unit;
} CellTile;

INLINE int row_tiles(const Gru* gru) { return CEIL_DIV(gru->pass.batch, TILE_M); }
INLINE int unit_tiles(const Gru* gru) { return CEIL_DIV(gru->pass.packing.hidden, TILE_UNITS); }

INLINE int last_layer_on(const Gru* gru, int diagonal, int lag) { return min(diagonal / lag, gru->pass.layers - 1); }

INLINE int layers_on(const Gru* gru, int diagonal, int lag) {
  return last_layer_on(gru, diagonal, lag) + 1 - max(diagonal - gru->pass.steps * PHASES + lag, 0) / lag;
}

INLINE int diagonals(const Gru* gru, int lag) { return gru->pass.steps * PHASES + (gru->pass.layers - 1) * lag; }

// Tiles are numbered by layer from the top, direction, rows and units.
INLINE CellTile tile_on(const Gru* gru, int diagonal, int lag, int number) {
  const int band = number / unit_tiles(gru), cell = band / row_tiles(gru), directions = gru->pass.packing.directions;
  const int layer = last_layer_on(gru, diagonal, lag) - cell / directions;
  const CellTile tile = {{layer, cell % directions, gru->pass.first_step * PHASES + diagonal - layer * lag},
                         band % row_tiles(gru) * TILE_M,
                         number % unit_tiles(gru) * TILE_UNITS};
  return tile;
}
