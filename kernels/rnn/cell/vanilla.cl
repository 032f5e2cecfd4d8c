// The plain recurrent cell: h' = g(W x + R h + b).

#include "rnn/cell/activations.cl"

INLINE Vector forward(int phase, Terms terms, Values* values, float attention) {
  return values->of[0] = activation(clipped(terms.of[0]));
}

INLINE Terms backward(Terms terms, Values old, Vector result_gradient, Values* gradients) {
  gradients->of[0] = 0.0f;
  return (Terms){{result_gradient * activation_derivative(activation(terms.of[0]))}};
}
