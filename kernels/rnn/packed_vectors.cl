// The packed weights as the kernels see them that write them. A vector of neighbours runs along k if B_K_MAJOR, and
// otherwise along the units.
//
// Needs OPERAND_TYPE, B_K_MAJOR, B_IN_PANELS, TERMS, and the macros of packed_order.cl.

#include "common/storage.cl"
#include "rnn/packed_order.cl"
#include "rnn/place.cl"

#define VECTOR_DEPTH (B_K_MAJOR ? VECTOR_SIZE : 1)
#define VECTOR_UNITS (B_K_MAJOR ? 1 : VECTOR_SIZE)

#if !B_K_MAJOR && (STRIP_INTERLEAVED || STRIP % VECTOR_SIZE != 0)
#error "A vector of units would not be neighbours."
#endif

// One of the matrices that share a cell's lines.
typedef struct {
  int first_k, depth;
} Section;

// In panels a matrix starts where it otherwise would, and lies as [strip][k][column] with no padding in k.
INLINE long weight_index(RnnPacking packing, int cell, Section section, long column, int k) {
  const long in_cell = B_IN_PANELS ? (long)section.first_k * packing.columns +
                                         (column / STRIP * section.depth + k) * STRIP + column % STRIP
                                   : packed_index(packing, B_K_MAJOR, column, section.first_k + k);
  return (long)cell * packing.columns * packing.depth + in_cell;
}

INLINE void store_weights(Bytes packed, RnnPacking packing, int cell, Section section, int column, int k,
                          Vector weights) {
  if (B_IN_PANELS && k >= section.depth) return;
  store_vector(packed, weight_index(packing, cell, section, column, k), OPERAND_TYPE, VECTOR_SIZE, true, weights);
}

// Where element (gate, unit, k) of a framework's matrix lies.
INLINE long stored_index(RnnMatrix matrix, int block, int unit, int k) {
  const long row = (long)block * matrix.units + unit;
  return matrix.layout.offset + row * matrix.layout.row_stride + k * matrix.layout.matrix_stride;
}

// These two select, since indexing an argument by a variable would move it to memory.
INLINE int block_of_gate(RnnMatrix matrix, int gate) {
  int block = matrix.block_of_gate[0];
  UNROLL
  for (int other = 1; other < GATES; ++other) block = gate == other ? matrix.block_of_gate[other] : block;
  return block;
}

INLINE long start_of_term(RnnTerms terms, int term) {
  long start = terms.starts[0];
  UNROLL
  for (int other = 1; other < TERMS; ++other) start = term == other ? terms.starts[other] : start;
  return start;
}
