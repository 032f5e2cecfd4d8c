// GGUF's q6_k: weight = d * scale * (code - 32). `fine` has a signed byte of scale for each half of a block, and
// `coarse` the f16 d of 256 weights.

#define SCALED_OCTETS 2
#include "format/panels.cl"

INLINE Scales scales_of(Side fine, Side coarse, int octet) {
  const Factor scale = half_in(coarse) * number_in(((fine >> octet / 2 * 8 & 255) ^ 128) - 128);
  return (Scales){scale, -32 * scale};
}

// 128 bytes of low bits, 64 of high ones, 16 scales, and d.
INLINE ConstBytes stored_block(StoredRow row, int k) { return row.values + k / 256 * 210; }

INLINE uint stored_code(StoredRow row, int k) {
  const int upper = k % 256 / 128, block = k % 128 / BLOCK_WEIGHTS;
  ConstBytes bytes = stored_block(row, k) + k % BLOCK_WEIGHTS;
  return nibble(bytes[64 * upper + block % 2 * 32], block / 2) | (bytes[128 + 32 * upper] >> 2 * block & 3) << 4;
}

INLINE uint stored_fine(StoredRow row, int k) { return stored_half(stored_block(row, k) + 192 + k % 256 / 16); }
INLINE uint stored_coarse(StoredRow row, int k) { return stored_half(stored_block(row, k) + 208); }
