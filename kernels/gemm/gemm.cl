// Grouped GEMM: D = row_scale * activation(alpha * A B + beta * C + bias), one tile at a time.
//
// Needs a back end, the macros of the files below, and K_SPLIT: 1 if several work-groups share a tile's depth.

#include "common/activation.cl"
#include "common/k_slices.cl"
#include "gemm/arguments.h"
#include "gemm/tiles.cl"

#include "gemm/epilogue.cl"

#define ROW_PARTS (ITEM_RUNS / PART_RUNS)
#define PARTS (ITEM_ROWS * ROW_PARTS)

typedef union {
  TileMemory blocks;
  Run partials[PARTIALS_SIZE(ITEM_ROWS * ITEM_RUNS)];
} GemmMemory;

typedef struct {
  Groups groups;
  ConstBytes a, b;
  global const int* gather;
  Outputs outputs;
  Bytes scratch;         // Partial tiles, or the back end's maps.
  global int* counters;  // Zero between launches.
  local Run* partials;
} Job;

INLINE Bytes map_of(const Job* job, int generation, int side) {
  return job->scratch + (GEMM_MAPS * get_group_id(0) + 2 * generation + side) * MAP_BYTES;
}

INLINE Tensor tensor_a(const Job* job, GemmGroup group, int generation) {
  const Tensor a = {job->a + group.a.offset * OPERAND_SIZE,
                    group.a.row_stride,
                    group.a.matrix_stride,
                    LISTED ? group.m : job->groups.launch.a_rows,
                    group.k,
                    1,
                    job->gather + job->groups.launch.gather_offset,
                    map_of(job, generation, 0)};
  return a;
}

INLINE Tensor tensor_b(const Job* job, GemmGroup group, int generation) {
  const Tensor b = {job->b + group.b.offset * OPERAND_SIZE,
                    group.b.row_stride,
                    group.b.matrix_stride,
                    PART_RUNS * group.n,
                    group.k,
                    LISTED ? 1 : job->groups.launch.groups,
                    0,
                    map_of(job, generation, 1)};
  return b;
}

// Run `member` of the part that this work-item finishes in a turn, summed over the K slices.
INLINE Run owned_run(const Job* job, const Accumulator* sums, int turn, int member) {
  const int part = owned_part(turn);
  return total_of(job->partials, part / ROW_PARTS * ITEM_RUNS + member * ROW_PARTS + part % ROW_PARTS,
                  read_run(sums, turn / ROW_PARTS, member * ROW_PARTS + turn % ROW_PARTS));
}

INLINE bool is_split(const Job* job) { return K_SPLIT && job->groups.launch.k_splits > 1; }

// Where a work-group leaves that run for whichever of the tile's work-groups finishes last.
INLINE global Run* split_run(const Job* job, int work_group, int turn, int member) {
  const long run = ((long)work_group * OWNED_PARTS(PARTS) + turn) * PART_RUNS + member;
  return (global Run*)job->scratch + run * COMPUTING_ITEMS + item_id();
}

// Hands in this work-group's share of the depth. True for the last to do so; nobody waits.
INLINE bool hand_in_split(const Job* job, const Accumulator* sums, int tile_number) {
  UNROLL_TILE
  for (int i = 0; i < OWNED_PARTS(PARTS) * PART_RUNS; ++i) {
    const int turn = i / PART_RUNS, member = i % PART_RUNS;
    if (owned_part(turn) < PARTS) *split_run(job, get_group_id(0), turn, member) = owned_run(job, sums, turn, member);
  }
  bool last = false;
#ifdef ORDERS_WORK_GROUPS
  barrier(CLK_GLOBAL_MEM_FENCE);  // The count below speaks for every work-item's runs.
  last = item_id() == 0 && add_ordered(job->counters + tile_number, 1) == job->groups.launch.k_splits - 1;
  if (last) job->counters[tile_number] = 0;
  last = barrier_any(last);
#endif
  return last;
}

INLINE Run finished_run(const Job* job, const Accumulator* sums, int tile_number, int turn, int member) {
  if (!is_split(job)) return owned_run(job, sums, turn, member);
  Run total = 0.0f;
  _Pragma("unroll 8") for (int split = 0; split < job->groups.launch.k_splits; ++split) {
    total += *split_run(job, tile_number * job->groups.launch.k_splits + split, turn, member);
  }
  return total;
}

INLINE int column_of(Tile tile, int part) {
  return tile.first_column + (sub_group_n() * ROW_PARTS + part % ROW_PARTS) * STRIP + item_column();
}

// Turns that follow each other in one row.
#define ROW_TURNS (K_SLICES > 1 ? 1 : ROW_PARTS)

// No load can pass a store to D, so where registers allow, those of several rows and turns come first.
#ifdef HAS_WARPS
#define FETCHED_ROWS SMALLER(4, OWNED_PARTS(PARTS) / ROW_TURNS)
#define FETCHED_TURNS SMALLER((ITEM_ROWS * ITEM_RUNS > 16 ? 2 : 4) / PART_RUNS, OWNED_PARTS(PARTS))
#else
#define FETCHED_ROWS 1
#define FETCHED_TURNS 1
#endif

INLINE void fetch_rows(OutputRow* rows, const Job* job, Tile tile, int first_turn) {
  UNROLL
  for (int i = 0; i < FETCHED_ROWS; ++i) {
    const int part = owned_part(first_turn + i * ROW_TURNS);
    rows[i] = find_output_row(job->groups.launch, job->outputs, tile, item_row(part / ROW_PARTS));
  }
}

INLINE void fetch_addends(Part* addends, const Job* job, GemmGroup group, Tile tile, int first_turn) {
  UNROLL
  for (int i = 0; i < FETCHED_TURNS * PART_RUNS; ++i) addends[i / PART_RUNS].of[i % PART_RUNS] = 0.0f;
  if (HAS_C && group.beta != 0) {
    UNROLL
    for (int i = 0; i < FETCHED_TURNS * PART_RUNS; ++i) {
      const int part = owned_part(first_turn + i / PART_RUNS), member = i % PART_RUNS;
      const int row = nearest_row(tile, item_row(part / ROW_PARTS));
      addends[i / PART_RUNS].of[member] =
          group.beta * load_addend(job->outputs.c, group.c, OUTPUT_TYPE, group, row, column_of(tile, part), member);
    }
  }
  if (HAS_BIAS && !is_tail(job->groups.launch, tile)) {
    UNROLL
    for (int i = 0; i < FETCHED_TURNS * PART_RUNS; ++i) {
      const int column = column_of(tile, owned_part(first_turn + i / PART_RUNS)), member = i % PART_RUNS;
      addends[i / PART_RUNS].of[member] +=
          load_addend(job->outputs.bias, job->groups.launch.bias, BIAS_TYPE, group, tile.group, column, member);
    }
  }
}

INLINE void finish_tile(const Job* job, const Accumulator* sums, GemmGroup group, Tile tile, int tile_number) {
  if (K_SLICES > 1) {
    UNROLL_TILE
    for (int i = 0; i < ITEM_ROWS * ITEM_RUNS; ++i) {
      share_partial(job->partials, i, read_run(sums, i / ITEM_RUNS, i % ITEM_RUNS));
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // Every slice's sums are there.
  }
  if (is_split(job) && !hand_in_split(job, sums, tile_number)) return;

  OutputRow rows[FETCHED_ROWS];
  Part addends[FETCHED_TURNS];
  UNROLL_TILE
  for (int turn = 0; turn < OWNED_PARTS(PARTS); ++turn) {
    const int part = owned_part(turn);
    if (PARTS % K_SLICES != 0 && part >= PARTS) continue;
    if (turn % (FETCHED_ROWS * ROW_TURNS) == 0) fetch_rows(rows, job, tile, turn);
    if (turn % FETCHED_TURNS == 0) fetch_addends(addends, job, group, tile, turn);
    Part products;
    UNROLL
    for (int member = 0; member < PART_RUNS; ++member) {
      products.of[member] = finished_run(job, sums, tile_number, turn, member);
    }
    finish_part(group, job->outputs.d, rows[turn / ROW_TURNS % FETCHED_ROWS], column_of(tile, part), products,
                addends[turn % FETCHED_TURNS]);
  }
}

INLINE GemmGroup group_of(const Job* job, int group) {
  return LISTED ? job->groups.listed[group] : job->groups.launch.ragged;
}

INLINE void compute_tile(Multiplier* multiplier, const Job* job, Tile tile, int generation, int tile_number,
                         int split) {
  GemmGroup group = group_of(job, tile.group);
  // Every activation keeps a zero, so the rows past the last group are a product of nothing.
  if (is_tail(job->groups.launch, tile)) group.k = 0, group.alpha = group.beta = 0;
  const int split_depth = K_SPLIT ? ROUND_UP(CEIL_DIV(group.k, job->groups.launch.k_splits), TILE_K) : group.k;
  const int first_k = split * split_depth;
  const int depth = clamp(group.k - first_k, 0, split_depth);
  const Operand a = {tensor_a(job, group, generation), 0, tile.first_row, tile.end_row, first_k};
  const Operand b = {tensor_b(job, group, generation), LISTED ? 0 : tile.group, tile.first_column, group.n, first_k};

  if (multiplier->computes) ask_for_c(group, job->outputs, tile);
  Accumulator sums;
  UNROLL_TILE
  for (int i = 0; i < ITEM_ROWS * ITEM_RUNS; ++i) write_run(&sums, i / ITEM_RUNS, i % ITEM_RUNS, 0.0f);
  multiply(multiplier, &sums, a, b, depth);
  if (multiplier->computes) finish_tile(job, &sums, group, tile, tile_number);
}

#ifdef TAKES_MANY_TILES
#include "gemm/queue.cl"

INLINE void describe_group(Multiplier* multiplier, const Job* job, int group, int generation) {
  forget_maps(multiplier);
  if (!A_GATHERED) describe(multiplier, tensor_a(job, group_of(job, group), generation), SIDE_A);
  describe(multiplier, tensor_b(job, group_of(job, group), generation), SIDE_B);
}

INLINE Tile broadcast_tile(Multiplier* multiplier, Tile tile, bool sends) {
  const int8 message =
      broadcast(multiplier, (int8)(tile.group, tile.first_row, tile.end_row, tile.first_column, (int4)0), sends);
  return (Tile){message.s0, message.s1, message.s2, message.s3};
}

// Finding a tile takes microseconds, so one warp does nothing else.
INLINE void announce_tiles(Multiplier* multiplier, const Job* job) {
  const Queue queue = count_tiles(&job->groups);
  // A shallow tile is over before a ticket could be drawn, so those are dealt out in turn.
  const bool dealt = !LISTED && job->groups.launch.ragged.k <= LAST_BLOCKS * TILE_K;
  int announced = 0;
  for (uint ticket = get_group_id(0); ticket < tickets_of(queue);
       ticket = dealt ? ticket + get_num_groups(0) : draw_ticket(queue, job->counters)) {
    const Tile tile = tile_of_ticket(&job->groups, queue, ticket);
    if (is_empty(tile)) continue;
    broadcast_tile(multiplier, tile, elect_lane());
    if (!dealt) await_nearly_loaded(multiplier, announced++);
  }
  broadcast_tile(multiplier, (Tile){0, 0, 0, 0}, elect_lane());
}

INLINE void compute_tiles(Multiplier* multiplier, const Job* job) {
  if (in_last_warp(multiplier)) {
    announce_tiles(multiplier, job);
    return;
  }
  if (!LISTED) describe_group(multiplier, job, 0, 0);
  for (int generation = 0;; generation = LISTED ? (generation + 1) % (GEMM_MAPS / 2) : 0) {
    const Tile tile = broadcast_tile(multiplier, (Tile){0, 0, 0, 0}, false);
    if (is_empty(tile)) return;
    if (LISTED) describe_group(multiplier, job, tile.group, generation);
    compute_tile(multiplier, job, tile, generation, 0, 0);
  }
}

#else
#include "gemm/search.cl"

INLINE void compute_tiles(Multiplier* multiplier, const Job* job) {
  const int splits = K_SPLIT ? job->groups.launch.k_splits : 1, number = (int)get_group_id(0) / splits;
  const Tile tile = find_tile(&job->groups, number);
  if (is_empty(tile)) return;
  compute_tile(multiplier, job, tile, 0, number, (int)get_group_id(0) % splits);
  // PoCL 3.1 takes the first work-item's branches for all others between a conditional barrier and the kernel's end.
  if (WORK_GROUP_SIZE > 1 && !K_SPLIT) barrier(CLK_LOCAL_MEM_FENCE);
}

#endif

TILE_KERNEL void gemm(GemmLaunch launch, global const GemmGroup* listed, global const int* offsets, ConstBytes a,
                      ConstBytes b, ConstBytes c, Bytes d, ConstBytes bias, global const int* gather,
                      global const int* scatter, global const float* row_scale, Bytes scratch, global int* counters) {
  KERNEL_PROLOGUE();
  local GemmMemory memory;
  const Job job = {{launch, listed, offsets},        a,       b,        gather,
                   {c, d, bias, row_scale, scatter}, scratch, counters, memory.partials};
  IN_EACH_ROLE(&memory.blocks, compute_tiles(multiplier, &job));
}
