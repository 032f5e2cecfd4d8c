// From a tile's sums to its epilogue: adds those of K slices and of other work-groups, and loads what the epilogue
// needs.

#include "common/k_slices.cl"
#include "gemm/epilogue.cl"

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

// Where a work-group leaves that vector for whichever of the tile's work-groups finishes last.
INLINE global Vector* split_vector(const Job* job, int work_group, int iteration, int member) {
  const long vector = ((long)work_group * OWNED_PARTS(PARTS) + iteration) * PART_VECTORS + member;
  return (global Vector*)job->scratch + vector * COMPUTING_ITEMS + item_id();
}

// Hands in this work-group's share of the depth. True for the last to do so; nobody waits.
INLINE bool hand_in_split(const Job* job, const Accumulator* sums, int tile_number) {
  UNROLL_TILE
  for (int i = 0; i < OWNED_PARTS(PARTS) * PART_VECTORS; ++i) {
    const int iteration = i / PART_VECTORS, member = i % PART_VECTORS;
    if (owned_part(iteration) < PARTS)
      *split_vector(job, WORK_GROUP_NUMBER, iteration, member) = owned_vector(job, sums, iteration, member);
  }
  local int* is_last = (local int*)job->partials;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // The count below speaks for every work-item's vectors.
  if (item_id() == 0) {
    *is_last = add_ordered(job->counters + tile_number, 1) == job->groups.launch.k_splits - 1;
    if (*is_last) job->counters[tile_number] = 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // All know.
  return *is_last;
}

INLINE Vector finished_vector(const Job* job, const Accumulator* sums, int tile_number, int iteration, int member) {
  if (!is_split(job)) return owned_vector(job, sums, iteration, member);
  Vector total = 0.0f;
  _Pragma("unroll 8") for (int split = 0; split < job->groups.launch.k_splits; ++split) {
    total += *split_vector(job, tile_number * job->groups.launch.k_splits + split, iteration, member);
  }
  return total;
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

INLINE void fetch_rows(OutputRow* rows, const Job* job, Tile tile, int first_iteration) {
  UNROLL
  for (int i = 0; i < FETCHED_ROWS; ++i) {
    const int part = owned_part(first_iteration + i * ROW_ITERATIONS);
    rows[i] = find_output_row(job->groups.launch, job->outputs, tile, item_row(part / ROW_PARTS));
  }
}

INLINE void fetch_addends(Part* addends, const Job* job, GemmGroup group, Tile tile, int first_iteration) {
  UNROLL
  for (int i = 0; i < FETCHED_ITERATIONS * PART_VECTORS; ++i) addends[i / PART_VECTORS].of[i % PART_VECTORS] = 0.0f;
  if (HAS_C && group.beta != 0) {
    UNROLL
    for (int i = 0; i < FETCHED_ITERATIONS * PART_VECTORS; ++i) {
      const int part = owned_part(first_iteration + i / PART_VECTORS), member = i % PART_VECTORS;
      const int row = nearest_row(tile, item_row(part / ROW_PARTS));
      addends[i / PART_VECTORS].of[member] =
          group.beta * load_addend(job->outputs.c, group.c, OUTPUT_TYPE, group, row, column_of(tile, part), member);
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

INLINE void finish_tile(const Job* job, const Accumulator* sums, GemmGroup group, Tile tile, int tile_number) {
  if (K_SLICES > 1) {
    UNROLL_TILE
    for (int i = 0; i < ITEM_ROWS * ITEM_VECTORS; ++i) {
      share_partial(job->partials, i, read_vector(sums, i / ITEM_VECTORS, i % ITEM_VECTORS));
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // Every slice's sums are there.
  }
  if (is_split(job) && !hand_in_split(job, sums, tile_number)) return;

  OutputRow rows[FETCHED_ROWS];
  Part addends[FETCHED_ITERATIONS];
  UNROLL_TILE
  for (int iteration = 0; iteration < OWNED_PARTS(PARTS); ++iteration) {
    const int part = owned_part(iteration);
    if (PARTS % K_SLICES != 0 && part >= PARTS) continue;
    if (iteration % (FETCHED_ROWS * ROW_ITERATIONS) == 0) fetch_rows(rows, job, tile, iteration);
    const OutputRow row = rows[iteration / ROW_ITERATIONS % FETCHED_ROWS];
    if (!IN_LOCK_STEP && (row.destination < 0 || column_of(tile, part) >= group.n)) continue;
    if (iteration % FETCHED_ITERATIONS == 0) fetch_addends(addends, job, group, tile, iteration);
    Part products;
    UNROLL
    for (int member = 0; member < PART_VECTORS; ++member) {
      products.of[member] = finished_vector(job, sums, tile_number, iteration, member);
    }
    finish_part(group, job->groups.launch.clamp, job->outputs.d, row, column_of(tile, part), products,
                addends[iteration % FETCHED_ITERATIONS]);
  }
}
