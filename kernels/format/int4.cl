// int4: weight = (code - zero) * scale. `coarse` has a group's scale in f32, and any `fine` its zero, which is else 8.
//
// Needs OPERAND_TYPE, and B_TYPE: that of the stored scales.

#define SCALE_COMES_LAST 1
#include "format/panels.cl"

INLINE Scales scales_of(Side fine, Side coarse, int octet) {
  return (Scales){float_in(coarse), -number_in(FINE_BYTES > 0 ? fine : (Side)8)};
}

#ifdef HAS_PAIR_ARITHMETIC
// From `base` on, a type's last place is worth one. A zero may be too large to add to bf16's.
#define DECODES_WORDS (B_TYPE == OPERAND_TYPE && (OPERAND_TYPE == F16 || FINE_BYTES == 0))
INLINE uint4 decode_words(Pack pack, int octet) {
  const Scales scales = scales_of(pack.fine, pack.coarse, octet);
  const float base = OPERAND_TYPE == F16 ? 1024 : 128;
  const uint4 raised =
      pairs_masked_or(low_bits_at(pack, octet, 0), BOTH_HALVES(15), BOTH_HALVES(OPERAND_TYPE == F16 ? 0x6400 : 0x4300));
  const uint4 centred = add_pairs(raised, pair_of(scales.offset - base, OPERAND_TYPE), OPERAND_TYPE);
  return multiply_pairs(centred, pair_of(scales.scale, OPERAND_TYPE), OPERAND_TYPE);
}
#endif

INLINE uint stored_code(StoredRow row, int k) { return nibble(row.values[k / 2], k % 2); }
INLINE uint stored_fine(StoredRow row, int k) { return row.zeros[k / COARSE_DEPTH]; }
INLINE uint stored_coarse(StoredRow row, int k) { return as_uint(load_value(row.scales, k / COARSE_DEPTH, B_TYPE)); }
