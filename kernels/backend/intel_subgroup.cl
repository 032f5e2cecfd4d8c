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

// The product of one piece of A's depth. `own` is this lane's depth of each run of columns.
INLINE void multiply_piece(Accumulator* sums, local const uint4* step, const Run* own, int first_k) {
  UNROLL
  for (int row = 0; row < ITEM_ROWS; ++row) {
    const RunValues factors = widen_piece(staged_piece(step, row, first_k));
    UNROLL
    for (int i = 0; i < PIECE * ITEM_RUNS; ++i) {
      const int k = i / ITEM_RUNS, run = i % ITEM_RUNS;
      const Run shared = intel_sub_group_shuffle(own[run], first_k + k);
      sums->runs[run_index(row, run)] = fma((Run)factors.at[k], shared, sums->runs[run_index(row, run)]);
    }
  }
}

INLINE void multiply_step(Accumulator* sums, local const uint4* step, const Columns* columns) {
  Run own[ITEM_RUNS];
  UNROLL
  for (int run = 0; run < ITEM_RUNS; ++run) own[run] = widen_fragment(columns[run].first);
#if SUB_GROUP_SIZE > 16
  NO_UNROLL  // A step this deep is too much code: Intel's CPU runtime takes many times as long to compile it.
#else
  UNROLL
#endif
  for (int first_k = 0; first_k < STEP_DEPTH; first_k += PIECE) multiply_piece(sums, step, own, first_k);
}
