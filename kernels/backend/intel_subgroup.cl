// The tile product on Intel's ordinary lanes. Each value of B is loaded by one lane and shuffled to the others, which
// costs nothing: an instruction can read one element of a register in all its lanes.

#define LANE_DEPTH 1
#define STEP_FRAGMENTS 1
#include "backend/intel.cl"

INLINE Run widen_fragment(Fragment fragment) {
#if OPERAND_TYPE == F32
  return as_float8(fragment);
#else
  return widen(as_uint4(fragment), OPERAND_TYPE);
#endif
}

// The first PIECE values count.
INLINE RunValues widen_piece(uint4 piece) {
  const RunValues values = {OPERAND_TYPE == F32 ? (Run)(as_float4(piece), (float4)0) : widen(piece, OPERAND_TYPE)};
  return values;
}

INLINE void multiply_step(Accumulator* sums, local const uint4* step, const Columns* columns) {
  Run own[ITEM_RUNS];
  UNROLL
  for (int run = 0; run < ITEM_RUNS; ++run) own[run] = widen_fragment(columns[run].first);
  UNROLL
  for (int i = 0; i < STEP_DEPTH / PIECE * ITEM_ROWS; ++i) {
    const int first_k = i / ITEM_ROWS * PIECE, row = i % ITEM_ROWS;
    const RunValues factors = widen_piece(staged_piece(step, row, first_k));
    UNROLL
    for (int j = 0; j < PIECE * ITEM_RUNS; ++j) {
      const int k = j / ITEM_RUNS, run = j % ITEM_RUNS;
      sums->runs[row][run] =
          fma((Run)factors.at[k], intel_sub_group_shuffle(own[run], first_k + k), sums->runs[row][run]);
    }
  }
}
