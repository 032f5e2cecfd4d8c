// The plain recurrent cell: h' = g(W x + R h + b).

#include "rnn/cell/activations.cl"

INLINE Vector forward(int phase, Terms terms, Values* values, float attention) {
  return values->of[0] = activation(clipped(terms.of[0]));
}
