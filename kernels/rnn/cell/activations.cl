// What every cell builds on: the types of its contract, and its two activations.
//
// Needs TERMS and VALUES; GATE_ACTIVATION and ACTIVATION; and as the bits of a float GATE_SLOPE, SLOPE and CLIP (zero
// for none).

#include "common/activation.cl"

// The sums of a phase with their biases, and after them the cell's parameters.
typedef struct {
  Vector of[TERMS];
} Terms;

// The states, h first, and after them whatever a first phase leaves for the second.
typedef struct {
  Vector of[VALUES];
} Values;

INLINE Vector clipped(Vector x) { return CLIP ? between(x, -as_float((uint)CLIP), as_float((uint)CLIP)) : x; }

INLINE Vector gate_activation(Vector x) {
  return activate(GATE_ACTIVATION, clipped(x), as_float((uint)GATE_SLOPE), OPERAND_TYPE != F32);
}

INLINE Vector activation(Vector x) { return activate(ACTIVATION, x, as_float((uint)SLOPE), OPERAND_TYPE != F32); }

// An activation's derivative, from its result.
INLINE Vector derivative(int function, Vector y, float slope) {
  if (function == SIGMOID) return y * (1.0f - y);
  if (function == TANH) return multiply_add(-y, y, (Vector)1.0f);
  if (function == RELU) return select((Vector)1.0f, (Vector)0.0f, y <= 0.0f);
  return select((Vector)slope, (Vector)0.0f, y <= 0.0f || y >= 1.0f);
}

INLINE Vector gate_derivative(Vector y) { return derivative(GATE_ACTIVATION, y, as_float((uint)GATE_SLOPE)); }
INLINE Vector activation_derivative(Vector y) { return derivative(ACTIVATION, y, as_float((uint)SLOPE)); }
