// From a tile's sums to its epilogue: adds those of K slices and of other work-groups, and loads what the epilogue
// needs.

#include "common/k_slices.cl"
#include "gemm/held.cl"

#define ROW_PARTS (ITEM_VECTORS / PART_VECTORS)
#define PARTS (ITEM_ROWS * ROW_PARTS)

typedef union {
  TileMemory blocks;
  Vector partials[PARTIALS_SIZE(ITEM_ROWS * ITEM_VECTORS)];
} GemmMemory;

// What a work-group works with.
typedef struct {
  Groups groups;
  ConstBytes a, b;
  global const int* gather;
  Outputs outputs;
  Bytes scratch;         // Partial tiles, or tensor maps.
  global int* counters;  // Zero between launches.
  local Vector* partials;
} Job;

// Vector `member` of the part that this work-item finishes in an iteration, summed over the K slices.
INLINE Vector owned_vector(const Job* job, const Accumulator* sums, int iteration, int member) {
  const int part = owned_part(iteration);
  return total_of(job->partials, part / ROW_PARTS * ITEM_VECTORS + member * ROW_PARTS + part % ROW_PARTS,
                  read_vector(sums, iteration / ROW_PARTS, member * ROW_PARTS + iteration % ROW_PARTS));
}

INLINE bool is_split(const Job* job) { return K_SPLIT && job->groups.launch.k_splits > 1; }

// A share of a tile's depth leaves its sums in scratch memory, in pieces that neighbouring work-items write side by
// side.
#define SPLIT_VECTORS (OWNED_PARTS(PARTS) * PART_VECTORS)
#if VECTOR_SIZE == 2
typedef float2 Piece;
#else
typedef float4 Piece;
#endif
#define PIECES (sizeof(Vector) / sizeof(Piece))

typedef union {
  Vector whole;
  Piece pieces[PIECES];
} SplitVector;

INLINE global Piece* split_piece(const Job* job, int share, int vector, int piece) {
  global Piece* past_maps = (global Piece*)(job->scratch + GEMM_MAPS * MAP_BYTES * get_num_groups(0));
  return past_maps + (((long)share * SPLIT_VECTORS + vector) * PIECES + piece) * COMPUTING_ITEMS + item_id();
}

// Counts one share in. True for the last, which leaves the counter at zero.
INLINE bool count_share(global int* counter, int splits) {
  const bool last = add_ordered(counter, 1) == splits - 1;
  if (last) *counter = 0;
  return last;
}

// From here on, a work-item's sums are those that it finishes, in this order.
INLINE int split_row(int i) { return i / PART_VECTORS / ROW_PARTS; }
INLINE int split_column(int i) { return i % PART_VECTORS * ROW_PARTS + i / PART_VECTORS % ROW_PARTS; }

INLINE void store_share(const Job* job, const Accumulator* sums, int share) {
  UNROLL_TILE
  for (int i = 0; i < SPLIT_VECTORS; ++i) {
    if (owned_part(i / PART_VECTORS) >= PARTS) continue;
    const SplitVector vector = {owned_vector(job, sums, i / PART_VECTORS, i % PART_VECTORS)};
    UNROLL
    for (int piece = 0; piece < PIECES; ++piece) *split_piece(job, share, i, piece) = vector.pieces[piece];
  }
}

enum { SHARES_IN_FLIGHT = SPLIT_VECTORS <= 2 ? 4 : SPLIT_VECTORS <= (PERSISTENT_TILES ? 8 : 4) ? 2 : 1 };

// Adds a tile's shares in turn, from its `leader`'s on. The sums may hold that one already.
INLINE void add_shares(const Job* job, Accumulator* sums, int first_share, int leader, bool holds_leader) {
  const int splits = job->groups.launch.k_splits;
  if (!holds_leader) clear_sums(sums);
  UNROLL_BY(SHARES_IN_FLIGHT)
  for (int turn = leader + holds_leader; turn < leader + splits; ++turn) {
    UNROLL_TILE
    for (int i = 0; i < SPLIT_VECTORS; ++i) {
      SplitVector more;
      UNROLL
      for (int piece = 0; piece < PIECES; ++piece) {
        more.pieces[piece] = *split_piece(job, first_share + (turn < splits ? turn : turn - splits), i, piece);
      }
      write_vector(sums, split_row(i), split_column(i), read_vector(sums, split_row(i), split_column(i)) + more.whole);
    }
  }
}

#if PERSISTENT_TILES

// So many polls take a few microseconds.
#define MOST_POLLS 8

// True for whoever is to finish the tile, which then has its sums. Here each warp settles its own rows, and a different
// share leads for each, so that all work-groups have a part in the adding. A leader that soon sees the others' shares
// need not store its own. Otherwise the last to hand in adds them, in the same order.
INLINE bool join_shares(const Job* job, Accumulator* sums, int share) {
  const int splits = job->groups.launch.k_splits, tile_number = share / splits, leader = item_id() / WARP % splits;
  global int* counter = job->counters + 1 + tile_number * GEMM_TILE_COUNTERS + item_id() / WARP;  // After the queue's.
  bool leads = false;
  NO_UNROLL
  for (int poll = 0; poll < MOST_POLLS && share % splits == leader && !leads; ++poll) {
    leads = !any_in_warp(load_acquire(counter) != splits - 1);
  }
  if (leads) {
    if (warp_lane() == 0) *counter = 0;
  } else {
    store_share(job, sums, share);
    warp_barrier();
    const bool last = warp_lane() == 0 && count_share(counter, splits);
    warp_barrier();
    if (!any_in_warp(last)) return false;
  }
  add_shares(job, sums, tile_number * splits, leader, leads);
  return true;
}

#else

// True for the last work-group to hand in its share, which then has the tile's sums. Nobody waits.
INLINE bool join_shares(const Job* job, Accumulator* sums, int share) {
  const int splits = job->groups.launch.k_splits;
  local int* is_last = (local int*)job->partials;
  store_share(job, sums, share);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The count below speaks for every work-item's vectors.
  if (item_id() == 0) *is_last = count_share(job->counters + share / splits, splits);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // All know.
  if (!*is_last) return false;
  add_shares(job, sums, share / splits * splits, 0, false);
  return true;
}

#endif

INLINE Vector finished_vector(const Job* job, const Accumulator* sums, int iteration, int member) {
  return is_split(job) ? read_vector(sums, iteration / ROW_PARTS, member * ROW_PARTS + iteration % ROW_PARTS)
                       : owned_vector(job, sums, iteration, member);
}

INLINE int column_of(Tile tile, int part) {
  return tile.first_column + (sub_group_n() * ROW_PARTS + part % ROW_PARTS) * STRIP + item_column();
}

// Iterations that follow each other in one row.
#define ROW_ITERATIONS (K_SLICES > 1 ? 1 : ROW_PARTS)

// A warp's lanes all take every iteration, since they exchange columns. No load can pass a store to D, so those of
// several rows and iterations come first.
#ifdef HAS_WARPS
#define IN_LOCK_STEP 1
#define FETCHED_ROWS SMALLER(4, OWNED_PARTS(PARTS) / ROW_ITERATIONS)
#define FETCHED_ITERATIONS SMALLER((ITEM_ROWS * ITEM_VECTORS > 16 ? 2 : 4) / PART_VECTORS, OWNED_PARTS(PARTS))
#else
#define IN_LOCK_STEP PLACE_IS_SHUFFLED
#define FETCHED_ROWS 1
#define FETCHED_ITERATIONS 1
#endif

// The first vectors of a 16-bit C wait during the product, in registers that a main loop has to spare.
#define EARLY_VECTORS (HAS_C ? SPARE_VECTORS : 0)

typedef struct {
  VectorWords of[LARGER(EARLY_VECTORS, 1)];
} EarlyC;

INLINE void fetch_early_c(EarlyC* early, const Job* job, GemmGroup group, Tile tile) {
  if (group.beta == 0) return;
  UNROLL
  for (int i = 0; i < EARLY_VECTORS; ++i) {
    const int part = i / PART_VECTORS, row = nearest_row(tile, item_row(part / ROW_PARTS));
    const long index = addend_index(group.c, group, row, column_of(tile, part), i % PART_VECTORS);
    early->of[i] = *(global const VectorWords*)((global const ushort*)job->outputs.c + index);
  }
}

#ifdef WARP_HAS_ALL_ROWS

// Then its lanes fetch them all at once, and pass them round.
#undef FETCHED_ROWS
#define FETCHED_ROWS (TILE_M / WARP)

INLINE OutputRow next_row(OutputRow* rows, const Job* job, Tile tile, int iteration) {
  const int row = iteration / ROW_PARTS;
  if (!HAS_SCATTER && !HAS_ROW_SCALE) return find_output_row(job->groups.launch, job->outputs, tile, item_row(row));
  UNROLL
  for (int i = 0; i < FETCHED_ROWS; ++i) {
    if (iteration == 0) rows[i] = find_output_row(job->groups.launch, job->outputs, tile, i * WARP + warp_lane());
  }
  const OutputRow held = rows[row * FETCHED_ROWS / ITEM_ROWS];
  return (OutputRow){from_lane(held.destination, item_row(row)),
                     as_float(from_lane(as_int(held.scale), item_row(row)))};
}

#else

INLINE OutputRow next_row(OutputRow* rows, const Job* job, Tile tile, int iteration) {
  if (iteration % (FETCHED_ROWS * ROW_ITERATIONS) == 0) {
    UNROLL
    for (int i = 0; i < FETCHED_ROWS; ++i) {
      const int part = owned_part(iteration + i * ROW_ITERATIONS);
      rows[i] = find_output_row(job->groups.launch, job->outputs, tile, item_row(part / ROW_PARTS));
    }
  }
  return rows[iteration / ROW_ITERATIONS % FETCHED_ROWS];
}

#endif

INLINE void fetch_addends(Part* addends, const Job* job, const EarlyC* early, GemmGroup group, Tile tile,
                          int first_iteration) {
  UNROLL
  for (int i = 0; i < FETCHED_ITERATIONS * PART_VECTORS; ++i) addends[i / PART_VECTORS].of[i % PART_VECTORS] = 0.0f;
  if (HAS_C && group.beta != 0) {
    UNROLL
    for (int i = 0; i < FETCHED_ITERATIONS * PART_VECTORS; ++i) {
      const int part = owned_part(first_iteration + i / PART_VECTORS), member = i % PART_VECTORS;
      const int row = nearest_row(tile, item_row(part / ROW_PARTS)), number = first_iteration * PART_VECTORS + i;
      addends[i / PART_VECTORS].of[member] =
          group.beta *
          (number < EARLY_VECTORS
               ? widen(early->of[min(number, LARGER(EARLY_VECTORS, 1) - 1)], OUTPUT_TYPE)
               : load_addend(job->outputs.c, group.c, OUTPUT_TYPE, group, row, column_of(tile, part), member));
    }
  }
  if (HAS_BIAS && !is_tail(job->groups.launch, tile)) {
    UNROLL
    for (int i = 0; i < FETCHED_ITERATIONS * PART_VECTORS; ++i) {
      const int column = column_of(tile, owned_part(first_iteration + i / PART_VECTORS)), member = i % PART_VECTORS;
      addends[i / PART_VECTORS].of[member] +=
          load_addend(job->outputs.bias, job->groups.launch.bias, BIAS_TYPE, group, tile.group, column, member);
    }
  }
}

INLINE void finish_tile(const Job* job, Accumulator* sums, const EarlyC* early, Held* held, GemmGroup group, Tile tile,
                        int share) {
  held->columns = 0;
  if (K_SLICES > 1) {
    UNROLL_TILE
    for (int i = 0; i < ITEM_ROWS * ITEM_VECTORS; ++i) {
      share_partial(job->partials, i, read_vector(sums, i / ITEM_VECTORS, i % ITEM_VECTORS));
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // Every slice's sums are there.
  }
  if (is_split(job) && !join_shares(job, sums, share)) return;

  OutputRow rows[FETCHED_ROWS];
  Part addends[FETCHED_ITERATIONS];
  UNROLL_TILE
  for (int iteration = 0; iteration < OWNED_PARTS(PARTS); ++iteration) {
    const int part = owned_part(iteration);
    if (PARTS % K_SLICES != 0 && part >= PARTS) continue;
    const OutputRow row = next_row(rows, job, tile, iteration);
    if (!IN_LOCK_STEP && (row.destination < 0 || column_of(tile, part) >= group.n)) continue;
    if (iteration % FETCHED_ITERATIONS == 0) fetch_addends(addends, job, early, group, tile, iteration);
    Part products;
    UNROLL
    for (int member = 0; member < PART_VECTORS; ++member) {
      products.of[member] = finished_vector(job, sums, iteration, member);
    }
    const Vector value =
        finish_part(group.alpha, job->groups.launch.clamp, row, products, addends[iteration % FETCHED_ITERATIONS]);
    if (iteration < HELD_VECTORS) {
      hold_part(held, iteration, group, job->outputs.d, row, column_of(tile, 0), value);
    } else {
      store_part(group, job->outputs.d, row, column_of(tile, part), value);
    }
  }
}
