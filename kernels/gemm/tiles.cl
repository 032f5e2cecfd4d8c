// The groups of a launch, and how each is cut into tiles.
//
// Needs LISTED, RAGGED_ROWS and RAGGED_DEPTH, with none of which there is one group; and K_SPLIT: 1 if several
// work-groups share a tile's depth.

#include MAINLOOP
#include "gemm/arguments.h"

#define HAS_OFFSETS (RAGGED_ROWS || RAGGED_DEPTH)

// Columns of D in a tile.
#define TILE_COLUMNS (B_PAIRED ? TILE_N / 2 : TILE_N)

// Tiles in a band of at most this many rows are numbered column by column, so that those in flight share both operands.
#define BAND_ROWS 2304

typedef struct {
  GemmLaunch launch;
  global const GemmGroup* listed;
  global const int* offsets;
} Groups;

// A group, or some of its columns.
typedef struct {
  int group;  // One past the last for the rows that follow all ragged groups.
  int first_row, end_row;
  int first_column, column_tiles, tile_columns;
  int first_k, depth;  // With RAGGED_DEPTH.
} Region;

typedef struct {
  int group;
  int first_row, end_row;
  int first_column;
  int has_all_rows;    // Of its group, so that no other tile reads its part of B.
  int first_k, depth;  // See `with_depth`.
} Tile;

INLINE bool is_tail(GemmLaunch launch, Tile tile) { return RAGGED_ROWS && tile.group == launch.groups; }
INLINE bool is_empty(Tile tile) { return tile.first_row >= tile.end_row; }

// The tail counts if it is to be zeroed.
INLINE int group_count(const Groups* groups) {
  return groups->launch.groups + (RAGGED_ROWS && groups->launch.zero_tail);
}

// A group's first row, or its first k with RAGGED_DEPTH.
INLINE int ragged_start(const Groups* groups, int group) {
  const int size = RAGGED_DEPTH ? groups->launch.ragged.k : groups->launch.ragged.m;
  // Without offsets, the groups share the depth evenly, in whole blocks.
  if (RAGGED_DEPTH && !groups->offsets)
    return min((long)group * ROUND_UP(CEIL_DIV((uint)size, groups->launch.groups), 64), (long)size);
  const bool stored = HAS_OFFSETS && group > 0 && group <= groups->launch.groups;
  const int start = stored ? groups->offsets[groups->launch.offsets_offset + group - 1] : group == 0 ? 0 : size;
  return clamp(start, 0, size);
}

// Finding a tile in a queue takes as long as a product some hundreds deep. So where there are many, shallow tiles are
// numbered in runs of neighbours, which count as one wide tile until they are announced. They have one ticket, and so
// could not tell their shares of a split depth apart.
INLINE int run_columns(const Groups* groups, int depth) {
  const bool has_runs = RAGGED_DEPTH && PERSISTENT_TILES && !K_SPLIT && groups->launch.tiles >= 32 * get_num_groups(0);
  return TILE_COLUMNS * (!has_runs || depth > 512 ? 1 : depth > 128 ? 2 : 4);
}

INLINE Region region_of(const Groups* groups, int group) {
  const uint columns = LISTED ? groups->listed[group].n : groups->launch.ragged.n;
  const int start = LISTED ? 0 : ragged_start(groups, group);
  const int end = LISTED ? groups->listed[group].m : ragged_start(groups, group + 1);
  const int depth = max(end - start, 0), width = run_columns(groups, depth), column_tiles = CEIL_DIV(columns, width);
  if (RAGGED_DEPTH) return (Region){group, 0, groups->launch.ragged.m, 0, column_tiles, width, start, depth};
  return (Region){group, start, end, 0, column_tiles, width};
}

INLINE GemmGroup group_of(const Groups* groups, int group) {
  GemmGroup found = LISTED ? groups->listed[group] : groups->launch.ragged;
  if (RAGGED_DEPTH) {
    found.c.offset += group * found.c.matrix_stride;
    found.d.offset += group * found.d.matrix_stride;
  }
  return found;
}

INLINE uint splits_of(const Groups* groups) { return K_SPLIT ? groups->launch.k_splits : 1; }

// Gives a tile one work-group's share of its group's depth. The rows past the last group are a product of nothing.
INLINE Tile with_depth(const Groups* groups, Tile tile, int split) {
  const int depth = RAGGED_DEPTH ? tile.depth : is_tail(groups->launch, tile) ? 0 : group_of(groups, tile.group).k;
  const int share = K_SPLIT ? ROUND_UP(CEIL_DIV((uint)depth, splits_of(groups)), TILE_K) : depth;
  tile.first_k = (RAGGED_DEPTH ? tile.first_k : 0) + min(split * share, depth);
  tile.depth = clamp(depth - split * share, 0, share);
  return tile;
}

INLINE uint rows_of(Region region) { return max(region.end_row - region.first_row, 0); }
INLINE uint tiles_of(Region region) { return CEIL_DIV(rows_of(region), TILE_M) * region.column_tiles; }

#ifdef HAS_WARPS
// Each lane's tiles have the numbers up to its `end`. Counts the lanes that end before a tile, and moves `before` past
// them.
INLINE int pass_lanes(uint end, uint number, uint* before) {
  const int passed = count_in_warp(end <= number);
  if (passed > 0) *before = from_lane(end, passed - 1);
  return passed;
}
#endif

// The region's rows are shared evenly, in whole `grain`s, among tiles at most `height` high. Empty past the last tile.
INLINE Tile tile_in(Region region, uint number, uint height, uint grain) {
  const uint row_tiles = CEIL_DIV(rows_of(region), height), column_tiles = region.column_tiles;
  Tile tile = {region.group, 0, 0, 0, row_tiles == 1, region.first_k, region.depth};
  if (number >= row_tiles * column_tiles) return tile;
  uint band_start = 0, band_tiles = row_tiles;
  if (rows_of(region) > LARGER(BAND_ROWS, height)) {
    band_tiles = CEIL_DIV(row_tiles, CEIL_DIV(row_tiles, LARGER(BAND_ROWS / height, 1)));
    band_start = number / column_tiles / band_tiles * band_tiles;
    band_tiles = min(band_tiles, row_tiles - band_start);
  }
  const uint in_band = number - band_start * column_tiles, row_tile = band_start + in_band % band_tiles;
  const uint grains = CEIL_DIV(rows_of(region), grain);
  const uint least = grain == height ? 1 : grains / row_tiles, taller = grains - least * row_tiles;
  tile.first_row = region.first_row + (row_tile * least + min(row_tile, taller)) * grain;
  tile.end_row = tile.first_row + min((least + (row_tile < taller)) * grain, (uint)(region.end_row - tile.first_row));
  tile.first_column = region.first_column + in_band / band_tiles * region.tile_columns;
  return tile;
}
