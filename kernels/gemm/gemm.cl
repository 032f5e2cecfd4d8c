// Grouped GEMM: D = row_scale * activation(alpha * A B + beta * C + bias), one tile at a time.
//
// Needs a back end, the macros of the files below, and K_SPLIT: 1 if several work-groups share a tile's depth.

#include "common/activation.cl"
#include "common/k_slices.cl"
#include "gemm/arguments.h"
#include "gemm/schedule.cl"

#include "gemm/epilogue.cl"

// A part is what becomes one run of D: one run of sums, or with swiglu two.
#define PART_RUNS (B_PAIRED ? 2 : 1)
#define ROW_PARTS (ITEM_RUNS / PART_RUNS)
#define PARTS (ITEM_ROWS * ROW_PARTS)

typedef union {
  TileMemory blocks;
  Run partials[PARTIALS_SIZE(ITEM_ROWS * ITEM_RUNS)];
} GemmMemory;

typedef struct {
  GemmLaunch launch;
  global const GemmGroup* listed;
  global const int* offsets;
  ConstBytes a, b;
  global const int* gather;
  Outputs outputs;
  Bytes scratch;         // Partial tiles, or the back end's maps.
  global int* counters;  // Zero between launches.
  local Run* partials;
} Job;

INLINE Tensor tensor_a(const Job* job, GemmGroup group) {
  const Tensor a = {job->a + group.a.offset * OPERAND_SIZE,
                    group.a.row_stride,
                    group.a.matrix_stride,
                    job->launch.a_rows,
                    group.k,
                    1,
                    job->gather + job->launch.gather_offset,
                    job->scratch + 2 * get_group_id(0) * MAP_BYTES};
  return a;
}

INLINE Tensor tensor_b(const Job* job, GemmGroup group) {
  const Tensor b = {job->b + group.b.offset * OPERAND_SIZE,
                    group.b.row_stride,
                    group.b.matrix_stride,
                    PART_RUNS * group.n,
                    group.k,
                    job->launch.groups,
                    0,
                    job->scratch + (2 * get_group_id(0) + 1) * MAP_BYTES};
  return b;
}

// Run `member` of the part that this work-item finishes in a turn, summed over the K slices.
INLINE Run owned_run(const Job* job, const Accumulator* sums, int turn, int member) {
  const int part = owned_part(turn);
  return total_of(job->partials, part / ROW_PARTS * ITEM_RUNS + member * ROW_PARTS + part % ROW_PARTS,
                  read_run(sums, turn / ROW_PARTS, member * ROW_PARTS + turn % ROW_PARTS));
}

INLINE bool is_split(const Job* job) { return K_SPLIT && job->launch.k_splits > 1; }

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
  last = item_id() == 0 && add_ordered(job->counters + tile_number, 1) == job->launch.k_splits - 1;
  if (last) job->counters[tile_number] = 0;
  last = barrier_any(last);
#endif
  return last;
}

INLINE Run finished_run(const Job* job, const Accumulator* sums, int tile_number, int turn, int member) {
  if (!is_split(job)) return owned_run(job, sums, turn, member);
  Run total = 0.0f;
  _Pragma("unroll 8") for (int split = 0; split < job->launch.k_splits; ++split) {
    total += *split_run(job, tile_number * job->launch.k_splits + split, turn, member);
  }
  return total;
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

  OutputRow row;
  UNROLL_TILE
  for (int turn = 0; turn < OWNED_PARTS(PARTS); ++turn) {
    const int part = owned_part(turn);
    if (PARTS % K_SLICES != 0 && part >= PARTS) continue;
    if (K_SLICES > 1 || turn % ROW_PARTS == 0) {
      row = find_output_row(job->launch, group, job->outputs, tile, item_row(part / ROW_PARTS));
    }
    const int column = tile.first_column + (sub_group_n() * ROW_PARTS + part % ROW_PARTS) * STRIP + item_column();
    const Run product = finished_run(job, sums, tile_number, turn, 0);
    const Run partner = B_PAIRED ? finished_run(job, sums, tile_number, turn, 1) : product;
    finish_run(job->launch, group, job->outputs, tile, row, column, product, partner);
  }
}

INLINE void compute_tile(Multiplier* multiplier, const Job* job, Tile tile, int tile_number, int split) {
  GemmGroup group = LISTED ? job->listed[tile.group] : job->launch.ragged;
  // Every activation keeps a zero, so the rows past the last group are a product of nothing.
  if (is_tail(job->launch, tile)) group.k = 0, group.alpha = group.beta = 0;
  const int split_depth = K_SPLIT ? ROUND_UP(CEIL_DIV(group.k, job->launch.k_splits), TILE_K) : group.k;
  const int first_k = split * split_depth;
  const int depth = clamp(group.k - first_k, 0, split_depth);
  const Operand a = {tensor_a(job, group), 0, tile.first_row, tile.end_row, first_k};
  const Operand b = {tensor_b(job, group), LISTED ? 0 : tile.group, tile.first_column, group.n, first_k};

  Accumulator sums;
  UNROLL_TILE
  for (int i = 0; i < ITEM_ROWS * ITEM_RUNS; ++i) write_run(&sums, i / ITEM_RUNS, i % ITEM_RUNS, 0.0f);
  multiply(multiplier, &sums, a, b, depth);
  if (multiplier->computes) finish_tile(job, &sums, group, tile, tile_number);
}

#ifdef TAKES_MANY_TILES

// Work-groups start with the tile of their own number and then draw tickets, which evens out uneven tiles. Each tile
// leads to one draw, so the last draw is known and resets the counter.
INLINE int draw_tile_number(const Job* job) {
  int ticket = 0;
  if (warp_lane() == 0) {
    ticket = atomic_inc(job->counters);
    if (ticket == job->launch.tiles - 1) atomic_xchg(job->counters, 0);
  }
  return get_num_groups(0) + from_first_lane(ticket);
}

INLINE void compute_tiles(Multiplier* multiplier, const Job* job) {
  if (A_MAPPED) describe(multiplier, tensor_a(job, job->launch.ragged), SIDE_A);
  if (B_MAPPED) describe(multiplier, tensor_b(job, job->launch.ragged), SIDE_B);
  for (bool first = true;; first = false) {
    Tile tile = {0, 0, 0, 0};
    if (in_leading_warp(multiplier)) {
      int number = first ? get_group_id(0) : draw_tile_number(job);
      while (number < job->launch.tiles) {
        tile = find_tile(job->launch, job->listed, job->offsets, number);
        if (!is_empty(tile)) break;
        number = draw_tile_number(job);
      }
    }
    const int8 message =
        broadcast(multiplier, (int8)(tile.group, tile.first_row, tile.end_row, tile.first_column, (int4)0));
    tile = (Tile){message.s0, message.s1, message.s2, message.s3};
    if (is_empty(tile)) return;
    compute_tile(multiplier, job, tile, 0, 0);
  }
}

#else

INLINE void compute_tiles(Multiplier* multiplier, const Job* job) {
  const int splits = K_SPLIT ? job->launch.k_splits : 1, number = (int)get_group_id(0) / splits;
  const Tile tile = find_tile(job->launch, job->listed, job->offsets, number);
  if (is_empty(tile)) return;
  compute_tile(multiplier, job, tile, number, (int)get_group_id(0) % splits);
  // PoCL 3.1 takes the first work-item's branches for all others between a conditional barrier and the kernel's end.
  if (WORK_GROUP_SIZE > 1 && !K_SPLIT) barrier(CLK_LOCAL_MEM_FENCE);
}

#endif

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void gemm(
    GemmLaunch launch, global const GemmGroup* listed, global const int* offsets, ConstBytes a, ConstBytes b,
    ConstBytes c, Bytes d, ConstBytes bias, global const int* gather, global const int* scatter,
    global const float* row_scale, Bytes scratch, global int* counters) {
  KERNEL_PROLOGUE();
  local GemmMemory memory;
  const Job job = {launch,  listed,   offsets,        a, b, gather, {c, d, bias, row_scale, scatter},
                   scratch, counters, memory.partials};
  IN_EACH_ROLE(&memory.blocks, compute_tiles(multiplier, &job));
}
