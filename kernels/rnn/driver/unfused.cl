// The recurrent kernels that multiply nothing: the end of an unfused phase, and what comes before a pass. Each
// work-item takes one vector.
//
// Needs VECTOR_SIZE, and the macros of scratch_state.cl.

#include "rnn/driver/scratch_state.cl"
#include "rnn/place.cl"

// Moves every cell's initial states into scratch memory. With no steps, they are the final ones too.
kernel void begin(RNN_PARAMETERS) {
  const Rnn rnn = RNN_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.cells, pass.batch, units_of(&rnn), VECTOR_SIZE, &at)) return;
  const Values values = initial_values(&rnn, at.matrix, 0, at.row, at.column);
  store_states(&rnn, at.matrix, 0, at.row, at.column, values, starting_operand(&rnn, values));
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
  if (!find_place(times, batch, input, VECTOR_SIZE, &at)) return;
  const Vector values =
      load_vector(x, index_in(from, at.matrix, at.row) + at.column, OPERAND_TYPE, input - at.column, false);
  store_vector(staged, index_in(to, at.matrix, at.row) + at.column, OPERAND_TYPE, VECTOR_SIZE, true, values);
}

// x holds the products with the input weights, and the scratch memory from `recurrent_start` on those of this phase,
// one matrix a direction. Both are f32, in packed order.
kernel void finish_phase(RNN_PARAMETERS, int phase_index, long recurrent_start) {
  const Rnn rnn = RNN_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.directions, pass.batch, units_of(&rnn), VECTOR_SIZE, &at)) return;
  const Moment moment = {0, at.matrix, phase_index};
  const int cell = cell_index(&rnn, 0, moment.direction);
  global const float* from_state =
      (global const float*)(scratch + recurrent_start) + ((long)at.matrix * pass.batch + at.row) * pass.packing.columns;

  Terms terms;
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    terms.of[sum] = phase_of(moment) == 0 ? load_term(&rnn, cell, sum, at.column) : (Vector)0.0f;
    if (!BACKWARD && phase_of(moment) == 0 && sum < GATES) {
      terms.of[sum] += projected_input(&rnn, moment.direction, step_of(moment), at.row, sum, at.column);
    }
  }
  UNROLL
  for (int gate = 0; gate < GATES; ++gate) terms.of[recurrent_sum(gate)] += load_products(from_state, gate, at.column);
  advance_state(&rnn, moment, at.row, at.column, terms, load_values(&rnn, moment, at.row, at.column));
}
