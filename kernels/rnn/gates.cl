// The arithmetic of a GRU step, which every strategy shares. With f the gates' activation and g the candidate's:
//
//   r = f(Wr x + Ur h + br)    z = (1 - attention) f(Wz x + Uz h + bz)    n = g(Wn x + bn + r (Un h + cn))
//   h' = (1 - z) n + z h
//
// Needs LINEAR_BEFORE_RESET, GATE_ACTIVATION, ACTIVATION, and as the bits of a float GATE_SLOPE, SLOPE and CLIP (zero
// for none).

#include "common/activation.cl"

typedef struct {
  Vector of[SUMS];  // With their biases.
} GateSums;

typedef struct {
  Vector reset;
  Vector state;
} Gates;

INLINE Vector squash(int function, uint slope_bits, Vector x) {
  const float clip = as_float((uint)CLIP);
  return activate(function, CLIP ? between(x, -clip, clip) : x, as_float(slope_bits), OPERAND_TYPE != F32);
}

// For reset-before, `reset` is final once the first two sums are, and the recurrent candidate sum is that of r * h.
INLINE Gates gru_gates(GateSums sums, Vector state, float attention) {
  const Vector reset = squash(GATE_ACTIVATION, GATE_SLOPE, sums.of[RESET]);
  const Vector update = (1.0f - attention) * squash(GATE_ACTIVATION, GATE_SLOPE, sums.of[UPDATE]);
  const Vector recurrent_weight = LINEAR_BEFORE_RESET ? reset : (Vector)1.0f;
  const Vector candidate =
      squash(ACTIVATION, SLOPE, fma(recurrent_weight, sums.of[RECURRENT_CANDIDATE], sums.of[INPUT_CANDIDATE]));
  const Gates gates = {reset, fma(1.0f - update, candidate, update * state)};
  return gates;
}
