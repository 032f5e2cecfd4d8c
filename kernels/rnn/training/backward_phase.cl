// The end of a phase against time. The values are the gradients of the states, and a phase has one sum: the gradients
// of the later step's sums times the recurrent weights. A second phase multiplies the gradient of h by the projection.
//
// Step s undoes step T - 1 - s of the training pass. One more step, which is skipped like a masked one, leaves the
// gradients of the initial states. The pass's x is dy, and its y the planes of workspace.cl.

#include "rnn/training/workspace.cl"

typedef struct {
  RowStep row;
  Record record;
  Loaded dy;
} StepInput;

INLINE int undone_step(const Rnn* rnn, int step) { return sequence_steps(rnn) - 1 - step; }

INLINE ConstBytes dy_of(const Rnn* rnn, Site at, int time) {
  return rnn->x +
         (index_in(rnn->pass.x, time, at.row) + at.direction * rnn->pass.dy_reverse_column + at.unit) * OPERAND_SIZE;
}

// Brings to the cache what is fetched `lead` steps after that of `time`.
INLINE void prefetch_step_input(const Rnn* rnn, Site at, int time, int lead) {
#ifdef HAS_WARPS
  const int later = runs_backward(rnn, at.direction) ? lead : -lead;
  ConstBytes record = record_of(rnn, at, time) + later * rnn->pass.workspace.matrix_stride * OPERAND_SIZE;
  UNROLL
  for (int field = 0; field < FIELDS; ++field) {
    if (at.unit < field_width(rnn, field)) prefetch_line(record + field_start(rnn, field) * OPERAND_SIZE);
  }
  if (rnn->x && at.unit < KNOWN_STATE_SIZE)
    prefetch_line(dy_of(rnn, at, time) + later * rnn->pass.x.matrix_stride * OPERAND_SIZE);
#endif
}

INLINE StepInput fetch_step_input(const Rnn* rnn, Site at, int step, int length, int prefetch_lead) {
  const int undone = undone_step(rnn, step), time = time_of(rnn, at.direction, undone);
  StepInput input = {{false, 0, 0, 0}};
  if (undone < 0) {
    input.row.next_reset = reset_before(rnn, at.direction, 0, at.row, length);
  } else if (at.units > 0) {
    input.row = fetch_row_step(rnn, at.direction, undone, at.row, length);
    input.record = load_record(rnn, at, time);
    if (rnn->x) input.dy = load_verbatim(dy_of(rnn, at, time), KNOWN_STATE_SIZE - at.unit);
    if (prefetch_lead > 0 && undone >= prefetch_lead) prefetch_step_input(rnn, at, time, prefetch_lead);
  }
  return input;
}

INLINE long plane_index(const Rnn* rnn, Site at, int step, int plane) {
  const int time = time_of(rnn, at.direction, undone_step(rnn, step));
  return index_in(rnn->pass.y, time, at.row) + at.unit + plane * plane_width(rnn);
}

// A launch that goes on from another finds it among the gradients that the other stored.
INLINE PhaseOperand first_operand(const Rnn* rnn, Site at, int step, Values values) {
  PhaseOperand operand = {{(Vector)0.0f}};
  if (step == 0 || at.units == 0) return operand;
  const long first = plane_index(rnn, at, step - 1, at.direction * TERMS);
  UNROLL
  for (int plane = 0; plane < OPERANDS; ++plane) {
    operand.of[plane] = load_vector(rnn->y, first + plane * plane_width(rnn), OPERAND_TYPE, VECTOR_SIZE, true);
  }
  return operand;
}

INLINE PhaseEnd end_phase(int phase, Terms product, Values* gradients, StepInput input) {
  const bool live = is_live(input.row);
  PhaseEnd end = {{{(Vector)0.0f}}};
  if (phase == 0) {
    gradients->of[0] += product.of[0];
    UNROLL
    for (int state = 0; state < STATES; ++state) {
      if (HAS_RESETS && input.row.next_reset != 0) gradients->of[state] = 0.0f;
    }
    if (live) gradients->of[0] += widened(input.dy);
    end.output = end.operand.of[0] = live ? gradients->of[0] : (Vector)0.0f;
    if (PHASES == 2) return end;
  }
  // Selecting afterwards would keep the old gradients beside the new, and spill on Intel's GPUs.
  if (live) {
    end.terms = backward(recorded_terms(&input.record), recorded_states(&input.record),
                         phase == 0 ? gradients->of[0] : product.of[0], gradients);
  }
  UNROLL
  for (int plane = 0; plane < OPERANDS; ++plane) end.operand.of[plane] = end.terms.of[sum_in_plane(plane)];
  return end;
}

INLINE void record_phase(const Rnn* rnn, Site at, int step, int phase, const PhaseEnd* end) {
  if (undone_step(rnn, step) < 0) return;
  if (phase < PHASES - 1) {
    const long index = plane_index(rnn, at, step, rnn->pass.packing.directions * TERMS + at.direction);
    store_vector(rnn->y, index, OPERAND_TYPE, VECTOR_SIZE, true, end->output);
    return;
  }
  const long first = plane_index(rnn, at, step, at.direction * TERMS);
  UNROLL
  for (int sum = 0; sum < TERMS; ++sum) {
    store_vector(rnn->y, first + plane_of_sum(sum) * plane_width(rnn), OPERAND_TYPE, VECTOR_SIZE, true,
                 end->terms.of[sum]);
  }
}
