// The arithmetic of a GRU step, which every strategy shares. With f the gates' activation and g the candidate's:
//
//   r = f(Wr x + Ur h + br)    z = (1 - attention) f(Wz x + Uz h + bz)    n = g(Wn x + bn + r (Un h + cn))
//   h' = (1 - z) n + z h
//
// Needs LINEAR_BEFORE_RESET, GATE_ACTIVATION, ACTIVATION, and as the bits of a float GATE_SLOPE, SLOPE and CLIP (zero
// for none).

#include "common/activation.cl"

typedef struct {
  Run of[SUMS];  // With their biases.
} GateSums;

typedef struct {
  Run reset;
  Run state;
} Gates;

INLINE Run squash(int function, uint slope_bits, Run x) {
  const float clip = as_float((uint)CLIP);
  return activate(function, CLIP ? between(x, -clip, clip) : x, as_float(slope_bits), OPERAND_TYPE != F32);
}

// For reset-before, `reset` is final once the first two sums are, and the recurrent candidate sum is that of r * h.
INLINE Gates gru_gates(GateSums sums, Run state, float attention) {
  const Run reset = squash(GATE_ACTIVATION, GATE_SLOPE, sums.of[RESET]);
  const Run update = (1.0f - attention) * squash(GATE_ACTIVATION, GATE_SLOPE, sums.of[UPDATE]);
  const Run recurrent_weight = LINEAR_BEFORE_RESET ? reset : (Run)1.0f;
  const Run candidate =
      squash(ACTIVATION, SLOPE, fma(recurrent_weight, sums.of[RECURRENT_CANDIDATE], sums.of[INPUT_CANDIDATE]));
  const Gates gates = {reset, fma(1.0f - update, candidate, update * state)};
  return gates;
}
