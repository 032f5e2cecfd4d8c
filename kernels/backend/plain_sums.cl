// The sums of a back end that holds them run by run, in column order.
//
// Needs ITEM_ROWS and ITEM_VECTORS.

typedef struct {
  Vector runs[ITEM_ROWS * ITEM_VECTORS];
} Accumulator;

INLINE int vector_index(int row, int run) { return row * ITEM_VECTORS + run; }

INLINE Vector read_vector(const Accumulator* sums, int row, int run) {
  return VECTOR_AT(sums->runs, ITEM_ROWS * ITEM_VECTORS, vector_index(row, run));
}

INLINE void write_vector(Accumulator* sums, int row, int run, Vector value) {
  sums->runs[vector_index(row, run)] = value;
}
INLINE Vector in_column_order(Vector run) { return run; }
