// Conversions and gate arithmetic in standard OpenCL C, for devices that have no faster way. nvidia.cl defines the same
// names.

#include "common/base.cl"

#define KERNEL_PROLOGUE()

INLINE Vector widen(VectorWords words, int type) {
  const PASTE(ushort, VECTOR_SIZE) bits = PASTE(as_ushort, VECTOR_SIZE)(words);
  if (type == F16) return PASTE(vload_half, VECTOR_SIZE)(0, (const half*)&bits);
  return PASTE(as_float, VECTOR_SIZE)(PASTE(convert_uint, VECTOR_SIZE)(bits) << 16);
}

// Rounds to the nearest value, ties to even.
INLINE VectorWords narrow(Vector values, int type) {
  PASTE(ushort, VECTOR_SIZE) bits;
  if (type == F16) {
    PASTE(vstore_half, VECTOR_SIZE)(values, 0, (half*)&bits);
  } else {
    const PASTE(uint, VECTOR_SIZE) exact = PASTE(as_uint, VECTOR_SIZE)(values);
    const PASTE(uint, VECTOR_SIZE) rounded = (exact + 0x7FFF + ((exact >> 16) & 1)) >> 16;
    // Rounding could carry a NaN's payload into its exponent and sign.
    bits = PASTE(convert_ushort, VECTOR_SIZE)(select(rounded, (PASTE(uint, VECTOR_SIZE))0x7FFF, isnan(values)));
  }
  return PASTE(as_, VECTOR_WORDS)(bits);
}

#ifndef HAS_OWN_SIGMOIDS
// `rough` allows an error that a 16-bit result would hide.
INLINE Vector sigmoid_of(Vector x, bool rough) { return 1.0f / (1.0f + exp(-x)); }
INLINE Vector tanh_of(Vector x, bool rough) { return tanh(x); }
#endif
