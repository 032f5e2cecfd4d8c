// The sums of a multiplier that holds them vector by vector, in column order.
//
// The multiplier defines ITEM_ROWS and ITEM_VECTORS first.

#include "common/base.cl"

typedef struct {
  Vector vectors[ITEM_ROWS * ITEM_VECTORS];
} Accumulator;

INLINE int vector_index(int row, int vector) { return row * ITEM_VECTORS + vector; }

INLINE Vector read_vector(const Accumulator* sums, int row, int vector) {
  return VECTOR_AT(sums->vectors, ITEM_ROWS * ITEM_VECTORS, vector_index(row, vector));
}

INLINE void write_vector(Accumulator* sums, int row, int vector, Vector value) {
  sums->vectors[vector_index(row, vector)] = value;
}
INLINE Vector in_column_order(Vector vector) { return vector; }

#include "mma/sums.cl"
