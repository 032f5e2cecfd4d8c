// For kernels in which each work-item takes one vector of a stack of matrices.

#include "common/base.cl"

typedef struct {
  int matrix, row, column;
} Place;

// A work-item takes `step` columns. False past the last matrix.
INLINE bool find_place(int matrices, int rows, int columns, int step, Place* place) {
  // Dividing in 64 bits would take longer than the rest of the kernel.
  const uint row_vectors = CEIL_DIV(columns, step);
  const bool few = get_global_size(0) <= UINT_MAX;
  const size_t number = get_global_id(0), line = few ? (uint)number / row_vectors : number / row_vectors;
  const size_t matrix = few ? (uint)line / (uint)rows : line / rows;
  *place = (Place){matrix, line - matrix * rows, (number - line * row_vectors) * step};
  return matrix < matrices;
}
