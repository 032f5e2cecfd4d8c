// The tile product in OpenCL C 1.2, for any device. Blocks pass through registers into local memory as float, k by k,
// and each work-item accumulates a small outer product.
//
// A sub-group's lanes form a grid 8 wide. Each holds ITEM_ROWS neighbouring rows, and 4 neighbouring columns of every
// strip of 32.

#define RUN 4
#include "backend/standard.cl"
#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "common/operand.cl"

#define LANES_N 8
#define ITEM_ROWS (SG_TILE_M / (SUB_GROUP_SIZE / LANES_N))
#define ITEM_RUNS (SG_TILE_N / (LANES_N * RUN))
#define UNROLL_TILE UNROLL

// The padding spreads a transposing store over the banks.
#define PITCH(lines) ((lines) + RUN)
#define ITEM_PIECES(lines) CEIL_DIV(BLOCK_PIECES(lines), COMPUTING_ITEMS)

// The larger comes first, since Oclgrind 21.10 holds every member of a union around this to the first array's bounds.
typedef struct {
  Run b[STAGES][TILE_K * PITCH(TILE_N) / RUN];
  Run a[STAGES][TILE_K * PITCH(TILE_M) / RUN];
} TileMemory;

#include "backend/one_role.cl"
#include "backend/plain_sums.cl"

INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + lane() / LANES_N * ITEM_ROWS + row; }
INLINE int item_column(void) { return lane() % LANES_N * RUN; }

INLINE void start_cursors(Cursor* cursors, Operand operand, Side side) {
  UNROLL
  for (int i = 0; i < ITEM_PIECES(side.lines); ++i) {
    const int piece = i * COMPUTING_ITEMS + item_id();
    cursors[i] = start_cursor(operand, side, piece % BLOCK_PIECES(side.lines));
    if (piece >= BLOCK_PIECES(side.lines)) cursors[i].lines = 0;
  }
}

INLINE void fetch_block(uint4* pieces, const Cursor* cursors, Operand operand, Side side, int k, int depth) {
  const bool whole = has_whole_pieces(operand, side, k, depth);
  // With the side's own count as its bound, NVIDIA's compiler leaves this loop rolled and the pieces in memory.
  UNROLL
  for (int i = 0; i < ITEM_PIECES(LARGER(TILE_M, TILE_N)); ++i) {
    if (i < ITEM_PIECES(side.lines)) {
      const Piece piece = piece_at(cursors[i], operand, side, i * COMPUTING_ITEMS + item_id(), k, depth);
      pieces[i] = !whole                 ? load_piece(piece, side.aligned)
                  : cursors[i].lines > 0 ? *(global const uint4*)piece.data
                                         : (uint4)0;
    }
  }
}

INLINE void stage_run(local Run* block, Side side, int line, int k, Run run) {
  const int pitch = PITCH(side.lines);
  if (!side.k_major) {
    block[(k * pitch + line) / RUN] = run;
    return;
  }
  const RunValues values = {run};
  UNROLL
  for (int i = 0; i < RUN; ++i) ((local float*)block)[(k + i) * pitch + line] = values.at[i];
}

INLINE void stage_block(local Run* block, const uint4* pieces, Side side) {
  UNROLL
  for (int i = 0; i < ITEM_PIECES(side.lines); ++i) {
    const int piece = i * COMPUTING_ITEMS + item_id();
    if (BLOCK_PIECES(side.lines) % COMPUTING_ITEMS != 0 && piece >= BLOCK_PIECES(side.lines)) continue;
    const int line = piece_line(side, piece), k = piece_k(side, piece);
    if (OPERAND_TYPE == F32) {
      stage_run(block, side, line, k, as_float4(pieces[i]));
    } else {
      stage_run(block, side, line, k, widen(pieces[i].lo, OPERAND_TYPE));
      stage_run(block, side, side.k_major ? line : line + RUN, side.k_major ? k + RUN : k,
                widen(pieces[i].hi, OPERAND_TYPE));
    }
  }
}

INLINE void multiply_block(Accumulator* sums, local const Run* a_block, local const Run* b_block) {
  const int first_k = k_slice() * (TILE_K / K_SLICES);
  local const float* a = (local const float*)a_block + first_k * PITCH(TILE_M) + item_row(0);
  local const Run* b = b_block + (first_k * PITCH(TILE_N) + sub_group_n() * SG_TILE_N + item_column()) / RUN;
  UNROLL
  for (int k = 0; k < TILE_K / K_SLICES; ++k) {
    RunValues rows[CEIL_DIV(ITEM_ROWS, RUN)];
    UNROLL
    for (int row = 0; row < ITEM_ROWS; ++row) {
      local const float* value = a + k * PITCH(TILE_M) + row;
      if (ITEM_ROWS % RUN != 0) {
        rows[row / RUN].at[row % RUN] = *value;
      } else if (row % RUN == 0) {
        rows[row / RUN].run = *(local const Run*)value;
      }
    }
    UNROLL
    for (int run = 0; run < ITEM_RUNS; ++run) {
      const Run columns = b[k * PITCH(TILE_N) / RUN + run * LANES_N];
      UNROLL
      for (int row = 0; row < ITEM_ROWS; ++row) {
        sums->runs[run_index(row, run)] =
            fma((Run)rows[row / RUN].at[row % RUN], columns, sums->runs[run_index(row, run)]);
      }
    }
  }
}

INLINE void multiply(Multiplier* multiplier, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = multiplier->memory;
  Cursor a_cursors[ITEM_PIECES(TILE_M)], b_cursors[ITEM_PIECES(TILE_N)];
  uint4 a_pieces[ITEM_PIECES(TILE_M)], b_pieces[ITEM_PIECES(TILE_N)];
  start_cursors(a_cursors, a, SIDE_A);
  start_cursors(b_cursors, b, SIDE_B);
  fetch_block(a_pieces, a_cursors, a, SIDE_A, 0, depth);
  fetch_block(b_pieces, b_cursors, b, SIDE_B, 0, depth);
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = k / TILE_K % STAGES;
    stage_block(memory->a[stage], a_pieces, SIDE_A);
    stage_block(memory->b[stage], b_pieces, SIDE_B);
    barrier(CLK_LOCAL_MEM_FENCE);  // The block is whole, and everyone has left the one before.
    fetch_block(a_pieces, a_cursors, a, SIDE_A, k + TILE_K, depth);
    fetch_block(b_pieces, b_cursors, b, SIDE_B, k + TILE_K, depth);
    multiply_block(sums, memory->a[stage], memory->b[stage]);
    if (STAGES == 1) barrier(CLK_LOCAL_MEM_FENCE);  // The only stage is free.
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
