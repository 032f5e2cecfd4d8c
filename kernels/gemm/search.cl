// The tile of a work-group that takes only one: a search from its number to its group.

#include "gemm/tiles.cl"

// A ragged group's tiles are numbered from a row of tiles that its own offset gives, with no sum over the groups
// before it. That leaves at most one empty row of tiles after each group.
INLINE int first_tile(const Groups* groups, int group) {
  if (LISTED) return groups->listed[group].first_tile;
  if (RAGGED_DEPTH) return group * tiles_of(region_of(groups, 0));
  return (ragged_start(groups, group) / TILE_M + group) * CEIL_DIV(groups->launch.ragged.n, TILE_COLUMNS);
}

// The last group that starts at or before a tile. Each round of the search costs a memory latency, so where there are
// warps, all lanes of one call this together and each looks in another place.
INLINE int find_group(const Groups* groups, int number) {
  const uint last = group_count(groups) - 1;
  if (RAGGED_DEPTH) return number / max(first_tile(groups, 1), 1);
  uint group = 0;
#ifdef HAS_WARPS
  enum { round_bits = 5 };
  for (int shift = (31 - clz(last | 1)) / round_bits * round_bits; shift >= 0; shift -= round_bits) {
    const bool exists = warp_lane() > 0 && warp_lane() <= (last - group) >> shift;
    group += count_in_warp(exists && first_tile(groups, group + (warp_lane() << shift)) <= number) << shift;
  }
#else
  for (uint step = 1u << (31 - clz(last | 1)); step > 0; step /= 2) {
    if (step <= last - group && first_tile(groups, group + step) <= number) group += step;
  }
#endif
  return group;
}

INLINE Tile find_tile(const Groups* groups, int number) {
#ifdef HAS_WARPS
  // With a lane for each group, summing costs nothing, and no empty tile holds up the others.
  const int last = group_count(groups) - 1;
  if (RAGGED_ROWS && last < WARP) {
    const uint tiles = warp_lane() <= last ? tiles_of(region_of(groups, warp_lane())) : 0;
    uint before = 0;
    const int group = pass_lanes(running_sum(tiles), number, &before);
    return group > last ? (Tile){0, 0, 0, 0} : tile_in(region_of(groups, group), number - before, TILE_M, TILE_M);
  }
#endif
  const int group = LISTED || HAS_OFFSETS ? find_group(groups, number) : 0;
  return tile_in(region_of(groups, group), number - first_tile(groups, group), TILE_M, TILE_M);
}
