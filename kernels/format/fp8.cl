// FP8: weight = E4M3 code * scale. `coarse` has the scale of 128 weights in f32, repeated for each column.
//
// Needs OPERAND_TYPE, and B_TYPE: that of the stored scales.

#define LEVEL_HALVES(pack, octet) small_floats(pack, octet, 7)
#define LEVEL_UNIT 0x1p8f
#define SCALE_COMES_LAST 1
#include "format/panels.cl"

INLINE Scales scales_of(Side fine, Side coarse, int octet) { return (Scales){float_in(coarse), -0.0f}; }

#ifdef HAS_PAIR_ARITHMETIC
// The scale is the sum of two bf16 values, so that only the weight is rounded.
#define DECODES_WORDS (OPERAND_TYPE == BF16)
INLINE uint4 decode_words(Pack pack, int octet) {
  const uint4 codes = multiply_pairs(small_floats(pack, octet, 4), pair_of(0x1p120f, BF16), BF16);
  const float scale = as_float(pack.coarse), high = as_float(pack.coarse & 0xFFFF0000);
  const uint4 rest = multiply_pairs(codes, pair_of(scale == high ? 0 : scale - high, BF16), BF16);
  return pairs_fma(codes, pair_of(high, BF16), rest, BF16);
}
#endif

INLINE uint stored_code(StoredRow row, int k) { return row.values[k]; }
INLINE uint stored_fine(StoredRow row, int k) { return 0; }

// One NaN makes NaN of every sum in its column, and so does a NaN scale, which the decoder need not look for.
INLINE uint stored_coarse(StoredRow row, int k) {
  bool has_nan = false;
  for (int i = k; i < min(k + COARSE_DEPTH, row.depth); ++i) has_nan |= (row.values[i] & 0x7F) == 0x7F;
  return as_uint(has_nan ? NAN : load_value(row.scales, k / COARSE_DEPTH, B_TYPE));
}
