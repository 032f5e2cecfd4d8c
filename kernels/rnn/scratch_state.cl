// The state of the strategies that keep it in scratch memory, and how a tick moves it on.
//
// Each of these is [cells, batch, hidden_pitch]:
//   state     f32, updated in place
//   operands  GRU_OPERAND_COPIES copies in the operand type, for the products to read
//   saved     reset-before only: the update and input candidate sums in f32, from one phase to the next

#include "rnn/pass.cl"

#include "rnn/gates.cl"

#define RESET_COPY GRU_STATE_RING

typedef struct {
  int layer, direction;
  int tick;  // Counted from the start of the sequence.
} Moment;

INLINE int step_of(Moment at) { return at.tick / PHASES; }
INLINE int phase_of(Moment at) { return at.tick % PHASES; }

// The operand copy that holds the state before a step.
INLINE int copy_before(int step) { return step % GRU_STATE_RING; }

INLINE int scratch_matrix(const Gru* gru, int copy, int cell) { return copy * gru->pass.packing.cells + cell; }

INLINE long scratch_index(const Gru* gru, int copy, int cell, int row, int unit) {
  return ((long)scratch_matrix(gru, copy, cell) * gru->pass.batch + row) * gru->pass.packing.hidden_pitch + unit;
}

INLINE Vector load_scratch(const Gru* gru, long start, int copy, int cell, int row, int unit) {
  return load_vector(gru->scratch + start, scratch_index(gru, copy, cell, row, unit), F32, VECTOR_SIZE, true);
}

INLINE void store_scratch(const Gru* gru, long start, int type, int copy, int cell, int row, int unit, Vector value) {
  store_vector(gru->scratch + start, scratch_index(gru, copy, cell, row, unit), type, VECTOR_SIZE, true, value);
}

// `step` is the one that this state comes before.
INLINE void store_operand(const Gru* gru, int cell, int step, int row, int unit, Vector state) {
  store_scratch(gru, gru->pass.operands_start, OPERAND_TYPE, copy_before(step), cell, row, unit, state);
}

INLINE void store_state(const Gru* gru, int cell, int step, int row, int unit, Vector state) {
  if (step == gru->pass.total_steps) store_h_n(gru, cell, row, unit, VECTOR_SIZE, state);
  store_scratch(gru, gru->pass.state_start, F32, 0, cell, row, unit, state);
  store_operand(gru, cell, step, row, unit, state);
}

INLINE Vector load_state(const Gru* gru, Moment at, int row, int unit) {
  return load_scratch(gru, gru->pass.state_start, 0, cell_index(gru, at.layer, at.direction), row, unit);
}

// Finishes a tick for one run of units that exist. A second phase reads only the recurrent candidate sum.
INLINE void advance_state(const Gru* gru, Moment at, int row, int unit, GateSums sums, Vector state) {
  const int cell = cell_index(gru, at.layer, at.direction), time = time_of(gru, at.direction, step_of(at));
  if (phase_of(at) == 1) {
    sums.of[UPDATE] = load_scratch(gru, gru->pass.saved_start, 0, cell, row, unit);
    sums.of[INPUT_CANDIDATE] = load_scratch(gru, gru->pass.saved_start, 1, cell, row, unit);
  }
  const Gates gates = gru_gates(sums, state, attention_at(gru, time, row));
  if (phase_of(at) < PHASES - 1) {
    store_scratch(gru, gru->pass.saved_start, F32, 0, cell, row, unit, sums.of[UPDATE]);
    store_scratch(gru, gru->pass.saved_start, F32, 1, cell, row, unit, sums.of[INPUT_CANDIDATE]);
    store_scratch(gru, gru->pass.operands_start, OPERAND_TYPE, RESET_COPY, cell, row, unit, gates.reset * state);
    return;
  }
  const bool live = time < length_of(gru, row);
  store_state(gru, cell, step_of(at) + 1, row, unit, live ? gates.state : state);
  if (gru->y && at.layer == gru->pass.layers - 1) {
    store_vector(gru->y, y_index(gru, at.direction, time, row, unit), OPERAND_TYPE, gru->pass.packing.hidden - unit,
                 OUTPUT_ALIGNED, live ? gates.state : (Vector)0.0f);
  }
}
