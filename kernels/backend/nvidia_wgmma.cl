// The tile product on Hopper, for aligned 16-bit operands. A sub-group is four warps, which multiply 64 rows by wgmma.
// Four further warps only load: they fill a ring of local memory, and run ahead into the next tile while the others
// finish this one. Both roles run the operation's code, so a work-group takes tile after tile.
//
// The first loading warp leads: it starts the tensor copies, for which the other three write the maps. A gathered A
// comes by cp.async, from the first two. The last is otherwise the operation's to use.
//
// Needs COMPUTING_REGISTERS and LOADING_REGISTERS: what a work-item of each role keeps, or 0 if all
// keep what they start with.

#define RUN 8
#include "backend/nvidia.cl"
#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "backend/nvidia_hopper.cl"
#include "common/operand.cl"

// The tile's bands of WGMMA_M rows are dealt out to the sub-groups in turn, so that a low tile still occupies them all.
#define SG_BANDS (SG_TILE_M / WGMMA_M)
#define ITEM_ROWS (2 * SG_BANDS)
#define ROW_GRAIN WGMMA_M
#define COPYING_ITEMS (2 * WARP)
#include "backend/nvidia_tile.cl"

#define WORK_GROUP_SIZE (COMPUTING_ITEMS + 4 * WARP)
#define TAKES_MANY_TILES

// ptxas lets registers change hands only if the build options limit them, and a required size overrides that limit.
#if COMPUTING_REGISTERS
#define TILE_KERNEL kernel
#define TAKE_COMPUTING_REGISTERS() TAKE_REGISTERS(COMPUTING_REGISTERS)
#define KEEP_LOADING_REGISTERS() GIVE_UP_REGISTERS(LOADING_REGISTERS)
#else
#define TILE_KERNEL kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1)))
#define TAKE_COMPUTING_REGISTERS()
#define KEEP_LOADING_REGISTERS()
#endif

#define LINE_BYTES (TILE_K * OPERAND_SIZE)
#define MESSAGES 2
#define MEETINGS (MESSAGES + 1)
#define MOST_MAPS 4

// A place in a ring is `full` once written, and `empty` once every reading warp has left it.
typedef struct __attribute__((aligned(1024))) {
  uchar a[STAGES][TILE_M * LINE_BYTES];
  uchar b[STAGES][TILE_N * LINE_BYTES];
  uint map_drafts[MOST_MAPS][MAP_BYTES / 4];
  int8 messages[MESSAGES];
  Barrier stage_full[STAGES], stage_empty[STAGES], message_full[MESSAGES], message_empty[MESSAGES];
  Barrier map_written[MOST_MAPS], tile_stored[MEETINGS], nearly_loaded;
} TileMemory;

typedef struct {
  int place, phase;
} RingPosition;

INLINE void advance(RingPosition* position, int places) {
  if (++position->place == places) position->place = 0, position->phase ^= 1;
}

typedef struct {
  local TileMemory* memory;
  int computes;
  RingPosition stage, message, stored;
  Bytes maps[MOST_MAPS];
  int described;
  int maps_acquired, maps_phase;
} Multiplier;

INLINE void init_rings(local TileMemory* memory) {
  if (item_id() == 0) {
    for (int i = 0; i < STAGES; ++i) {
      init_barrier(&memory->stage_full[i], 1 + (A_GATHERED ? COPYING_ITEMS : 0));
      init_barrier(&memory->stage_empty[i], COMPUTING_ITEMS / WARP);
    }
    for (int i = 0; i < MESSAGES; ++i) {
      init_barrier(&memory->message_full[i], 1);
      init_barrier(&memory->message_empty[i], WORK_GROUP_SIZE / WARP);
    }
    for (int i = 0; i < MOST_MAPS; ++i) init_barrier(&memory->map_written[i], 1);
    for (int i = 0; i < MEETINGS; ++i) init_barrier(&memory->tile_stored[i], COMPUTING_ITEMS / WARP);
    init_barrier(&memory->nearly_loaded, 1);
    fence_async_local();
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The barriers exist.
}

// Each role gets its own copy of the code, in which `computes` is a constant.
#define IN_EACH_ROLE(memory, call)                 \
  init_rings(memory);                              \
  if (from_lane(item_id(), 0) < COMPUTING_ITEMS) { \
    TAKE_COMPUTING_REGISTERS();                    \
    Multiplier role = {memory, true};              \
    Multiplier* const multiplier = &role;          \
    call;                                          \
  } else {                                         \
    KEEP_LOADING_REGISTERS();                      \
    Multiplier role = {memory, false};             \
    Multiplier* const multiplier = &role;          \
    call;                                          \
    if (A_GATHERED) await_all_copies();            \
  }

INLINE bool in_leading_warp(const Multiplier* multiplier) {
  return !multiplier->computes && item_id() < COMPUTING_ITEMS + WARP;
}

INLINE bool in_last_warp(const Multiplier* multiplier) {
  return !multiplier->computes && item_id() >= WORK_GROUP_SIZE - WARP;
}

// One loading work-item speaks for the work-group. Whole warps ask.
INLINE bool leads(const Multiplier* multiplier) { return in_leading_warp(multiplier) && elect_lane(); }

INLINE void leave(local Barrier* empty) {
  warp_barrier();
  if (warp_lane() == 0) arrive(empty);
}

// Every work-item gets the message of the one that `sends`, each when it is ready for it.
INLINE int8 broadcast(Multiplier* multiplier, int8 message, bool sends) {
  local TileMemory* memory = multiplier->memory;
  const RingPosition at = multiplier->message;
  if (sends) {
    await_phase(&memory->message_empty[at.place], at.phase ^ 1);
    memory->messages[at.place] = message;
    arrive(&memory->message_full[at.place]);
  }
  warp_barrier();
  await_phase(&memory->message_full[at.place], at.phase);
  message = memory->messages[at.place];
  leave(&memory->message_empty[at.place]);
  advance(&multiplier->message, MESSAGES);
  return message;
}

// The computing warps pass on without waiting, and another warp waits here until they have. Between two calls there is
// a broadcast, which keeps that warp from falling a whole ring behind.
INLINE void meet_after_tile(Multiplier* multiplier) {
  local Barrier* stored = &multiplier->memory->tile_stored[multiplier->stored.place];
  if (multiplier->computes) {
    leave(stored);
  } else {
    await_phase(stored, multiplier->stored.phase);
  }
  advance(&multiplier->stored, MEETINGS);
}

INLINE int band_row(int band) { return (band * SUB_GROUPS_M + sub_group_m()) * WGMMA_M; }
INLINE int item_row(int row) { return band_row(row / 2) + lane() / WARP * 16 + row % 2 * 8 + warp_lane() / 4; }

// One box takes all of a plain k-major B. Others are square.
INLINE int box_lines(Side side) { return side.is_b && side.k_major && !side.paired ? side.lines : BOX_WIDTH; }

INLINE int piece_place(Side side, int line, int k) {
  const int row = side.k_major ? line : line / BOX_WIDTH * BOX_WIDTH + k;
  const int column = side.k_major ? k : line % BOX_WIDTH;
  return row * LINE_BYTES + (column / PIECE ^ row % 8) * 16;
}

// Writing a map takes a microsecond, so each has a warp of its own.
INLINE void describe(Multiplier* multiplier, Tensor tensor, Side side) {
  const int which = multiplier->described++;
  multiplier->maps[which] = tensor.map;
  if (!multiplier->computes && item_id() / WARP == COMPUTING_ITEMS / WARP + 1 + which % 3) {
    const int3 sizes = side.k_major ? (int3)(tensor.depth, tensor.lines, tensor.matrices)
                                    : (int3)(tensor.lines, tensor.depth, tensor.matrices);
    write_map(tensor.map, multiplier->memory->map_drafts[which], tensor.data, sizes,
              (long2)(tensor.stride, tensor.matrix_stride) * OPERAND_SIZE, box_lines(side));
    leave(&multiplier->memory->map_written[which]);
  }
}

// Makes way for other tensors, once a product has used the maps. Theirs must lie elsewhere until that product is over,
// which is certain MESSAGES + 1 broadcasts later.
INLINE void forget_maps(Multiplier* multiplier) { multiplier->described = multiplier->maps_acquired = 0; }

INLINE void acquire_maps(Multiplier* multiplier) {
  if (multiplier->maps_acquired) return;
  UNROLL
  for (int which = 0; which < MOST_MAPS; ++which) {
    if (which >= multiplier->described) continue;
    await_phase(&multiplier->memory->map_written[which], multiplier->maps_phase);
    acquire_map(multiplier->maps[which]);
  }
  multiplier->maps_acquired = true;
  multiplier->maps_phase ^= 1;
}

// Boxes of A that hold no row of the tile stay away.
INLINE int wanted_rows(Operand a) { return min(ROUND_UP(a.end - a.first, BOX_WIDTH), TILE_M); }

INLINE void copy_boxes(local uchar* block, Operand operand, Side side, int lines, int k, local Barrier* full) {
  UNROLL
  for (int line = 0; line < side.lines; line += box_lines(side)) {
    if (line > 0 && line >= lines) break;
    const int index = find_line(operand, side, line).index, depth = operand.first_k + k;
    const int3 corner = side.k_major ? (int3)(depth, index, operand.matrix) : (int3)(index, depth, operand.matrix);
    copy_box(block + line * LINE_BYTES, operand.tensor.map, corner, operand.passing, full);
  }
}

// Waits until the leader has only a few blocks of a product left to load: time enough to find the next tile, and not so
// early that another work-group would be free for it sooner. Products count from zero.
#define LAST_BLOCKS 6
INLINE void await_nearly_loaded(const Multiplier* multiplier, int product) {
  await_phase(&multiplier->memory->nearly_loaded, product % 2);
}

INLINE void load_blocks(Multiplier* multiplier, Operand a, Operand b, int depth) {
  local TileMemory* memory = multiplier->memory;
  Cursor a_cursors[A_GATHERED ? ITEM_PIECES(TILE_M) : 1];
  if (A_GATHERED) start_cursors(a_cursors, a, SIDE_A);
  const int mapped_rows = A_GATHERED ? 0 : wanted_rows(a);
  const int last_blocks_k = max(CEIL_DIV(depth, TILE_K) - LAST_BLOCKS, 0) * TILE_K;
  if (in_leading_warp(multiplier)) acquire_maps(multiplier);
  if (depth == 0 && leads(multiplier)) arrive(&memory->nearly_loaded);
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = multiplier->stage.place;
    local Barrier* full = &memory->stage_full[stage];
    await_phase(&memory->stage_empty[stage], multiplier->stage.phase ^ 1);
    if (leads(multiplier)) {
      if (k == last_blocks_k) arrive(&memory->nearly_loaded);
      arrive_expecting(full, (mapped_rows + TILE_N) * LINE_BYTES);
      copy_boxes(memory->b[stage], b, SIDE_B, TILE_N, k, full);
      if (!A_GATHERED) copy_boxes(memory->a[stage], a, SIDE_A, mapped_rows, k, full);
    }
    if (A_GATHERED) {
      copy_block(memory->a[stage], a_cursors, a, SIDE_A, k, depth);
      arrive_after_copies(full);
    }
    advance(&multiplier->stage, STAGES);
  }
}

INLINE ulong describe_step(local const uchar* block, Side side, int line, int step) {
  const int step_bytes = side.k_major ? WGMMA_K * OPERAND_SIZE : WGMMA_K * LINE_BYTES;
  return matrix_descriptor(block + line * LINE_BYTES) + step * step_bytes / 16;
}

INLINE void hold_sums(Accumulator* sums, int bands) {
  UNROLL
  for (int band = 0; band < bands; ++band) hold(sums->at[band]);
}

INLINE void multiply_blocks(Multiplier* multiplier, Accumulator* sums, int bands, int depth) {
  local TileMemory* memory = multiplier->memory;
  int previous = -1;
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = multiplier->stage.place;
    await_phase(&memory->stage_full[stage], multiplier->stage.phase);
    if (A_GATHERED) fence_async_local();
    hold_sums(sums, bands);
    open_product_group();
    UNROLL
    for (int step = 0; step < TILE_K / WGMMA_K; ++step) {
      UNROLL
      for (int band = 0; band < bands; ++band) {
        start_product(sums->at[band], describe_step(memory->a[stage], SIDE_A, band_row(band), step),
                      describe_step(memory->b[stage], SIDE_B, sub_group_n() * SG_TILE_N, step));
      }
    }
    close_product_group();
    await_all_but_last_product_group();
    if (previous >= 0) leave(&memory->stage_empty[previous]);
    previous = stage;
    advance(&multiplier->stage, STAGES);
  }
  await_product_groups();
  hold_sums(sums, bands);
  if (previous >= 0) leave(&memory->stage_empty[previous]);
}

// A sub-group without rows leaves the tensor cores to the others.
INLINE void skip_blocks(Multiplier* multiplier, int depth) {
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    await_phase(&multiplier->memory->stage_full[multiplier->stage.place], multiplier->stage.phase);
    leave(&multiplier->memory->stage_empty[multiplier->stage.place]);
    advance(&multiplier->stage, STAGES);
  }
}

INLINE void multiply(Multiplier* multiplier, Accumulator* sums, Operand a, Operand b, int depth) {
  if (!multiplier->computes) {
    if (item_id() < COMPUTING_ITEMS + (A_GATHERED ? COPYING_ITEMS : WARP)) load_blocks(multiplier, a, b, depth);
  } else if (band_row(SG_BANDS - 1) < wanted_rows(a)) {
    multiply_blocks(multiplier, sums, SG_BANDS, depth);
  } else if (SG_BANDS > 1 && band_row(0) < wanted_rows(a)) {
    multiply_blocks(multiplier, sums, 1, depth);
  } else {
    skip_blocks(multiplier, depth);
  }
}
