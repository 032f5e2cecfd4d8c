// A unit stores a tile about as fast as it multiplies three blocks. So where a main loop has registers to spare, and no
// C needs them, the first vectors of a 16-bit D wait there. They leave a few at a time during the next product.

#include "gemm/epilogue.cl"

#if defined(SPARE_REGISTERS) && OUTPUT_ALIGNED && OUTPUT_TYPE != F32
#define SPARE_VECTORS SMALLER(SPARE_REGISTERS / (VECTOR_SIZE / 2), ITEM_ROWS * ITEM_VECTORS)
#else
#define SPARE_VECTORS 0
#endif

#define HELD_VECTORS (HAS_C ? 0 : SPARE_VECTORS)

typedef struct Held {
  VectorWords of[LARGER(HELD_VECTORS, 1)];
  Bytes starts[LARGER(CEIL_DIV(HELD_VECTORS, ITEM_VECTORS), 1)];  // Of each row's vectors. Null if it is not written.
  int columns;                                                    // From there on.
} Held;

INLINE void hold_part(Held* held, int part, GemmGroup group, Bytes d, OutputRow row, int first_column, Vector value) {
  held->of[part] = narrow(value, OUTPUT_TYPE);
  held->starts[part / ITEM_VECTORS] =
      row.destination < 0 ? 0 : row_of_d(group, d, row) + first_column * SIZE_OF(OUTPUT_TYPE);
  held->columns = group.n - first_column;
}

#if HELD_VECTORS > 0

#define CHORE_VECTORS 4

INLINE int chores(void) { return CEIL_DIV(HELD_VECTORS, CHORE_VECTORS); }

INLINE void do_chore(Held* held, int chore) {
  UNROLL
  for (int i = 0; i < HELD_VECTORS; ++i) {
    if (i / CHORE_VECTORS != chore) continue;
    const int row = i / ITEM_VECTORS, column = i % ITEM_VECTORS * STRIP;
    // In place, or the compiler would start on it before the loop, and run out of registers.
    if (ORDER_LAST) held->of[i] = words_in_column_order(held->of[i]);
    if (held->starts[row] && column < held->columns) {
      global uint4* to = (global uint4*)(held->starts[row] + column * SIZE_OF(OUTPUT_TYPE));
      // A weight gradient is far larger than its operands, and would push them out of the cache.
      if (RAGGED_DEPTH) store_streamed(to, held->of[i]);
      if (!RAGGED_DEPTH) *to = held->of[i];
    }
  }
}

#else
INLINE int chores(void) { return 0; }
INLINE void do_chore(Held* held, int chore) {}
#endif
