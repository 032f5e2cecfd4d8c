// Whole accumulators, whatever their layout. A multiplier includes this once it has defined its own.

INLINE void clear_sums(Accumulator* sums) {
  UNROLL_TILE
  for (int i = 0; i < ITEM_ROWS * ITEM_VECTORS; ++i) write_vector(sums, i / ITEM_VECTORS, i % ITEM_VECTORS, 0.0f);
}

INLINE void add_sums(Accumulator* sums, const Accumulator* more) {
  UNROLL_TILE
  for (int i = 0; i < ITEM_ROWS * ITEM_VECTORS; ++i) {
    const int row = i / ITEM_VECTORS, vector = i % ITEM_VECTORS;
    write_vector(sums, row, vector, read_vector(sums, row, vector) + read_vector(more, row, vector));
  }
}
