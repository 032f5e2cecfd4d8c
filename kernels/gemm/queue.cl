// The order in which work-groups that stay on the device take tiles. One whole warp of each calls these.
//
// A short group's tiles wait for memory, and a tall group's for the tensor cores. The two kinds are dealt out in
// proportion, which keeps both busy. The last tiles are low ones, so that all work-groups finish together. With
// RAGGED_DEPTH it is the shallow groups that wait for memory, to write D, and count as short.
//
// Needs ROW_GRAIN: the rows that the main loop multiplies, or leaves out, together.

#include "gemm/tiles.cl"

#define SHORT_ROWS 128
#define LOWER_TILE_M LARGER(TILE_M - ROW_GRAIN, ROW_GRAIN)

typedef struct {
  uint tall_end, short_end;  // Tiles of each kind in the groups of this lane and those before it.
  uint tall_tiles, short_tiles;
  uint spare;   // Work-groups that the last wave would leave idle.
  uint splits;  // Tickets for each tile.
} Queue;

INLINE bool is_short(Region region) {
  return HAS_OFFSETS && (RAGGED_DEPTH ? region.depth : rows_of(region)) <= SHORT_ROWS;
}
INLINE int groups_per_lane(const Groups* groups) { return CEIL_DIV((uint)group_count(groups), WARP); }

// Groups whose loads are in flight at once.
#define COUNTED_TOGETHER 4

INLINE Queue count_tiles(const Groups* groups) {
  const int first = warp_lane() * groups_per_lane(groups);
  const int end = min(first + groups_per_lane(groups), group_count(groups));
  uint tall_tiles = 0, short_tiles = 0;
  for (int batch = first; batch < end; batch += COUNTED_TOGETHER) {
    Region regions[COUNTED_TOGETHER];
    UNROLL
    for (int i = 0; i < COUNTED_TOGETHER; ++i) regions[i] = region_of(groups, min(batch + i, end - 1));
    UNROLL
    for (int i = 0; i < COUNTED_TOGETHER; ++i) {
      const uint tiles = batch + i < end ? tiles_of(regions[i]) : 0;
      tall_tiles += is_short(regions[i]) ? 0 : tiles;
      short_tiles += is_short(regions[i]) ? tiles : 0;
    }
  }
  Queue queue = {running_sum(tall_tiles), running_sum(short_tiles)};
  // Only offsets that run backward can make more tiles than the host allowed for.
  queue.tall_tiles = min((uint)from_lane(queue.tall_end, WARP - 1), (uint)groups->launch.tiles);
  queue.short_tiles = min((uint)from_lane(queue.short_end, WARP - 1), groups->launch.tiles - queue.tall_tiles);
  const uint work_groups = get_num_groups(0), all = queue.tall_tiles + queue.short_tiles;
  queue.spare =
      LOWER_TILE_M < TILE_M && !LISTED && !K_SPLIT && queue.tall_tiles > 0 ? ROUND_UP(all, work_groups) - all : 0;
  queue.splits = splits_of(groups);
  return queue;
}

INLINE uint places_in(Queue queue) { return queue.tall_tiles + queue.spare + queue.short_tiles; }
INLINE uint tickets_of(Queue queue) { return places_in(queue) * queue.splits; }

// The group of a tile of one kind. `before` goes from zero to the number of its first tile.
INLINE int find_group(const Groups* groups, Queue queue, bool wants_short, uint number, uint* before) {
  const int lane = pass_lanes(wants_short ? queue.short_end : queue.tall_end, number, before);
  const int last = group_count(groups) - 1;
  for (int first = lane * groups_per_lane(groups); first <= last; first += WARP) {
    const Region region = region_of(groups, min(first + warp_lane(), last));
    const int passed =
        pass_lanes(*before + running_sum(is_short(region) == wants_short ? tiles_of(region) : 0), number, before);
    if (passed < WARP) return min(first + passed, last);
  }
  return last;
}

// The last tall group cuts its last columns into lower tiles, as many as the spare work-groups can take.
INLINE Tile tile_in_last(Region region, uint number, uint spare) {
  const uint tall_tiles = CEIL_DIV(rows_of(region), TILE_M),
             more = CEIL_DIV(rows_of(region), LOWER_TILE_M) - tall_tiles;
  const uint lowered = spare > 0 && more > 0 ? min(spare / more, (uint)region.column_tiles) : 0;
  region.column_tiles -= lowered;
  const bool is_lowered = number >= tiles_of(region);
  if (is_lowered) {
    number -= tiles_of(region);
    region.first_column = region.column_tiles * region.tile_columns;
    region.column_tiles = lowered;
  }
  return tile_in(region, number, is_lowered ? LOWER_TILE_M : TILE_M, ROW_GRAIN);
}

// How many of the tickets before one are for tall groups. Half a wave of short tiles is kept for the end.
INLINE uint tall_before(Queue queue, uint ticket) {
  const uint tall = queue.tall_tiles + queue.spare;
  const uint mixed = places_in(queue) - min(queue.short_tiles, (uint)get_num_groups(0) / 2);
  const uint share = convert_uint_sat(native_divide((float)tall, mixed + 1.0f) * 0x1p32f);
  return clamp(mul_hi(ticket, share), sub_sat(ticket, queue.short_tiles), tall);
}

// A spare ticket may be left without a tile.
INLINE Tile tile_of_ticket(const Groups* groups, Queue queue, uint ticket) {
  const uint talls = HAS_OFFSETS ? tall_before(queue, ticket) : ticket;
  const bool wants_short = HAS_OFFSETS && tall_before(queue, ticket + 1) == talls;
  const uint number = wants_short ? ticket - talls : talls;
  uint before = 0;
  const int group =
      LISTED || HAS_OFFSETS
          ? find_group(groups, queue, wants_short, wants_short ? number : min(number, queue.tall_tiles - 1), &before)
          : 0;
  const Region region = region_of(groups, group);
  const bool is_last = !wants_short && before + tiles_of(region) == queue.tall_tiles;
  return tile_in_last(region, number - before, is_last ? queue.spare : 0);
}

// A work-group's first ticket is its own number. Each ticket leads to one draw, so the last draw is known and resets
// the counter.
INLINE uint draw_ticket(Queue queue, global int* counter) {
  if (tickets_of(queue) <= get_num_groups(0)) return tickets_of(queue);
  uint drawn = 0;
  if (warp_lane() == 0) {
    drawn = atomic_inc(counter);
    if (drawn == tickets_of(queue) - 1) atomic_xchg(counter, 0);
  }
  return get_num_groups(0) + from_lane(drawn, 0);
}
