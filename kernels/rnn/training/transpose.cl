// Turns packed weights into those that the gradients of the sums meet. The depth is then the planes of workspace.cl.
// Each work-item writes one vector, and neighbours read neighbours.

#include "rnn/packed_vectors.cl"
#include "rnn/training/workspace.cl"

INLINE float packed_weight(ConstBytes weights, RnnPacking packing, int cell, Section section, int gate, int unit,
                           int k) {
  if (unit >= packing.hidden || k >= section.depth) return 0.0f;
  return load_value(weights, weight_index(packing, cell, section, packed_column(gate, unit), k), OPERAND_TYPE);
}

// Every cell's recurrent weights and projection, packed as a cell with one gate.
kernel void transpose_recurrent(RnnPacking packing, ConstBytes weights, RnnPacking transposed, Bytes result) {
  const int lines = transposed.columns / VECTOR_UNITS, runs = transposed.input_start / VECTOR_DEPTH;
  Place at;
  if (!find_place(packing.cells, B_K_MAJOR ? runs : lines, B_K_MAJOR ? lines : runs, 1, &at)) return;
  const int first_line = (B_K_MAJOR ? at.column : at.row) * VECTOR_UNITS;
  const int in_line = (B_K_MAJOR ? at.row : at.column) * VECTOR_DEPTH,
            width = ROUND_UP(packing.hidden, RNN_PLANE_GRAIN);
  const bool second = PHASES == 2 && in_line >= transposed.second_start;
  const Section to = {second ? transposed.second_start : 0, second ? packing.state_size : GATES * width};
  const Section from = {second ? packing.second_start : 0, second ? packing.hidden : packing.state_size};
  const int k = in_line - to.first_k, plane = second ? 0 : k / width;
  const int gate = second ? GATES - 1 : min(sum_in_plane(plane), GATES - 1);
  VectorValues values = {(Vector)0.0f};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    if (plane >= GATES) continue;
    values.at[i] = packed_weight(weights, packing, at.matrix, from, gate, k - plane * width + i % VECTOR_DEPTH,
                                 first_line + i % VECTOR_UNITS);
  }
  store_weights(result, transposed, at.matrix, to, column_among(1, 0, first_line), k, values.vector);
}

// One layer's input weights as [input, directions, TERMS planes], with zeros for a sum that is kept apart.
kernel void transpose_input(RnnPacking packing, ConstBytes weights, int first_cell, int input, Bytes result) {
  const int planes = packing.directions * TERMS, width = ROUND_UP(packing.hidden, RNN_PLANE_GRAIN);
  Place at;
  if (!find_place(planes, width / VECTOR_SIZE, input, 1, &at)) return;
  const int gate = sum_in_plane(at.matrix % TERMS), unit = at.row * VECTOR_SIZE;
  VectorValues values = {(Vector)0.0f};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    if (gate >= GATES) continue;
    values.at[i] = packed_weight(weights, packing, first_cell + at.matrix / TERMS,
                                 (Section){packing.input_start, input}, gate, unit + i, at.column);
  }
  store_vector(result, ((long)at.column * planes + at.matrix) * width + unit, OPERAND_TYPE, VECTOR_SIZE, true,
               values.vector);
}

// One layer's projections as [output, directions, a plane], with zeros where an output is the other direction's.
kernel void unpack_projections(RnnPacking packing, ConstBytes weights, int first_cell, int outputs, Bytes result) {
  const int width = ROUND_UP(packing.hidden, RNN_PLANE_GRAIN);
  Place at;
  if (PHASES == 1 || !find_place(outputs, packing.directions, width, 1, &at)) return;
  const bool own = outputs == packing.state_size || at.matrix / packing.state_size == at.row;
  const float weight =
      packed_weight(weights, packing, first_cell + at.row, (Section){packing.second_start, packing.hidden}, GATES - 1,
                    at.matrix % packing.state_size, at.column);
  store_value(result, ((long)at.matrix * packing.directions + at.row) * width + at.column, OPERAND_TYPE,
              own ? weight : 0.0f);
}
