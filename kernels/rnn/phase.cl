// The end of a phase, the same in every driver: the cell's arithmetic, masking, the new states and the output.
//
// Needs TRAINING: 1 to fill the workspace; and OPERANDS: the vectors that a unit hands to the next step's product.

#include "rnn/training/workspace.cl"

// What the next phase multiplies. Its vectors lie in planes as wide as the cell.
typedef struct {
  Vector of[OPERANDS];
} PhaseOperand;

typedef struct {
  PhaseOperand operand;
  Vector output;  // After a step's last phase.
  Terms terms;    // This and the next are for `record_phase`.
  Values old;
} PhaseEnd;

#if BACKWARD
#include "rnn/training/backward_phase.cl"
#else

typedef RowStep StepInput;

INLINE StepInput fetch_step_input(const Rnn* rnn, Site at, int step, int length, int prefetch_lead) {
  return fetch_row_step(rnn, at.direction, step, at.row, length);
}

// What `step` multiplies, if it is the first of a launch and starts from these values.
INLINE PhaseOperand first_operand(const Rnn* rnn, Site at, int step, Values values) {
  return (PhaseOperand){{values.of[0]}};
}

// A first phase's terms hold its products with x and h, and their biases. A second has only its product, as the last
// sum.
INLINE PhaseEnd end_phase(int phase, Terms terms, Values* values, StepInput row) {
  const bool live = is_live(row), last = phase == PHASES - 1;
  const Values old = *values;
  Values next = old;
  const Vector result = forward(phase, terms, &next, HAS_ATTENTION ? value_of(row.attention, ATTENTION_TYPE) : 0.0f);
  UNROLL
  for (int i = 0; i < VALUES; ++i) {
    if (live || i >= STATES) values->of[i] = next.of[i];
    // The next step's reset comes now, since its products must not see this state.
    if (HAS_RESETS && last && row.next_reset != 0) values->of[i] = 0.0f;
  }
  const PhaseEnd end = {{{last ? values->of[0] : result}}, live ? result : (Vector)0.0f, terms, old};
  return end;
}

// Stores what training needs later. A driver first hands on the operand, for which others may be waiting.
INLINE void record_phase(const Rnn* rnn, Site at, int step, int phase, const PhaseEnd* end) {
  if (!TRAINING || phase == 1) return;
  const int time = time_of(rnn, at.direction, step);
  UNROLL
  for (int term = 0; term < TERMS; ++term) store_field(rnn, at, time, term, end->terms.of[term]);
  UNROLL
  for (int state = 0; state < STATES; ++state) store_field(rnn, at, time, OLD_STATE + state, end->old.of[state]);
}

#endif
