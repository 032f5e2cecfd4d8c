// The multiplier on Intel's XMX units, for f16 and bf16, at sub-group size 8 or 16.
//
// The instruction (cl_intel_subgroup_matrix_multiply_accumulate) gives each lane one column of an 8 x SUB_GROUP_SIZE
// product, 16 deep. Here it computes the transposed product, so that the lane gets a vector of one row:
//
//   first operand    a fragment of B, as in intel_fragments.cl
//   second operand   word j of lane l holds row l of A at depth 2j in its low half, and 2j + 1 in its high half
//   sums             component c of lane l holds row l, column c

#define MMA_K 16
#define LANE_DEPTH (MMA_K / SUB_GROUP_SIZE)
#define STEP_FRAGMENTS 2
#include "mma/intel_fragments.cl"

#if SUB_GROUP_SIZE == 8
#define as_first_operand as_int8
#else
#define as_first_operand as_short8
#endif

INLINE Vector multiply_fragment(Fragment columns, int8 row, Vector sums) {
  if (OPERAND_TYPE == F16) return intel_sub_group_f16_f16_matrix_mad_k16(as_first_operand(columns), row, sums);
  return intel_sub_group_bf16_bf16_matrix_mad_k16(as_first_operand(columns), row, sums);
}

INLINE void multiply_step(Accumulator* sums, int first_vector, local const uint4* step, const Columns* columns) {
  UNROLL
  for (int i = 0; i < STEP_FRAGMENTS * ITEM_ROWS; ++i) {
    const int fragment = i / ITEM_ROWS, row = i % ITEM_ROWS, k = fragment * MMA_K;
    const int8 factors = as_int8((uint8)(staged_chunk(step, row, k), staged_chunk(step, row, k + CHUNK)));
    UNROLL
    for (int vector = 0; vector < STEP_VECTORS; ++vector) {
      Vector* const sum = &sums->vectors[vector_index(row, first_vector + vector)];
      *sum = multiply_fragment(fragment == 0 ? columns[vector].first : columns[vector].deeper, factors, *sum);
    }
  }
}
