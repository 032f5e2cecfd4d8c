// Tanh for an architecture with a quick and exact sigmoid, which it defines first as `exact_sigmoid`.

#include "common/base.cl"

INLINE float exact_tanh(float x) {
  // Near zero the sigmoid form cancels, so Taylor's series takes over.
  const float square = x * x;
  const float series = fma(fma(fma(62.0f / 2835, square, -17.0f / 315), square, 2.0f / 15), square, -1.0f / 3);
  const float by_sigmoid = fma(exact_sigmoid(2 * x), 2.0f, -1.0f);
  return square < 0.0625f ? fma(series * square, x, x) : by_sigmoid;
}
