// Conversions and gate arithmetic in standard OpenCL C, for devices that have no faster way. nvidia.cl defines the same
// names.

#include "common/base.cl"

#define KERNEL_PROLOGUE()

INLINE Run widen(RunWords words, int type) {
  const PASTE(ushort, RUN) bits = PASTE(as_ushort, RUN)(words);
  if (type == F16) return PASTE(vload_half, RUN)(0, (const half*)&bits);
  return PASTE(as_float, RUN)(PASTE(convert_uint, RUN)(bits) << 16);
}

// Rounds to the nearest value, ties to even.
INLINE RunWords narrow(Run values, int type) {
  PASTE(ushort, RUN) bits;
  if (type == F16) {
    PASTE(vstore_half, RUN)(values, 0, (half*)&bits);
  } else {
    const PASTE(uint, RUN) exact = PASTE(as_uint, RUN)(values);
    const PASTE(uint, RUN) rounded = (exact + 0x7FFF + ((exact >> 16) & 1)) >> 16;
    // Rounding could carry a NaN's payload into its exponent and sign.
    bits = PASTE(convert_ushort, RUN)(select(rounded, (PASTE(uint, RUN))0x7FFF, isnan(values)));
  }
  return PASTE(as_, RUN_WORDS)(bits);
}

#ifndef HAS_OWN_SIGMOIDS
// `rough` allows an error that a 16-bit result would hide.
INLINE Run sigmoid_of(Run x, bool rough) { return 1.0f / (1.0f + exp(-x)); }
INLINE Run tanh_of(Run x, bool rough) { return tanh(x); }
#endif
