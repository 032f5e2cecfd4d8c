// What mma.sync and wgmma tiles share: the layout of their sums.
//
// With g = lane / 4 and c = lane % 4, a work-item holds rows g and g + 8 of each band of 16 rows, and columns 2c and
// 2c + 1 of each fragment of 8. A vector is its share of four fragments, a strip of 32 columns.
//
// The multiplier defines ITEM_ROWS first.

#include "arch/nvidia.cl"
#include "common/sub_groups.cl"

#define ITEM_VECTORS (SG_TILE_N / 32)
#define UNROLL_TILE UNROLL

typedef struct {
  float at[ITEM_ROWS / 2][SG_TILE_N / 8][4];  // Band, fragment, value.
} Accumulator;

INLINE Vector read_vector(const Accumulator* sums, int row, int vector) {
  VectorValues values;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) values.at[i] = sums->at[row / 2][4 * vector + i / 2][row % 2 * 2 + i % 2];
  return values.vector;
}

INLINE void write_vector(Accumulator* sums, int row, int vector, Vector value) {
  const VectorValues values = {value};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) sums->at[row / 2][4 * vector + i / 2][row % 2 * 2 + i % 2] = values.at[i];
}

INLINE int item_column(void) { return warp_lane() % 4 * VECTOR_SIZE; }

// Transposes the 4 x 4 words of four lanes. Given a pair of columns in each word, every lane then holds 8 neighbours.
// The whole warp takes part.
#define ORDERS_WORDS
INLINE uint4 words_in_column_order(uint4 words) {
  VectorWordValues values = {words};
  UNROLL
  for (int apart = 1; apart <= 2; ++apart) {
    const bool upper = warp_lane() & apart;
    UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i & apart) continue;
      const uint first = values.at[i], second = values.at[i + apart];
      const uint received = shuffle_xor(upper ? first : second, apart);
      values.at[i] = upper ? received : first;
      values.at[i + apart] = upper ? second : received;
    }
  }
  return values.words;
}

INLINE Vector in_column_order(Vector vector) {
  vector.even = as_float4(words_in_column_order(as_uint4(vector.even)));
  vector.odd = as_float4(words_in_column_order(as_uint4(vector.odd)));
  return vector;
}

#include "mma/sums.cl"
