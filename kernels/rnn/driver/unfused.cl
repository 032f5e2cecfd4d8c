// The recurrent kernels that multiply nothing: the end of an unfused phase, and what comes before a pass. Each
// work-item takes one vector.
//
// Needs VECTOR_SIZE, and the macros of scratch_state.cl.

#include "rnn/driver/scratch_state.cl"

typedef struct {
  int matrix, row, column;
} Place;

// False past the last matrix.
INLINE bool find_place(int matrices, int rows, int columns, Place* place) {
  // Dividing in 64 bits would take longer than the rest of the kernel.
  const uint row_vectors = CEIL_DIV(columns, VECTOR_SIZE);
  const bool few = get_global_size(0) <= UINT_MAX;
  const size_t number = get_global_id(0), line = few ? (uint)number / row_vectors : number / row_vectors;
  const size_t matrix = few ? (uint)line / (uint)rows : line / rows;
  *place = (Place){matrix, line - matrix * rows, (number - line * row_vectors) * VECTOR_SIZE};
  return matrix < matrices;
}

// Moves every cell's initial states into scratch memory. With no steps, they are the final ones too.
kernel void begin(RNN_PARAMETERS) {
  const Rnn rnn = RNN_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.cells, pass.batch, pass.packing.hidden, &at)) return;
  store_states(&rnn, at.matrix, 0, at.row, at.column, initial_values(&rnn, at.matrix, 0, at.row, at.column));
}

// The length of the longest row in each tile of rows.
kernel void measure_tiles(RNN_PARAMETERS, int tile_rows) {
  const Rnn rnn = RNN_FROM_PARAMETERS;
  const long tile = get_global_id(0);
  if (tile * tile_rows >= pass.batch) return;
  ((global int*)(scratch + pass.control_start))[tile] = longest_row(&rnn, tile * tile_rows, tile_rows);
}

// Copies some times of x to where its rows are aligned and follow each other.
kernel void stage_input(Layout from, ConstBytes x, Layout to, Bytes staged, int times, int batch, int input) {
  Place at;
  if (!find_place(times, batch, input, &at)) return;
  const Vector values =
      load_vector(x, index_in(from, at.matrix, at.row) + at.column, OPERAND_TYPE, input - at.column, false);
  store_vector(staged, index_in(to, at.matrix, at.row) + at.column, OPERAND_TYPE, VECTOR_SIZE, true, values);
}

// x holds the products with the input weights, and the scratch memory from `recurrent_start` on those of this phase,
// one matrix a direction. Both are f32, in packed order.
kernel void finish_phase(RNN_PARAMETERS, int phase_index, long recurrent_start) {
  const Rnn rnn = RNN_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.directions, pass.batch, pass.packing.hidden, &at)) return;
  const Moment moment = {0, at.matrix, phase_index};
  const int cell = cell_index(&rnn, 0, moment.direction);
  global const float* from_state =
      (global const float*)(scratch + recurrent_start) + ((long)at.matrix * pass.batch + at.row) * pass.packing.columns;

  Terms terms;
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    terms.of[sum] = phase_of(moment) == 0 ? load_term(&rnn, cell, sum, at.column) : (Vector)0.0f;
    if (phase_of(moment) == 0 && sum < GATES) {
      terms.of[sum] += projected_input(&rnn, moment.direction, step_of(moment), at.row, sum, at.column);
    }
  }
  UNROLL
  for (int gate = 0; gate < GATES; ++gate) terms.of[recurrent_sum(gate)] += load_products(from_state, gate, at.column);
  advance_state(&rnn, moment, at.row, at.column, terms, load_values(&rnn, moment, at.row, at.column));
}
