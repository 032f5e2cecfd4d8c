// The multiplier in OpenCL C 1.2, for any device. Blocks lie in local memory as float, k by k, and each work-item
// accumulates a small outer product.
//
// A sub-group's lanes form a grid 8 wide. Each holds ITEM_ROWS neighbouring rows, and 4 neighbouring columns of every
// strip of 32.
//
// Needs TILE_K, STAGES and BLOCK_PADDING: the floats after each k, which spread a transposing store over the banks.

#include "format/operand.cl"

#define LANES_N 8
#define ITEM_ROWS (SG_TILE_M / (SUB_GROUP_SIZE / LANES_N))
#define ITEM_VECTORS (SG_TILE_N / (LANES_N * VECTOR_SIZE))
#define UNROLL_TILE UNROLL

#define PITCH(lines) ((lines) + BLOCK_PADDING)
typedef Vector BlockData;

// The larger comes first, since Oclgrind 21.10 holds every member of a union around this to the first array's bounds.
typedef struct {
  Vector b[STAGES][TILE_K * PITCH(TILE_N) / VECTOR_SIZE];
  Vector a[STAGES][TILE_K * PITCH(TILE_M) / VECTOR_SIZE];
} TileMemory;

#include "mma/plain_sums.cl"

INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + lane() / LANES_N * ITEM_ROWS + row; }
INLINE int item_column(void) { return lane() % LANES_N * VECTOR_SIZE; }

#define STAGES_FLOATS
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

INLINE void stage_chunk(local Vector* block, OperandTraits traits, int line, int k, uint4 bits) {
  if (OPERAND_TYPE == F32) {
    stage_vector(block, traits, line, k, as_float4(bits));
  } else {
    stage_vector(block, traits, line, k, widen(bits.lo, OPERAND_TYPE));
    stage_vector(block, traits, traits.k_major ? line : line + VECTOR_SIZE, traits.k_major ? k + VECTOR_SIZE : k,
                 widen(bits.hi, OPERAND_TYPE));
  }
}

// AMD's compiler lifts all the loads of an unrolled block to its top, and spills them.
#ifdef __AMDGCN__
#define UNROLL_DEPTH _Pragma("unroll 8")
#else
#define UNROLL_DEPTH UNROLL
#endif

INLINE void multiply_block(Accumulator* sums, local const Vector* a_block, local const Vector* b_block) {
  const int first_k = k_slice() * (TILE_K / K_SLICES);
  local const float* a = (local const float*)a_block + first_k * PITCH(TILE_M) + item_row(0);
  local const Vector* b = b_block + (first_k * PITCH(TILE_N) + sub_group_n() * SG_TILE_N + item_column()) / VECTOR_SIZE;
  UNROLL_DEPTH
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
