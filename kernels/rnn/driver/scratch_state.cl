// The state of the drivers that keep it in scratch memory, and how a phase moves it on.
//
// Each of these is [copies, cells, batch, hidden_pitch], and the second OPERANDS times as wide:
//   values    VALUES copies in f32, updated in place
//   operands  OPERAND_COPIES copies in the operand type, for the products to read: a ring of states; with two phases,
//             the second's operand; and with resets, which the layer above must not see, a ring of outputs

#include "rnn/phase.cl"

#define SECOND_COPY RNN_STATE_RING

typedef struct {
  int layer, direction;
  int phase_index;  // Counted from the start of the sequence.
} Moment;

INLINE int step_of(Moment at) { return at.phase_index / PHASES; }
INLINE int phase_of(Moment at) { return at.phase_index % PHASES; }

// The operand copies that hold the state before a step, and its output.
INLINE int copy_before(int step) { return step % RNN_STATE_RING; }
INLINE int output_copy(int step) { return copy_before(step + 1) + (HAS_RESETS ? OPERAND_COPIES - RNN_STATE_RING : 0); }

INLINE int scratch_matrix(const Rnn* rnn, int copy, int cell) { return copy * rnn->pass.packing.cells + cell; }

INLINE long scratch_index(const Rnn* rnn, int copy, int cell, int row, int unit) {
  return ((long)scratch_matrix(rnn, copy, cell) * rnn->pass.batch + row) * rnn->pass.packing.hidden_pitch + unit;
}

INLINE void store_operand(const Rnn* rnn, int copy, int cell, int row, int unit, PhaseOperand operand) {
  UNROLL
  for (int plane = 0; plane < OPERANDS; ++plane) {
    const long index = OPERANDS * scratch_index(rnn, copy, cell, row, 0) + plane * units_of(rnn) + unit;
    store_vector(rnn->scratch + rnn->pass.operands_start, index, OPERAND_TYPE, VECTOR_SIZE, true, operand.of[plane]);
  }
}

INLINE void store_values(const Rnn* rnn, int count, int cell, int row, int unit, Values values) {
  UNROLL
  for (int i = 0; i < VALUES; ++i) {
    if (i >= count) continue;
    store_vector(rnn->scratch + rnn->pass.values_start, scratch_index(rnn, i, cell, row, unit), F32, VECTOR_SIZE, true,
                 values.of[i]);
  }
}

// Before step 0, at any site. Later launches find theirs in the ring.
INLINE PhaseOperand starting_operand(const Rnn* rnn, Values values) { return first_operand(rnn, (Site){0}, 0, values); }

// Whether `begin` has found the longest row of each tile, and written zeros for the steps past each row's end. Tiles
// then leave out the steps in which all their rows have ended.
INLINE bool is_measured(const Rnn* rnn) { return SKIPS_ENDED && rnn->pass.control_start != 0; }
INLINE global int* longest_rows(const Rnn* rnn) { return (global int*)(rnn->scratch + rnn->pass.control_start); }

// `step` is the one that these states come before.
INLINE void store_states(const Rnn* rnn, int cell, int step, int row, int unit, Values values, PhaseOperand operand) {
  const bool may_be_last = step == rnn->pass.total_steps || (is_measured(rnn) && step == max(length_of(rnn, row), 0));
  // The other order spills: forward on RDNA, and backward on Xe-LP.
  if (!BACKWARD && may_be_last) store_final_states(rnn, cell, row, unit, VECTOR_SIZE, values);
  store_operand(rnn, copy_before(step), cell, row, unit, operand);
  store_values(rnn, STATES, cell, row, unit, values);
  if (BACKWARD && may_be_last) store_final_states(rnn, cell, row, unit, VECTOR_SIZE, values);
}

INLINE Values load_values(const Rnn* rnn, Moment at, int row, int unit) {
  const int cell = cell_index(rnn, at.layer, at.direction);
  Values values;
  UNROLL
  for (int i = 0; i < VALUES; ++i) {
    values.of[i] = i < STATES || phase_of(at) == 1
                       ? load_vector(rnn->scratch + rnn->pass.values_start, scratch_index(rnn, i, cell, row, unit), F32,
                                     VECTOR_SIZE, true)
                       : (Vector)0.0f;
  }
  return values;
}

// Finishes a phase for one vector of units that exist.
INLINE void advance_state(const Rnn* rnn, Moment at, int row, int unit, Terms terms, Values values) {
  const int cell = cell_index(rnn, at.layer, at.direction), step = step_of(at);
  UNROLL
  for (int term = SUMS; term < TERMS; ++term) terms.of[term] = load_term(rnn, cell, term, unit);
  const Site site = {cell, at.direction, row, unit, VECTOR_SIZE};
  const PhaseEnd end =
      end_phase(phase_of(at), terms, &values, fetch_step_input(rnn, site, step, length_of(rnn, row), 0));
  record_phase(rnn, site, step, phase_of(at), &end);
  if (phase_of(at) < PHASES - 1) {
    store_values(rnn, VALUES, cell, row, unit, values);
    store_operand(rnn, SECOND_COPY, cell, row, unit, end.operand);
    return;
  }
  store_states(rnn, cell, step + 1, row, unit, values, end.operand);
  if (BACKWARD) return;
  const bool on_top = at.layer == rnn->pass.layers - 1;
  if (HAS_RESETS && !on_top) store_operand(rnn, output_copy(step), cell, row, unit, (PhaseOperand){{end.output}});
  if (rnn->y && on_top && has_unit(rnn, 0, unit)) {
    store_vector(rnn->y, y_index(rnn, at.direction, time_of(rnn, at.direction, step), row, unit), OPERAND_TYPE,
                 state_width(rnn, 0) - unit, OUTPUT_ALIGNED, end.output);
  }
}
