// The multiplier on Intel's ordinary lanes. Each value of B is loaded by one lane and shuffled to the others, which
// costs nothing: an instruction can read one element of a register in all its lanes.

#define LANE_DEPTH 1
#define STEP_FRAGMENTS 1
#include "mma/intel_fragments.cl"

INLINE Vector widen_fragment(Fragment fragment) {
#if OPERAND_TYPE == F32
  return as_float8(fragment);
#else
  return widen(as_uint4(fragment), OPERAND_TYPE);
#endif
}

// The first CHUNK values count.
INLINE VectorValues widen_chunk(uint4 chunk) {
  const VectorValues values = {OPERAND_TYPE == F32 ? (Vector)(as_float4(chunk), (float4)0)
                                                   : widen(chunk, OPERAND_TYPE)};
  return values;
}

// The product of one chunk of A's depth. `own` is this lane's depth of each vector of columns.
INLINE void multiply_chunk(Accumulator* sums, int first_vector, local const uint4* step, const Vector* own,
                           int first_k) {
  UNROLL
  for (int row = 0; row < ITEM_ROWS; ++row) {
    const VectorValues factors = widen_chunk(staged_chunk(step, row, first_k));
    UNROLL
    for (int i = 0; i < CHUNK * STEP_VECTORS; ++i) {
      const int k = i / STEP_VECTORS, vector = i % STEP_VECTORS;
      const Vector shared = intel_sub_group_shuffle(own[vector], first_k + k);
      Vector* const sum = &sums->vectors[vector_index(row, first_vector + vector)];
      *sum = multiply_add((Vector)factors.at[k], shared, *sum);
    }
  }
}

INLINE void multiply_step(Accumulator* sums, int first_vector, local const uint4* step, const Columns* columns) {
  Vector own[STEP_VECTORS];
  UNROLL
  for (int vector = 0; vector < STEP_VECTORS; ++vector) own[vector] = widen_fragment(columns[vector].first);
#if SUB_GROUP_SIZE > 16
  NO_UNROLL  // A step this deep is too much code: Intel's CPU runtime takes many times as long to compile it.
#else
  UNROLL
#endif
  for (int first_k = 0; first_k < STEP_DEPTH; first_k += CHUNK) multiply_chunk(sums, first_vector, step, own, first_k);
}
