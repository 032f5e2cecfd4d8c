// Sigmoid and tanh without branches or tables. CPU runtimes' own take longer than a small GRU's products, and
// those of Intel's GPUs are too long to unroll.

#include "common/base.cl"

// e^x = power * (1 + rest), where `power` is a power of two. It is infinite above the range of float.
typedef struct {
  Vector power, rest;
} Exponential;

INLINE Exponential exponential(Vector x) {
  // Comparisons leave NaN alone, and it reaches `rest`.
  x = x > 89.0f ? 89.0f : x;
  x = x < -87.0f ? -87.0f : x;
  // Adding 1.5 * 2^23 rounds to an integer, which the lowest bits then hold with the exponent's bias.
  const float shifter = 0x1.8p23f + 127;
  const Vector shifted = multiply_add(x, (Vector)M_LOG2E_F, (Vector)shifter), exponent = shifted - shifter;
  const float ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
  const Vector r = multiply_add(exponent, (Vector)-ln2_low, multiply_add(exponent, (Vector)-ln2_high, x));
  // Taylor's series. With |r| <= ln(2) / 2, the first term left out is below 2^-27.
  Vector series = multiply_add(r, (Vector)(1.0f / 5040), (Vector)(1.0f / 720));
  series = multiply_add(r, series, (Vector)(1.0f / 120));
  series = multiply_add(r, series, (Vector)(1.0f / 24));
  series = multiply_add(r, series, (Vector)(1.0f / 6));
  series = multiply_add(r, series, (Vector)0.5f);
  const Exponential result = {PASTE(as_float, VECTOR_SIZE)(PASTE(as_uint, VECTOR_SIZE)(shifted) << 23),
                              multiply_add(r * r, series, r)};
  return result;
}

INLINE Vector sigmoid_of(Vector x, bool rough) {
  const Exponential e = exponential(-x);
  return 1.0f / multiply_add(e.power, 1.0f + e.rest, (Vector)1.0f);
}

// By way of e^2x - 1, which keeps its precision near zero. Past 10, tanh rounds to one.
INLINE Vector tanh_of(Vector x, bool rough) {
  const Exponential e = exponential(2.0f * (x > 10.0f ? 10.0f : x));
  const Vector less_one = multiply_add(e.power, e.rest, e.power - 1.0f);
  return less_one / (less_one + 2.0f);
}
