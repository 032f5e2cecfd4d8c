// GGUF's q4_k, and with a high bit q5_k: weight = d * scale * code - dmin * min. `fine` has a block's scale and min as
// bytes, and `coarse` the f16 d and dmin of 256 weights.

#include "format/panels.cl"

INLINE Scales scales_of(Side fine, Side coarse, int octet) {
  return (Scales){half_in(coarse) * number_in(fine & 255), -half_in(coarse >> 16) * number_in(fine >> 8)};
}

// d, dmin, 12 bytes of scales and mins, any high bits, and the low ones.
INLINE ConstBytes stored_block(StoredRow row, int k) { return row.values + k / 256 * (144 + 32 * HIGH_BITS); }

INLINE uint stored_code(StoredRow row, int k) {
  const int block = k % 256 / BLOCK_WEIGHTS;
  ConstBytes high = stored_block(row, k) + 16 + k % BLOCK_WEIGHTS, low = high + 32 * HIGH_BITS;
  return nibble(low[block / 2 * 32], block % 2) | (*high >> block & HIGH_BITS) << 4;
}

// Six bits each. The last four blocks keep their top two in the spare bits of the first four.
INLINE uint stored_fine(StoredRow row, int k) {
  const int block = k % 256 / BLOCK_WEIGHTS;
  ConstBytes bytes = stored_block(row, k) + 4 + block % 4;
  if (block < 4) return (bytes[0] & 63) | (bytes[4] & 63) << 8;
  return (nibble(bytes[8], 0) | bytes[0] >> 6 << 4) | (nibble(bytes[8], 1) | bytes[4] >> 6 << 4) << 8;
}

INLINE uint stored_coarse(StoredRow row, int k) {
  return stored_half(stored_block(row, k)) | stored_half(stored_block(row, k) + 2) << 16;
}
