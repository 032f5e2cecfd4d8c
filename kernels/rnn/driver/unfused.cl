// The recurrent kernels that multiply nothing: the end of an unfused phase, and what comes before a pass. Each
// work-item takes one vector.
//
// Needs VECTOR_SIZE, and the macros of scratch_state.cl.

#include "rnn/driver/scratch_state.cl"
#include "rnn/place.cl"

// Does for a row what its tile will leave out.
INLINE void skip_ended(const Rnn* rnn, Place at, int tile_rows) {
  if (at.matrix >= rnn->pass.packing.directions) return;
  if (at.matrix == 0 && at.column == 0 && at.row % tile_rows == 0) {
    longest_rows(rnn)[at.row / tile_rows] = longest_row(rnn, at.row, tile_rows);
  }
  const Steps live = live_steps(rnn, at.matrix, at.row, 1);
  for (int ended = 0; rnn->y && has_unit(rnn, 0, at.column) && ended < ended_count(rnn, live); ++ended) {
    const int time = time_of(rnn, at.matrix, rnn->pass.first_step + ended_step(live, ended));
    store_vector(rnn->y, y_index(rnn, at.matrix, time, at.row, at.column), OPERAND_TYPE,
                 state_width(rnn, 0) - at.column, OUTPUT_ALIGNED, 0.0f);
  }
}

// Before a call's first pass, moves every cell's initial states into scratch memory. With no steps, they are the final
// ones too.
kernel void begin(RNN_PARAMETERS, int is_first, int tile_rows) {
  const Rnn rnn = RNN_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.cells, pass.batch, units_of(&rnn), VECTOR_SIZE, &at)) return;
  if (is_measured(&rnn)) skip_ended(&rnn, at, tile_rows);
  if (!is_first) return;
  // In reverse, a tile may start at any step up to this row's first.
  const bool waits = is_measured(&rnn) && runs_backward(&rnn, at.matrix % pass.packing.directions);
  const int first_step = waits ? pass.total_steps - longest_row(&rnn, at.row, 1) : 0;
  const Values values = initial_values(&rnn, at.matrix, first_step, at.row, at.column);
  const PhaseOperand operand = starting_operand(&rnn, values);
  store_states(&rnn, at.matrix, 0, at.row, at.column, values, operand);
  for (int copy = 1; waits && copy < RNN_STATE_RING; ++copy) {
    store_operand(&rnn, copy, at.matrix, at.row, at.column, operand);
  }
}

// For each direction and step, the rows of x from its time to the end of the longest sequence.
kernel void count_live_rows(RNN_PARAMETERS, long start) {
  const Rnn rnn = RNN_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.directions, pass.steps, 1, 1, &at)) return;
  const long times = longest_row(&rnn, 0, pass.batch) - time_of(&rnn, at.matrix, pass.first_step + at.row);
  ((global int*)scratch)[start + get_global_id(0)] = convert_int_sat(times * pass.batch);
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
  if (is_measured(&rnn) && time_of(&rnn, moment.direction, step_of(moment)) >= length_of(&rnn, at.row)) return;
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
