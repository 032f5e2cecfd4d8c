// Copies one cell's weights from a framework's layout into the packed one of arguments.h.
//
// Needs VECTOR_SIZE, TERMS, and the macros of packed_vectors.cl.

#include "rnn/packed_vectors.cl"

INLINE void pack_vector(Bytes packed, RnnPacking packing, int cell, RnnMatrix matrix, ConstBytes data, int first_k,
                        Place at) {
  const int block = block_of_gate(matrix, at.matrix), first_unit = at.row * VECTOR_UNITS, own_k = at.column - first_k;
  VectorValues weights;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    const int unit = first_unit + i % VECTOR_UNITS, k = own_k + i % VECTOR_DEPTH;
    const bool exists = block >= 0 && unit < matrix.units && k < matrix.depth;
    weights.at[i] = exists ? load_value(data, stored_index(matrix, block, unit, k), matrix.type) : 0.0f;
  }
  store_weights(packed, packing, cell, (Section){first_k, matrix.depth}, packed_column(at.matrix, first_unit), own_k,
                weights.vector);
}

INLINE float share_of(ConstBytes data, RnnTerms terms, int term, int unit) {
  return terms.starts[term] < 0 ? 0.0f : load_value(data, terms.starts[term] + unit * terms.stride, terms.type);
}

// One work-item for each vector. The first also take a unit's terms, each the sum of its shares in three vectors.
kernel void pack(RnnPacking packing, int cell, RnnStoredCell stored, ConstBytes recurrent, ConstBytes projection,
                 ConstBytes input, ConstBytes first_terms, ConstBytes second_terms, ConstBytes third_terms,
                 Bytes packed) {
  Place at;
  if (!find_place(GATES, packing.columns / GATES / VECTOR_UNITS, packing.depth, VECTOR_DEPTH, &at)) return;
  const bool of_input = at.column >= packing.input_start;
  const bool of_projection = packing.second_start > 0 && at.column >= packing.second_start;
  pack_vector(packed, packing, cell,
              of_input        ? stored.input
              : of_projection ? stored.projection
                              : stored.recurrent,
              of_input        ? input
              : of_projection ? projection
                              : recurrent,
              of_input        ? packing.input_start
              : of_projection ? packing.second_start
                              : 0,
              at);

  if (get_global_id(0) >= packing.hidden_pitch) return;
  const int unit = get_global_id(0);
  UNROLL
  for (int term = 0; term < TERMS; ++term) {
    float value = 0.0f;
    if (unit < packing.hidden) {
      value = share_of(first_terms, stored.terms[0], term, unit) + share_of(second_terms, stored.terms[1], term, unit) +
              share_of(third_terms, stored.terms[2], term, unit);
    }
    store_value(packed + packing.terms_start, (long)(cell * TERMS + term) * packing.hidden_pitch + unit, F32, value);
  }
}
