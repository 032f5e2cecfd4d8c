// MXFP4: weight = E2M1 code * 2^(e - 127), with a block's e in `fine`.
//
// Needs OPERAND_TYPE.

// Twice the codes and half the power, so that e = 255 is finite.
#define LEVEL_HALVES(pack, octet) small_floats(pack, octet, 9)
#define LEVEL_UNIT 0x1p15f
#define SCALE_COMES_LAST 1
#include "format/panels.cl"

// The two least powers are subnormal.
INLINE Scales scales_of(Side fine, Side coarse, int octet) {
  return (Scales){float_in(fine < 2 ? (fine + 1) << 21 : (fine - 1) << 23), -0.0f};
}

#ifdef HAS_PAIR_ARITHMETIC
#define DECODES_WORDS (OPERAND_TYPE == BF16)
INLINE uint4 decode_words(Pack pack, int octet) {
  const uint4 doubled = multiply_pairs(small_floats(pack, octet, 6), pair_of(0x1p127f, BF16), BF16);
  return multiply_pairs(doubled, pair_of(scales_of(pack.fine, 0, octet).scale, BF16), BF16);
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
