// Grouped GEMM: D = row_scale * activation(alpha * A B + beta * C + bias), one tile at a time.
//
// Needs LONG_SUMS: 1 to sum the depth in parts.

#define HAS_CHORES
#include MAINLOOP
#include "gemm/finish.cl"

#define SHORT_DEPTH ROUND_UP(2048, TILE_K)

INLINE Bytes map_of(const Job* job, int generation, int operand) {
  return job->scratch + (GEMM_MAPS * get_group_id(0) + 2 * generation + operand) * MAP_BYTES;
}

INLINE Tensor tensor_a(const Job* job, GemmGroup group, int generation) {
  const Tensor a = {job->a + group.a.offset * SIZE_OF(A_TYPE),
                    group.a.row_stride,
                    group.a.matrix_stride,
                    LISTED ? group.m : job->groups.launch.a_rows,
                    group.k,
                    RAGGED_DEPTH ? group.k : 1,
                    job->gather + job->groups.launch.gather_offset,
                    map_of(job, generation, 0)};
  return a;
}

INLINE Tensor tensor_b(const Job* job, GemmGroup group, int generation) {
  const Tensor b = {job->b + B_BYTES(group.b.offset),
                    group.b.row_stride,
                    group.b.matrix_stride,
                    PART_VECTORS * group.n,
                    group.k,
                    LISTED         ? 1
                    : RAGGED_DEPTH ? group.k
                                   : job->groups.launch.groups,
                    0,
                    map_of(job, generation, 1)};
  return b;
}

// A persistent main loop takes whole blocks, and zeroes only what lies outside a tensor. So the tensors of RAGGED_DEPTH
// are stacks of overlapping matrices, one from each k on. A product ends with a whole block, and starts before its
// matrix, where there are zeros instead of the neighbour's values. No tensor map then depends on the group.
INLINE Operand ending_at_depth(Operand operand, Tile tile) {
  if (!RAGGED_DEPTH || !PERSISTENT_TILES) return operand;
  operand.matrix = tile.first_k;
  operand.first_k = tile.depth - ROUND_UP(tile.depth, TILE_K);
  return operand;
}

INLINE void compute_tile(Pipeline* pipeline, const Job* job, Held* held, Tile tile, int generation, int share) {
  GemmGroup group = group_of(&job->groups, tile.group);
  if (is_tail(job->groups.launch, tile)) group.alpha = group.beta = 0;
  Operand a = {tensor_a(job, group, generation), 0, tile.first_row, tile.end_row, tile.first_k};
  const bool evict_first = tile.has_all_rows && job->groups.launch.b_exceeds_cache;
  Operand b = {tensor_b(job, group, generation),
               RAGGED_ROWS ? tile.group : 0,
               tile.first_column,
               group.n,
               tile.first_k,
               evict_first};

#if PERSISTENT_TILES
  // The producers that write maps learn of a tile some blocks before the consumers reach it.
  if (!pipeline->is_consumer && !in_leading_warp(pipeline))
    prefetch_c(group, job->outputs, tile, (item_id() - WARP) % (4 * WARP), 2 * WARP);
#else
  prefetch_c(group, job->outputs, tile, item_id(), COMPUTING_ITEMS);
#endif
  EarlyC early;
  if (pipeline->is_consumer) fetch_early_c(&early, job, group, tile);
  Accumulator sums;
  clear_sums(&sums);
  if (!LONG_SUMS) multiply(pipeline, &sums, ending_at_depth(a, tile), ending_at_depth(b, tile), tile.depth);
  // Roundings of like terms lean one way, and grow with the sum that they join. So a long sum is made of short ones.
  for (int k = 0; LONG_SUMS && k < tile.depth; k += SHORT_DEPTH) {
    Accumulator part;
    clear_sums(&part);
    a.first_k = b.first_k = tile.first_k + k;
    multiply(pipeline, &part, a, b, min(tile.depth - k, SHORT_DEPTH));
    add_sums(&sums, &part);
  }
  if (pipeline->is_consumer) finish_tile(job, &sums, &early, held, group, tile, share);
}

#if PERSISTENT_TILES
#include "gemm/queue.cl"

#if GEMM_MAPS < 2 * (MESSAGES + 1)
#error "A map would be overwritten while a tile still uses it."
#endif

INLINE void make_group_maps(Pipeline* pipeline, const Job* job, int group, int generation) {
  renew_maps(pipeline);
  if (!A_GATHERED) make_tensor_map(pipeline, tensor_a(job, group_of(&job->groups, group), generation), TRAITS_A);
  make_tensor_map(pipeline, tensor_b(job, group_of(&job->groups, group), generation), TRAITS_B);
}

INLINE Tile broadcast_tile(Pipeline* pipeline, Tile tile, int* ticket, bool sends) {
  const int8 message = broadcast(pipeline,
                                 (int8)(tile.group, tile.first_row, tile.end_row, tile.first_column, tile.has_all_rows,
                                        tile.first_k, tile.depth, *ticket),
                                 sends);
  *ticket = message.s7;
  return (Tile){message.s0, message.s1, message.s2, message.s3, message.s4, message.s5, message.s6};
}

// A shallow tile is over before a ticket could be drawn, so those are dealt out in turn.
INLINE bool is_dealt(const Job* job) { return !LISTED && job->groups.launch.ragged.k <= LAST_BLOCKS * TILE_K; }

// Finding a tile takes microseconds, so one warp does nothing else.
INLINE void announce_tiles(Pipeline* pipeline, const Job* job) {
  const Queue queue = count_tiles(&job->groups);
  const bool dealt = is_dealt(job);
  int announced = 0;
  for (uint ticket = get_group_id(0); ticket < tickets_of(queue);
       ticket = dealt ? ticket + get_num_groups(0) : draw_ticket(queue, job->counters)) {
    Tile tile = tile_of_ticket(&job->groups, queue, ticket / queue.splits);
    if (is_empty(tile)) continue;
    const int end = min(tile.first_column + run_columns(&job->groups, tile.depth), job->groups.launch.ragged.n);
    do {
      broadcast_tile(pipeline, tile, (int*)&ticket, elect_lane());
      if (!dealt) await_nearly_loaded(pipeline, announced++);
      tile.first_column += TILE_COLUMNS;
    } while (RAGGED_DEPTH && tile.first_column < end);
  }
  broadcast_tile(pipeline, (Tile){0, 0, 0, 0}, &announced, elect_lane());
}

INLINE void compute_tiles(Pipeline* pipeline, const Job* job) {
  if (in_last_warp(pipeline)) {
    announce_tiles(pipeline, job);
    return;
  }
  pipeline->is_followed = !is_dealt(job);
  Held held = {0};
  pipeline->held = &held;
  if (!LISTED) make_group_maps(pipeline, job, 0, 0);
  for (int generation = 0;; generation = LISTED ? (generation + 1) % (GEMM_MAPS / 2) : 0) {
    int ticket = 0;
    const Tile tile = broadcast_tile(pipeline, (Tile){0, 0, 0, 0}, &ticket, false);
    if (is_empty(tile)) break;
    if (LISTED) make_group_maps(pipeline, job, tile.group, generation);
    compute_tile(pipeline, job, &held, with_depth(&job->groups, tile, ticket % splits_of(&job->groups)), generation,
                 ticket);
  }
  finish_chores(pipeline, 0);
}

#else
#include "gemm/search.cl"

INLINE void compute_tiles(Pipeline* pipeline, const Job* job) {
  const int splits = splits_of(&job->groups), number = (int)WORK_GROUP_NUMBER / splits;
  const Tile tile = find_tile(&job->groups, number);
  if (is_empty(tile)) return;
  Held nothing;
  compute_tile(pipeline, job, &nothing, with_depth(&job->groups, tile, (int)WORK_GROUP_NUMBER % splits), 0,
               WORK_GROUP_NUMBER);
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
  IN_EACH_ROLE(&memory.blocks, compute_tiles(pipeline, &job));
}
