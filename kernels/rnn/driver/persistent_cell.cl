// A cell in the terms of a product of few rows: which weights each operand meets, and where they and x lie.
//
// Needs the macros of phase.cl and of the product; UNITS; HIDDEN, which is OPERANDS times that; STATE_SIZE: the depth
// of the other phase if there are two, and else HIDDEN; FIRST_GATES: those that a first phase multiplies h for;
// SECOND_START and INPUT_START, as in RnnPacking; INPUT: the widest input of the pass, or 0 if x holds the finished
// input products; and INPUT_LAST: 1 to multiply it after the state, as suits a stack's single step.

#define VECTOR_SIZE 2
#define PROJECTED (INPUT == 0)
#define LAYER_MEMBERS CEIL_DIV(UNITS, TILE_UNITS)
#define FIRST_DEPTH (BACKWARD ? HIDDEN : STATE_SIZE)
#define SECOND_DEPTH (BACKWARD ? STATE_SIZE : HIDDEN)

#include FEW_ROWS

#include "rnn/phase.cl"

// The weights of the operand that is waited for come first, and so are the first to stay on chip.
#define FIRST_SLOT (INPUT_LAST ? SLOTS(INPUT, GATES) : 0)
#define SECOND_SLOT (FIRST_SLOT + SLOTS(FIRST_DEPTH, FIRST_GATES))
#define INPUT_SLOT (INPUT_LAST ? 0 : SECOND_SLOT + SLOTS(SECOND_DEPTH, PHASES - 1))

#define INPUT_SOURCE ((Source){INPUT, INPUT, INPUT_START, 0, GATES, GATES - 1, INPUT_SLOT, false})
#define BELOW_SOURCE ((Source){STATE_SIZE, HIDDEN, INPUT_START, 0, GATES, GATES - 1, INPUT_SLOT, false})

INLINE Source recurrent_source(int phase, int step) {
  const bool mirrored = step % 2 != 0;
  if (PHASES == 1 || phase == 0)
    return (Source){FIRST_DEPTH, HIDDEN, 0, 0, FIRST_GATES, SUMS - 1, FIRST_SLOT, mirrored};
  return (Source){SECOND_DEPTH, HIDDEN, SECOND_START, GATES - 1, GATES, SUMS - 1, SECOND_SLOT, mirrored};
}

// A bit for each sum that a phase's products add to.
INLINE uint multiplied_sums(int phase) {
  return sums_of(recurrent_source(phase, 0)) | (phase == 0 && !PROJECTED ? sums_of(INPUT_SOURCE) : 0);
}

INLINE void hold_sources(Weights* weights, bool in_local) {
  hold_weights(weights, recurrent_source(0, 0), in_local);
  if (PHASES == 2) hold_weights(weights, recurrent_source(1, 0), in_local);
  hold_weights(weights, INPUT_SOURCE, in_local);
}

INLINE void load_weights(Weights* weights, local ProductMemory* memory, const Rnn* rnn, int cell, int first_unit) {
  weights->in_local = memory->weights.halves + item_id();
  UNROLL
  for (int tile = 0; tile < UNIT_TILES; ++tile) {
    // Units past the padding are never used, so the last stand in for them.
    const int unit = unit_in_tile(tile), last = ROUND_UP(UNITS, STRIP) - 2 + (unit & 1);
    const long column = packed_column(0, min(first_unit + unit, last));
    const long in_cell =
        B_K_MAJOR ? column * PACKED_DEPTH + first_k_of_item() : (long)first_k_of_item() * PACKED_COLUMNS + column;
    weights->packed[tile] = rnn->weights + ((long)cell * PACKED_COLUMNS * PACKED_DEPTH + in_cell) * OPERAND_SIZE;
  }
  hold_sources(weights, true);
  hold_sources(weights, false);
}

INLINE Rows input_rows(const Rnn* rnn, int direction, int first_row, Steps steps) {
  const Layout x = rnn->pass.x;
  const int matrix = x_matrix(rnn, direction, time_of(rnn, direction, rnn->pass.first_step + steps.first));
  const Rows rows = {rnn->x + index_in(x, matrix, first_row) * OPERAND_SIZE,
                     x.row_stride * OPERAND_SIZE,
                     (runs_backward(rnn, direction) ? -1 : 1) * x.matrix_stride * OPERAND_SIZE,
                     rnn->pass.batch - first_row,
                     rnn->pass.input,
                     steps.end - steps.first};
  return rows;
}
