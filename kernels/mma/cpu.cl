// The multiplier for CPUs. A work-group is one work-item, whose sums lie in memory. A part of them at a time is summed
// over a block in vector registers, from zero, which keeps long sums accurate.
//
// Needs TILE_K, and REGISTER_ROWS and REGISTER_VECTORS: the size of that part, whose width divides the tile's.

#include "common/sub_groups.cl"

#define ITEM_ROWS TILE_M
#define ITEM_VECTORS (TILE_N / VECTOR_SIZE)
#define UNROLL_TILE NO_UNROLL
#include "mma/plain_sums.cl"

INLINE int item_row(int row) { return row; }
INLINE int item_column(void) { return 0; }

typedef struct {
  Vector a[REGISTER_ROWS][TILE_K / VECTOR_SIZE];
  Vector b[TILE_K][ITEM_VECTORS];
} TileMemory;

// One value of A times one depth of B. Here and below, `vectors` is a constant up to REGISTER_VECTORS.
INLINE void multiply_row(Vector* registers, float factor, const Vector* columns, int vectors) {
  UNROLL
  for (int i = 0; i < REGISTER_VECTORS; ++i) {
    if (i < vectors) registers[i] = multiply_add((Vector)factor, columns[i], registers[i]);
  }
}

INLINE void add_row(Accumulator* sums, int row, int first_vector, const Vector* registers, int vectors) {
  UNROLL
  for (int i = 0; i < REGISTER_VECTORS; ++i) {
    if (i < vectors) sums->vectors[vector_index(row, first_vector + i)] += registers[i];
  }
}
