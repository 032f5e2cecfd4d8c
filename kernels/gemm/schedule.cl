// From a tile's number to its group, rows and columns.
//
// Needs LISTED and HAS_OFFSETS. With neither there is one group.

// Tiles in a band of this many rows are numbered column by column, so that those in flight share both operands.
#define BAND_TILES LARGER(2048 / TILE_M, 1)

// Columns of D in a tile.
#define TILE_COLUMNS (B_PAIRED ? TILE_N / 2 : TILE_N)

typedef struct {
  int group;  // One past the last for the rows that follow all ragged groups.
  int first_row, end_row;
  int first_column;
} Tile;

INLINE bool is_tail(GemmLaunch launch, Tile tile) { return HAS_OFFSETS && tile.group == launch.groups; }
INLINE bool is_empty(Tile tile) { return tile.first_row >= tile.end_row; }

INLINE Tile tile_in_group(int group, int first_row, int end_row, int columns, int number) {
  const uint tiles_m = CEIL_DIV(max(end_row - first_row, 0), TILE_M), tiles_n = CEIL_DIV(columns, TILE_COLUMNS);
  Tile tile = {group, end_row, end_row, 0};
  if (number < 0 || number / tiles_n >= tiles_m) return tile;
  const uint band_start = number / tiles_n / BAND_TILES * BAND_TILES;
  const uint band_height = min(tiles_m - band_start, (uint)BAND_TILES), in_band = number - band_start * tiles_n;
  tile.first_row = first_row + (band_start + in_band % band_height) * TILE_M;
  tile.first_column = in_band / band_height * TILE_COLUMNS;
  return tile;
}

INLINE int ragged_first_row(GemmLaunch launch, global const int* offsets, int group) {
  if (group > launch.groups) return launch.ragged.m;
  return group == 0 ? 0 : clamp(offsets[launch.offsets_offset + group - 1], 0, launch.ragged.m);
}

// A ragged group's tiles are numbered from a row of tiles that its own offset gives, with no sum over the groups
// before it. That leaves at most one empty row of tiles after each group.
INLINE int first_tile(GemmLaunch launch, global const GemmGroup* listed, global const int* offsets, int group) {
  if (LISTED) return listed[group].first_tile;
  return (ragged_first_row(launch, offsets, group) / TILE_M + group) * CEIL_DIV(launch.ragged.n, TILE_COLUMNS);
}

// The last group that starts at or before a tile. Each round of the search costs a memory latency, so where there are
// warps, all lanes of one call this together and each looks in another place.
INLINE int find_group(GemmLaunch launch, global const GemmGroup* listed, global const int* offsets, int number) {
  const uint last = LISTED || !launch.zero_tail ? launch.groups - 1 : launch.groups;
  uint group = 0;
#ifdef HAS_WARPS
  enum { round_bits = 5 };
  for (int shift = (31 - clz(last | 1)) / round_bits * round_bits; shift >= 0; shift -= round_bits) {
    const bool exists = warp_lane() > 0 && warp_lane() <= (last - group) >> shift;
    group += count_in_warp(exists && first_tile(launch, listed, offsets, group + (warp_lane() << shift)) <= number)
             << shift;
  }
#else
  for (uint step = 1u << (31 - clz(last | 1)); step > 0; step /= 2) {
    if (step <= last - group && first_tile(launch, listed, offsets, group + step) <= number) group += step;
  }
#endif
  return group;
}

INLINE Tile find_tile(GemmLaunch launch, global const GemmGroup* listed, global const int* offsets, int number) {
  if (!LISTED && !HAS_OFFSETS) return tile_in_group(0, 0, launch.ragged.m, launch.ragged.n, number);
  const int group = find_group(launch, listed, offsets, number);
  number -= first_tile(launch, listed, offsets, group);
  if (LISTED) return tile_in_group(group, 0, listed[group].m, listed[group].n, number);
  return tile_in_group(group, ragged_first_row(launch, offsets, group), ragged_first_row(launch, offsets, group + 1),
                       launch.ragged.n, number);
}
