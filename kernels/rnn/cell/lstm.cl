// Long short-term memory. With f the gates' activation, g the other, and P the optional peepholes:
//
//   i = f(Wi x + Ri h + Pi c + bi)    k = f(Wk x + Rk h + Pk c + bk)    n = g(Wn x + Rn h + bn)
//   c' = k c + i n                    o = f(Wo x + Ro h + Po c' + bo)   h' = o g(c')
//
// With a projection Q, a second phase gives h' = Q (o g(c')).

#include "rnn/cell/activations.cl"

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE };
enum { STATE, MEMORY };

// The peepholes follow the sums, in the order of their gates.
INLINE Vector peeping(Terms terms, int gate, Vector memory) {
  if (TERMS == SUMS) return gate_activation(terms.of[gate]);
  return gate_activation(multiply_add(terms.of[min(SUMS + gate, TERMS - 1)], memory, terms.of[gate]));
}

INLINE Vector forward(int phase, Terms terms, Values* values, float attention) {
  Vector* const of = values->of;
  if (phase == 1) return of[STATE] = terms.of[SUMS - 1];
  const Vector written = peeping(terms, INPUT_GATE, of[MEMORY]) * activation(clipped(terms.of[CANDIDATE]));
  of[MEMORY] = multiply_add(peeping(terms, FORGET_GATE, of[MEMORY]), of[MEMORY], written);
  const Vector output = peeping(terms, OUTPUT_GATE, of[MEMORY]) * activation(of[MEMORY]);
  if (PHASES == 1) of[STATE] = output;
  return output;
}

// Without peepholes.
INLINE Terms backward(Terms terms, Values old, Vector result_gradient, Values* gradients) {
  const Vector input = gate_activation(terms.of[INPUT_GATE]), forget = gate_activation(terms.of[FORGET_GATE]);
  const Vector candidate = activation(terms.of[CANDIDATE]), output = gate_activation(terms.of[OUTPUT_GATE]);
  const Vector shown = activation(multiply_add(forget, old.of[MEMORY], input * candidate));
  const Vector memory_gradient =
      multiply_add(result_gradient, output * activation_derivative(shown), gradients->of[MEMORY]);
  Terms sums;
  sums.of[INPUT_GATE] = memory_gradient * (candidate * gate_derivative(input));
  sums.of[FORGET_GATE] = memory_gradient * (old.of[MEMORY] * gate_derivative(forget));
  sums.of[CANDIDATE] = memory_gradient * (input * activation_derivative(candidate));
  sums.of[OUTPUT_GATE] = result_gradient * (shown * gate_derivative(output));
  gradients->of[STATE] = 0.0f;
  gradients->of[MEMORY] = memory_gradient * forget;
  return sums;
}
