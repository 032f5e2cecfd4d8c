// The caller's side of a GRU pass: times, lengths, states and biases.
//
// Needs OPERAND_TYPE, STRIP, STRIP_INTERLEAVED, LINEAR_BEFORE_RESET, HAS_ATTENTION, ATTENTION_TYPE, and OUTPUT_ALIGNED:
// 1 if every run of y, h0 and h_n is whole and aligned.

#include "rnn/arguments.h"
#include "rnn/packed_order.cl"

// Reset-before multiplies twice a step: h for r and z, then r * h for n. A tick is one phase of one step.
#define PHASES (LINEAR_BEFORE_RESET ? 1 : 2)

// Work-groups that wait for each other count their departures, and in multiples of this those that gave up.
#define GAVE_UP 0x10000

// Absent arguments are null.
typedef struct {
  GruPass pass;
  ConstBytes weights, x;
  Bytes y;
  ConstBytes h0;
  Bytes h_n;
  global const int* lengths;
  ConstBytes attention;
  global const int* state_rows;
  Bytes scratch;
} Gru;

#define GRU_PARAMETERS                                                                                          \
  GruPass pass, ConstBytes weights, ConstBytes x, Bytes y, ConstBytes h0, Bytes h_n, global const int *lengths, \
      ConstBytes attention, global const int *state_rows, Bytes scratch
#define GRU_FROM_PARAMETERS \
  { pass, weights, x, y, h0, h_n, lengths, attention, state_rows, scratch }

// A layer counts from the first of its pass.
INLINE int cell_index(const Gru* gru, int layer, int direction) {
  return gru->pass.first_cell + layer * gru->pass.packing.directions + direction;
}

INLINE bool runs_backward(const Gru* gru, int direction) { return direction || gru->pass.reverse; }

// Going backward, every row starts at the last time, and keeps its state until the time falls within its length.
INLINE int time_of(const Gru* gru, int direction, int step) {
  return runs_backward(gru, direction) ? gru->pass.total_steps - 1 - step : step;
}

INLINE int x_matrix(const Gru* gru, int direction, int time) {
  return time - (direction ? gru->pass.x_origin_reverse : gru->pass.x_origin);
}

INLINE int length_of(const Gru* gru, int row) {
  return gru->lengths ? gru->lengths[gru->pass.lengths_offset + row] : INT_MAX;
}

INLINE long index_in(Layout layout, int matrix, int row) {
  return layout.offset + matrix * layout.matrix_stride + row * layout.row_stride;
}

INLINE uint attention_bits(const Gru* gru, int time, int row) {
  return HAS_ATTENTION ? load_bits(gru->attention, index_in(gru->pass.attention, time, row), ATTENTION_TYPE) : 0;
}

INLINE float attention_from(uint bits) { return HAS_ATTENTION ? value_of(bits, ATTENTION_TYPE) : 0.0f; }
INLINE float attention_at(const Gru* gru, int time, int row) { return attention_from(attention_bits(gru, time, row)); }

INLINE long y_index(const Gru* gru, int direction, int time, int row, int unit) {
  return index_in(gru->pass.y, time - gru->pass.y_origin, row) + direction * gru->pass.packing.hidden + unit;
}

// Negative if a batch row has no row in that state.
INLINE int state_row(const Gru* gru, GruState state, int row) {
  if (state.indexed_rows < 0) return row;
  const int chosen = gru->state_rows[gru->pass.state_rows_offset + row];
  return chosen < state.indexed_rows ? chosen : -1;
}

INLINE Vector load_h0(const Gru* gru, int cell, int row, int unit) {
  const GruState h0 = gru->pass.h0;
  const int source = gru->h0 ? state_row(gru, h0, row) : -1, count = gru->pass.packing.hidden - unit;
  if (source < 0) return 0.0f;
  const long index = index_in(h0.layout, cell, source) + unit;
  return h0.type == F32 ? load_vector(gru->h0, index, F32, count, OUTPUT_ALIGNED)
                        : load_vector(gru->h0, index, OPERAND_TYPE, count, OUTPUT_ALIGNED);
}

// Up to `units` of the run.
INLINE void store_h_n(const Gru* gru, int cell, int row, int unit, int units, Vector state) {
  const GruState h_n = gru->pass.h_n;
  const int target = gru->h_n ? state_row(gru, h_n, row) : -1, count = min(gru->pass.packing.hidden - unit, units);
  if (target < 0) return;
  const long index = index_in(h_n.layout, cell, target) + unit;
  if (h_n.type == F32) {
    store_vector(gru->h_n, index, F32, count, OUTPUT_ALIGNED, state);
  } else {
    store_vector(gru->h_n, index, OPERAND_TYPE, count, OUTPUT_ALIGNED, state);
  }
}

INLINE Vector load_bias(const Gru* gru, int cell, int sum, int unit) {
  const GruPacking packing = gru->pass.packing;
  return load_vector(gru->weights + packing.bias_start, (long)(cell * SUMS + sum) * packing.hidden_pitch + unit, F32,
                     VECTOR_SIZE, true);
}
