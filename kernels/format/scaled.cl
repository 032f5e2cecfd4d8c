// GGUF's q4_0 and q8_0: weight = d * (code - half of the codes' range), with an f16 d for each block in `fine`.

#include "format/panels.cl"

#define MIDDLE_CODE (1 << (LOW_BITS - 1))

INLINE Scales scales_of(Side fine, Side coarse, int octet) {
  return (Scales){half_in(fine), -MIDDLE_CODE * half_in(fine)};
}

INLINE ConstBytes stored_block(StoredRow row, int k) { return row.values + k / BLOCK_WEIGHTS * (2 + 4 * LOW_BITS); }

INLINE uint stored_code(StoredRow row, int k) {
  ConstBytes codes = stored_block(row, k) + 2;
  return LOW_BITS == 4 ? gguf_nibble(codes, k) : codes[k % BLOCK_WEIGHTS] ^ MIDDLE_CODE;
}

INLINE uint stored_fine(StoredRow row, int k) { return stored_half(stored_block(row, k)); }
INLINE uint stored_coarse(StoredRow row, int k) { return 0; }
