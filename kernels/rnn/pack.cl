// Copies one cell's weights from a framework's layout into the packed one of arguments.h.
//
// Needs OPERAND_TYPE, B_K_MAJOR, B_IN_PANELS, TERMS, and the macros of packed_order.cl.

#define VECTOR_SIZE 2
#include "common/storage.cl"
#include "rnn/packed_order.cl"

// One work-item for each k of each line, up to the matrix's padded depth.
kernel void pack_matrix(RnnPacking packing, int cell, RnnMatrix matrix, int padded_depth, ConstBytes data,
                        Bytes packed) {
  const int units = packing.columns / GATES, k = get_global_id(0) % max(padded_depth, 1);
  const long line = get_global_id(0) / max(padded_depth, 1);
  if (line >= packing.columns || (B_IN_PANELS && k >= matrix.depth)) return;
  const int gate = (int)line / units, unit = (int)line % units, block = matrix.block_of_gate[gate];

  float weight = 0.0f;
  if (block >= 0 && unit < matrix.units && k < matrix.depth) {
    const long row = (long)block * matrix.units + unit;
    weight = load_value(data, matrix.layout.offset + row * matrix.layout.row_stride + k * matrix.layout.matrix_stride,
                        matrix.type);
  }
  // In panels a matrix starts where it otherwise would, and lies as [strip][k][column] with no padding in k.
  const long column = packed_column(gate, unit);
  const long in_cell = B_IN_PANELS ? (long)matrix.first_k * packing.columns +
                                         (column / STRIP * matrix.depth + k) * STRIP + column % STRIP
                                   : packed_index(packing, B_K_MAJOR, column, matrix.first_k + k);
  store_value(packed, (long)cell * packing.columns * packing.depth + in_cell, OPERAND_TYPE, weight);
}

INLINE float share_of(ConstBytes data, RnnTerms terms, int term, int unit) {
  return terms.starts[term] < 0 ? 0.0f : load_value(data, terms.starts[term] + unit * terms.stride, terms.type);
}

// One work-item for each unit. A term is the sum of its shares in three vectors.
kernel void pack_terms(RnnPacking packing, int cell, RnnTerms first, ConstBytes first_data, RnnTerms second,
                       ConstBytes second_data, RnnTerms third, ConstBytes third_data, Bytes packed) {
  const int unit = get_global_id(0);
  if (unit >= packing.hidden_pitch) return;
  UNROLL
  for (int term = 0; term < TERMS; ++term) {
    float value = 0.0f;
    if (unit < packing.hidden) {
      value = share_of(first_data, first, term, unit) + share_of(second_data, second, term, unit) +
              share_of(third_data, third, term, unit);
    }
    store_value(packed + packing.terms_start, (long)(cell * TERMS + term) * packing.hidden_pitch + unit, F32, value);
  }
}
