// MXFP4: weight = E2M1 code * 2^(e - 127), with a block's e in `fine`.
//
// Needs OPERAND_TYPE.

#include "format/panels.cl"

// Twice the codes and half the power, so that e = 255 is finite. The two least powers are subnormal.
INLINE float half_power(Pack pack) { return as_float(pack.fine < 2 ? 0x200000 << pack.fine : (pack.fine - 1) << 23); }

INLINE float8 decode_values(Pack pack, int octet) {
  return widen_octet(small_floats(pack, octet, 9), F16) * 0x1p15f * half_power(pack);
}

#ifdef HAS_PAIR_ARITHMETIC
#define DECODES_WORDS (OPERAND_TYPE == BF16)
INLINE uint4 decode_words(Pack pack, int octet) {
  const uint4 doubled = multiply_pairs(small_floats(pack, octet, 6), pair_of(0x1p127f, BF16), BF16);
  return multiply_pairs(doubled, pair_of(half_power(pack), BF16), BF16);
}
#endif

// GGUF's blocks are e and 16 bytes. With scales apart, as gpt-oss has them, a byte holds two neighbours.
INLINE uint stored_code(StoredRow row, int k) {
  return row.scales ? nibble(row.values[k / 2], k % 2) : gguf_nibble(row.values + k / BLOCK_WEIGHTS * 17 + 1, k);
}

INLINE uint stored_fine(StoredRow row, int k) {
  return row.scales ? row.scales[k / BLOCK_WEIGHTS] : row.values[k / BLOCK_WEIGHTS * 17];
}

INLINE uint stored_coarse(StoredRow row, int k) { return 0; }
