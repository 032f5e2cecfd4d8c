// The gated recurrent unit. With f the gates' activation and g the candidate's:
//
//   r = f(Wr x + Rr h + br)    z = (1 - attention) f(Wz x + Rz h + bz)    n = g(Wn x + bn + r (Rn h + cn))
//   h' = (1 - z) n + z h
//
// Reset-before has Rn (r h) + cn instead, and so a second phase, which multiplies r h.

#include "rnn/cell/activations.cl"

enum { RESET, UPDATE, INPUT_CANDIDATE, RECURRENT_CANDIDATE };
enum { STATE, KEPT_UPDATE, KEPT_CANDIDATE };

INLINE Vector blend(Vector update, Vector candidate_sum, Vector state) {
  return multiply_add(1.0f - update, activation(clipped(candidate_sum)), update * state);
}

INLINE Vector forward(int phase, Terms terms, Values* values, float attention) {
  Vector* const of = values->of;
#if PHASES == 2
  if (phase == 1) {
    return of[STATE] = blend(of[KEPT_UPDATE], of[KEPT_CANDIDATE] + terms.of[RECURRENT_CANDIDATE], of[STATE]);
  }
#endif
  const Vector reset = gate_activation(terms.of[RESET]);
  const Vector update = (1.0f - attention) * gate_activation(terms.of[UPDATE]);
#if PHASES == 2
  of[KEPT_UPDATE] = update;
  of[KEPT_CANDIDATE] = terms.of[INPUT_CANDIDATE];
  return reset * of[STATE];
#else
  const Vector candidate_sum = multiply_add(reset, terms.of[RECURRENT_CANDIDATE], terms.of[INPUT_CANDIDATE]);
  return of[STATE] = blend(update, candidate_sum, of[STATE]);
#endif
}

// Of linear-before-reset, without attention.
INLINE Terms backward(Terms terms, Values old, Vector result_gradient, Values* gradients) {
  const Vector reset = gate_activation(terms.of[RESET]), update = gate_activation(terms.of[UPDATE]);
  const Vector candidate = activation(multiply_add(reset, terms.of[RECURRENT_CANDIDATE], terms.of[INPUT_CANDIDATE]));
  Terms sums;
  sums.of[INPUT_CANDIDATE] = result_gradient * ((1.0f - update) * activation_derivative(candidate));
  sums.of[RECURRENT_CANDIDATE] = sums.of[INPUT_CANDIDATE] * reset;
  sums.of[RESET] = sums.of[INPUT_CANDIDATE] * (terms.of[RECURRENT_CANDIDATE] * gate_derivative(reset));
  sums.of[UPDATE] = result_gradient * ((old.of[STATE] - candidate) * gate_derivative(update));
  gradients->of[STATE] = result_gradient * update;
  return sums;
}
