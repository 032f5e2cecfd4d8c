// The tile product in OpenCL C 1.2, for any device. Blocks pass through registers into local memory as float, k by k,
// and each work-item accumulates a small outer product.
//
// A sub-group's lanes form a grid 8 wide. Each holds ITEM_ROWS neighbouring rows, and 4 neighbouring columns of every
// strip of 32.

#define VECTOR_SIZE 4
#include "arch/generic.cl"
#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "common/operand.cl"

#define LANES_N 8
#define ITEM_ROWS (SG_TILE_M / (SUB_GROUP_SIZE / LANES_N))
#define ITEM_VECTORS (SG_TILE_N / (LANES_N * VECTOR_SIZE))
#define UNROLL_TILE UNROLL

// The padding spreads a transposing store over the banks.
#define PITCH(lines) ((lines) + VECTOR_SIZE)
#define ITEM_CHUNKS(lines) CEIL_DIV(BLOCK_CHUNKS(lines), COMPUTING_ITEMS)

// The larger comes first, since Oclgrind 21.10 holds every member of a union around this to the first array's bounds.
typedef struct {
  Vector b[STAGES][TILE_K * PITCH(TILE_N) / VECTOR_SIZE];
  Vector a[STAGES][TILE_K * PITCH(TILE_M) / VECTOR_SIZE];
} TileMemory;

#include "backend/one_role.cl"
#include "backend/plain_sums.cl"

INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + lane() / LANES_N * ITEM_ROWS + row; }
INLINE int item_column(void) { return lane() % LANES_N * VECTOR_SIZE; }

INLINE void start_cursors(Cursor* cursors, Operand operand, OperandTraits traits) {
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(traits.lines); ++i) {
    const int chunk = i * COMPUTING_ITEMS + item_id();
    cursors[i] = start_cursor(operand, traits, chunk % BLOCK_CHUNKS(traits.lines));
    if (chunk >= BLOCK_CHUNKS(traits.lines)) cursors[i].lines = 0;
  }
}

INLINE void fetch_block(uint4* chunks, const Cursor* cursors, Operand operand, OperandTraits traits, int k, int depth) {
  const bool whole = has_whole_chunks(operand, traits, k, depth);
  // With the operand's own count as its bound, NVIDIA's compiler leaves this loop rolled and the chunks in memory.
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(LARGER(TILE_M, TILE_N)); ++i) {
    if (i < ITEM_CHUNKS(traits.lines)) {
      const Chunk chunk = chunk_at(cursors[i], operand, traits, i * COMPUTING_ITEMS + item_id(), k, depth);
      chunks[i] = !whole                 ? load_chunk(chunk, traits.aligned)
                  : cursors[i].lines > 0 ? *(global const uint4*)chunk.data
                                         : (uint4)0;
    }
  }
}

INLINE void stage_vector(local Vector* block, OperandTraits traits, int line, int k, Vector vector) {
  const int pitch = PITCH(traits.lines);
  if (!traits.k_major) {
    block[(k * pitch + line) / VECTOR_SIZE] = vector;
    return;
  }
  const VectorValues values = {vector};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) ((local float*)block)[(k + i) * pitch + line] = values.at[i];
}

INLINE void stage_block(local Vector* block, const uint4* chunks, OperandTraits traits) {
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(traits.lines); ++i) {
    const int chunk = i * COMPUTING_ITEMS + item_id();
    if (BLOCK_CHUNKS(traits.lines) % COMPUTING_ITEMS != 0 && chunk >= BLOCK_CHUNKS(traits.lines)) continue;
    const int line = chunk_line(traits, chunk), k = chunk_k(traits, chunk);
    if (OPERAND_TYPE == F32) {
      stage_vector(block, traits, line, k, as_float4(chunks[i]));
    } else {
      stage_vector(block, traits, line, k, widen(chunks[i].lo, OPERAND_TYPE));
      stage_vector(block, traits, traits.k_major ? line : line + VECTOR_SIZE, traits.k_major ? k + VECTOR_SIZE : k,
                   widen(chunks[i].hi, OPERAND_TYPE));
    }
  }
}

INLINE void multiply_block(Accumulator* sums, local const Vector* a_block, local const Vector* b_block) {
  const int first_k = k_slice() * (TILE_K / K_SLICES);
  local const float* a = (local const float*)a_block + first_k * PITCH(TILE_M) + item_row(0);
  local const Vector* b = b_block + (first_k * PITCH(TILE_N) + sub_group_n() * SG_TILE_N + item_column()) / VECTOR_SIZE;
  UNROLL
  for (int k = 0; k < TILE_K / K_SLICES; ++k) {
    VectorValues rows[CEIL_DIV(ITEM_ROWS, VECTOR_SIZE)];
    UNROLL
    for (int row = 0; row < ITEM_ROWS; ++row) {
      local const float* value = a + k * PITCH(TILE_M) + row;
      if (ITEM_ROWS % VECTOR_SIZE != 0) {
        rows[row / VECTOR_SIZE].at[row % VECTOR_SIZE] = *value;
      } else if (row % VECTOR_SIZE == 0) {
        rows[row / VECTOR_SIZE].vector = *(local const Vector*)value;
      }
    }
    UNROLL
    for (int vector = 0; vector < ITEM_VECTORS; ++vector) {
      const Vector columns = b[k * PITCH(TILE_N) / VECTOR_SIZE + vector * LANES_N];
      UNROLL
      for (int row = 0; row < ITEM_ROWS; ++row) {
        sums->vectors[vector_index(row, vector)] = multiply_add((Vector)rows[row / VECTOR_SIZE].at[row % VECTOR_SIZE],
                                                                columns, sums->vectors[vector_index(row, vector)]);
      }
    }
  }
}

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  Cursor a_cursors[ITEM_CHUNKS(TILE_M)], b_cursors[ITEM_CHUNKS(TILE_N)];
  uint4 a_chunks[ITEM_CHUNKS(TILE_M)], b_chunks[ITEM_CHUNKS(TILE_N)];
  start_cursors(a_cursors, a, TRAITS_A);
  start_cursors(b_cursors, b, TRAITS_B);
  fetch_block(a_chunks, a_cursors, a, TRAITS_A, 0, depth);
  fetch_block(b_chunks, b_cursors, b, TRAITS_B, 0, depth);
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = k / TILE_K % STAGES;
    stage_block(memory->a[stage], a_chunks, TRAITS_A);
    stage_block(memory->b[stage], b_chunks, TRAITS_B);
    barrier(CLK_LOCAL_MEM_FENCE);  // The block is whole, and everyone has left the one before.
    fetch_block(a_chunks, a_cursors, a, TRAITS_A, k + TILE_K, depth);
    fetch_block(b_chunks, b_cursors, b, TRAITS_B, k + TILE_K, depth);
    multiply_block(sums, memory->a[stage], memory->b[stage]);
    if (STAGES == 1) barrier(CLK_LOCAL_MEM_FENCE);  // The only stage is free.
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
