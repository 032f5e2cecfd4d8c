// Copies one cell's weights from a framework's layout into the packed one of arguments.h.
//
// Needs VECTOR_SIZE, and the macros of packed_vectors.cl.

#include "rnn/packed_vectors.cl"

// Values are converted only once all are asked for, so that their loads overlap.
INLINE void pack_vector(Bytes packed, RnnPacking packing, int cell, RnnMatrix matrix, ConstBytes data, int first_k,
                        Place at) {
  const int block = block_of_gate(matrix, at.matrix), first_unit = at.row * VECTOR_UNITS, own_k = at.column - first_k;
  uint bits[VECTOR_SIZE];
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    const int unit = first_unit + i % VECTOR_UNITS, k = own_k + i % VECTOR_DEPTH;
    const bool exists = block >= 0 && unit < matrix.units && k < matrix.depth;
    bits[i] = exists ? load_bits(data, stored_index(matrix, block, unit, k), matrix.type) : 0;
  }
  VectorValues weights;
  VectorBits halves;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) weights.at[i] = as_float(bits[i]), halves.at[i] = bits[i];
  if (matrix.type != F32) weights.vector = matrix.type == F16 ? widen(halves.words, F16) : widen(halves.words, BF16);
  store_weights(packed, packing, cell, (Section){first_k, matrix.depth}, packed_column(at.matrix, first_unit), own_k,
                weights.vector);
}

INLINE float share_of(ConstBytes data, RnnTerms terms, int term, int unit) {
  const long start = start_of_term(terms, term);
  return start < 0 ? 0.0f : load_value(data, start + unit * terms.stride, terms.type);
}

// One work-item for each vector of the weights, and then one for each unit of each term, which is the sum of its shares
// in three vectors.
kernel void pack(RnnPacking packing, int cell, RnnStoredCell stored, ConstBytes recurrent, ConstBytes projection,
                 ConstBytes input, ConstBytes first_terms, ConstBytes second_terms, ConstBytes third_terms,
                 Bytes packed) {
  Place at;
  if (!find_place(GATES, packing.columns / GATES / VECTOR_UNITS, packing.depth, VECTOR_DEPTH, &at)) {
    const int number = get_global_id(0) - (long)packing.columns * packing.depth / VECTOR_SIZE;
    const int term = number / packing.hidden_pitch, unit = number % packing.hidden_pitch;
    if (term >= TERMS) return;
    float value = 0.0f;
    if (unit < packing.hidden) {
      value = share_of(first_terms, stored.terms[0], term, unit) + share_of(second_terms, stored.terms[1], term, unit) +
              share_of(third_terms, stored.terms[2], term, unit);
    }
    store_value(packed + packing.terms_start, (long)cell * TERMS * packing.hidden_pitch + number, F32, value);
    return;
  }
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
}
