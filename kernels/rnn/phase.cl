// The end of a phase, the same in every driver: the cell's arithmetic, masking, the new states and the output.

#include "rnn/pass.cl"

typedef struct {
  Vector operand;  // What the next phase multiplies.
  Vector output;   // After a step's last phase.
} PhaseEnd;

// A first phase's terms hold its products with x and h, and their biases. A second has only its product, as the last
// sum.
INLINE PhaseEnd end_phase(int phase, Terms terms, Values* values, RowStep row) {
  const bool live = row.within_length && row.mask != 0, last = phase == PHASES - 1;
  Values next = *values;
  const Vector result = forward(phase, terms, &next, HAS_ATTENTION ? value_of(row.attention, ATTENTION_TYPE) : 0.0f);
  UNROLL
  for (int i = 0; i < VALUES; ++i) {
    if (live || i >= STATES) values->of[i] = next.of[i];
    // The next step's reset comes now, since its products must not see this state.
    if (HAS_RESETS && last && row.next_reset != 0) values->of[i] = 0.0f;
  }
  const PhaseEnd end = {last ? values->of[0] : result, live ? result : (Vector)0.0f};
  return end;
}
