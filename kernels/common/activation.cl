// Element-wise functions. All of them pass NaN on, which `fmax` and `clamp` would not.

#include ARCH
#include "common/arguments.h"

// Numbered as the host's Activation.
#define IDENTITY 0
#define RELU 1
#define SIGMOID 2
#define TANH 3
#define HARD_SIGMOID 4
#define GELU 5
#define SILU 6
#define SWIGLU 7
#define CLAMPED_SWIGLU 8
#define KEEPS_ZERO(function) ((function) != SIGMOID && (function) != HARD_SIGMOID)

INLINE Vector at_least(Vector x, float low) { return select(x, (Vector)low, x < low); }
INLINE Vector between(Vector x, float low, float high) { return select(at_least(x, low), (Vector)high, x > high); }

INLINE Vector activate(int function, Vector x, float slope, bool rough) {
  if (function == RELU) return at_least(x, 0.0f);
  if (function == SIGMOID) return sigmoid_of(x, rough);
  if (function == TANH) return tanh_of(x, rough);
  if (function == HARD_SIGMOID) return between(slope * x + 0.5f, 0.0f, 1.0f);
  if (function == GELU) return 0.5f * x * erfc(x * -M_SQRT1_2_F);  // 1 + erf would cancel below zero.
  if (function == SILU) return x * sigmoid_of(x, rough);
  return x;
}

// The functions of two values.
INLINE Vector gated(int function, Vector gate, Vector up, Clamp clamp) {
  if (function != CLAMPED_SWIGLU) return activate(SILU, gate, 0, false) * up;
  gate = select(gate, (Vector)clamp.limit, gate > clamp.limit);
  return gate * sigmoid_of(clamp.slope * gate, false) * (between(up, -clamp.limit, clamp.limit) + 1.0f);
}
