// The GRU kernels that multiply nothing. Each work-item takes one run.

#define VECTOR_SIZE 8
#include "arch/generic.cl"
#include "common/storage.cl"
#include "rnn/scratch_state.cl"

typedef struct {
  int matrix, row, column;
} Place;

// False past the last matrix.
INLINE bool find_place(int matrices, int rows, int columns, Place* place) {
  // Dividing in 64 bits would take longer than the rest of the kernel.
  const uint row_runs = CEIL_DIV(columns, VECTOR_SIZE);
  const bool few = get_global_size(0) <= UINT_MAX;
  const size_t number = get_global_id(0), line = few ? (uint)number / row_runs : number / row_runs;
  const size_t matrix = few ? (uint)line / (uint)rows : line / rows;
  *place = (Place){matrix, line - matrix * rows, (number - line * row_runs) * VECTOR_SIZE};
  return matrix < matrices;
}

// Moves every cell's h0 into scratch memory. With no steps, that is h_n too.
kernel void begin(GRU_PARAMETERS) {
  const Gru gru = GRU_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.cells, pass.batch, pass.packing.hidden, &at)) return;
  store_state(&gru, at.matrix, 0, at.row, at.column, load_h0(&gru, at.matrix, at.row, at.column));
}

// Copies some times of x to where its rows are aligned and follow each other.
kernel void stage_input(Layout from, ConstBytes x, Layout to, Bytes staged, int times, int batch, int input) {
  Place at;
  if (!find_place(times, batch, input, &at)) return;
  const Vector values =
      load_vector(x, index_in(from, at.matrix, at.row) + at.column, OPERAND_TYPE, input - at.column, false);
  store_vector(staged, index_in(to, at.matrix, at.row) + at.column, OPERAND_TYPE, VECTOR_SIZE, true, values);
}

INLINE Vector load_product(global const float* products, int gate, int unit) {
  VectorValues values;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) values.at[i] = products[packed_column(gate, unit + i)];
  return values.vector;
}

// The last stage of the unfused strategy. x holds the products with the input weights, and the scratch memory from
// `recurrent_start` on those with the recurrent weights, one matrix a direction. Both are f32, in packed order.
kernel void gates(GRU_PARAMETERS, int tick, long recurrent_start) {
  const Gru gru = GRU_FROM_PARAMETERS;
  Place at;
  if (!find_place(pass.packing.directions, pass.batch, pass.packing.hidden, &at)) return;
  const Moment moment = {0, at.matrix, tick};
  const int cell = cell_index(&gru, 0, moment.direction), time = time_of(&gru, moment.direction, step_of(moment));
  global const float* from_input =
      (global const float*)x + index_in(pass.x, x_matrix(&gru, moment.direction, time), at.row);
  global const float* from_state =
      (global const float*)(scratch + recurrent_start) + ((long)at.matrix * pass.batch + at.row) * pass.packing.columns;

  GateSums sums;
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    sums.of[sum] = load_bias(&gru, cell, sum, at.column);
    if (sum != RECURRENT_CANDIDATE) sums.of[sum] += load_product(from_input, sum, at.column);
    if (sum != INPUT_CANDIDATE) sums.of[sum] += load_product(from_state, min(sum, CANDIDATE), at.column);
  }
  advance_state(&gru, moment, at.row, at.column, sums, load_state(&gru, moment, at.row, at.column));
}
