// FP8: weight = E4M3 code * scale. `coarse` has the scale of 128 weights in f32, repeated for each column.
//
// Needs B_TYPE: that of the stored scales.

#include "format/panels.cl"

INLINE float8 decode_values(Pack pack, int octet) {
  return widen_octet(small_floats(pack, octet, 7), F16) * 0x1p8f * as_float(pack.coarse);
}

INLINE uint stored_code(StoredRow row, int k) { return row.values[k]; }
INLINE uint stored_fine(StoredRow row, int k) { return 0; }

// One NaN makes NaN of every sum in its column, and so does a NaN scale, which the decoder need not look for.
INLINE uint stored_coarse(StoredRow row, int k) {
  bool has_nan = false;
  for (int i = k; i < min(k + COARSE_DEPTH, row.depth); ++i) has_nan |= (row.values[i] & 0x7F) == 0x7F;
  return as_uint(has_nan ? NAN : load_value(row.scales, k / COARSE_DEPTH, B_TYPE));
}
