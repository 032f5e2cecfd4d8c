// The caller's side of a pass: times, lengths, masks, states and biases.
//
// Needs OPERAND_TYPE; the cell's GATES, SUMS, TERMS, STATES and VALUES; HAS_ATTENTION, ATTENTION_TYPE, HAS_LENGTHS,
// HAS_MASK and HAS_RESETS; OUTPUT_ALIGNED: 1 if every vector of y, the states and the workspace is whole and aligned;
// TRAINING and BACKWARD; and the macros of packed_order.cl.

#include "common/storage.cl"
#include "rnn/packed_order.cl"

#include CELL

// Work-groups that wait for each other count their departures, and in multiples of this those that gave up.
#define GAVE_UP 0x10000

// Absent arguments are null.
typedef struct {
  RnnPass pass;
  ConstBytes weights, x;
  Bytes y;
  ConstBytes initial[RNN_MOST_STATES];
  Bytes final[RNN_MOST_STATES];
  global const int *lengths, *mask, *resets;
  ConstBytes attention;
  global const int* state_rows;
  Bytes workspace, scratch;
} Rnn;

#define RNN_PARAMETERS                                                                                         \
  RnnPass pass, ConstBytes weights, ConstBytes x, Bytes y, ConstBytes h0, ConstBytes c0, Bytes h_n, Bytes c_n, \
      global const int *lengths, global const int *mask, global const int *resets, ConstBytes attention,       \
      global const int *state_rows, Bytes workspace, Bytes scratch
#define RNN_FROM_PARAMETERS \
  { pass, weights, x, y, {h0, c0}, {h_n, c_n}, lengths, mask, resets, attention, state_rows, workspace, scratch }

// The sum that a gate's recurrent product goes to. A cell with a sum to spare keeps the last gate's apart.
INLINE int recurrent_sum(int gate) { return gate == GATES - 1 ? SUMS - 1 : gate; }

// A layer counts from the first of its pass.
INLINE int cell_index(const Rnn* rnn, int layer, int direction) {
  return rnn->pass.first_cell + layer * rnn->pass.packing.directions + direction;
}

// Those that a driver runs. Backward, the padding of its planes is among them.
INLINE int units_of(const Rnn* rnn) { return ROUND_UP(rnn->pass.packing.hidden, BACKWARD ? RNN_PLANE_GRAIN : 1); }

// ---- Times

INLINE int sequence_steps(const Rnn* rnn) { return rnn->pass.total_steps - BACKWARD; }

INLINE bool runs_backward(const Rnn* rnn, int direction) { return direction || rnn->pass.reverse; }

// Going backward, every row starts at the last time, and keeps its state until the time falls within its length.
INLINE int time_of(const Rnn* rnn, int direction, int step) {
  return runs_backward(rnn, direction) ? sequence_steps(rnn) - 1 - step : step;
}

INLINE int x_matrix(const Rnn* rnn, int direction, int time) {
  return time - (direction ? rnn->pass.x_origin_reverse : rnn->pass.x_origin);
}

INLINE int length_of(const Rnn* rnn, int row) {
  return HAS_LENGTHS ? rnn->lengths[rnn->pass.lengths_offset + row] : INT_MAX;
}

INLINE int longest_row(const Rnn* rnn, int first_row, int rows) {
  int longest = 0;
  for (int row = first_row; row < min(first_row + rows, rnn->pass.batch); ++row) {
    longest = max(longest, length_of(rnn, row));
  }
  return min(longest, rnn->pass.total_steps);
}

// The steps of this pass in which some of the rows have not ended, counted from its first.
typedef struct {
  int first, end;
} Steps;

// Backward, the GEMMs need the gradients of the other steps to be written as zero.
#define SKIPS_ENDED (HAS_LENGTHS && !BACKWARD)

INLINE Steps steps_within(const Rnn* rnn, int direction, int longest) {
  const int steps = rnn->pass.steps, first_step = rnn->pass.first_step;
  return runs_backward(rnn, direction) ? (Steps){clamp(rnn->pass.total_steps - longest - first_step, 0, steps), steps}
                                       : (Steps){0, clamp(longest - first_step, 0, steps)};
}

INLINE Steps live_steps(const Rnn* rnn, int direction, int first_row, int rows) {
  return SKIPS_ENDED ? steps_within(rnn, direction, longest_row(rnn, first_row, rows)) : (Steps){0, rnn->pass.steps};
}

// The other steps, whose output is zero.
INLINE int ended_count(const Rnn* rnn, Steps live) {
  return SKIPS_ENDED ? rnn->pass.steps - (live.end - live.first) : 0;
}
INLINE int ended_step(Steps live, int number) { return live.first > 0 ? number : live.end + number; }

// ---- Inputs of a row

INLINE long index_in(Layout layout, int matrix, int row) {
  return layout.offset + matrix * layout.matrix_stride + row * layout.row_stride;
}

// Some units of a row of products with the packed weights, in whose order only pairs are sure to be neighbours.
INLINE Vector load_products(global const float* row, int gate, int unit) {
  if (!STRIP_INTERLEAVED && STRIP >= VECTOR_SIZE)
    return load_vector((ConstBytes)row, packed_column(gate, unit), F32, VECTOR_SIZE, true);
  VectorValues values;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; i += 2) {
    const float2 pair = *(global const float2*)(row + packed_column(gate, unit + i));
    values.at[i] = pair.x;
    values.at[i + 1] = pair.y;
  }
  return values.vector;
}

// For a pass whose x holds the products with the input weights.
INLINE Vector projected_input(const Rnn* rnn, int direction, int step, int row, int gate, int unit) {
  const int matrix = x_matrix(rnn, direction, time_of(rnn, direction, step));
  return load_products((global const float*)rnn->x + index_in(rnn->pass.x, matrix, row), gate, unit);
}

// Not zero if the states are to be cleared before a step. Steps outside the row's length clear nothing.
INLINE int reset_before(const Rnn* rnn, int direction, int step, int row, int length) {
  const int time = time_of(rnn, direction, step);
  const bool exists = HAS_RESETS && step < sequence_steps(rnn) && time < length;
  return exists ? rnn->resets[index_in(rnn->pass.resets, time, row)] : 0;
}

// What a step reads for a row beside x. The values are as loaded, since converting them would wait for the loads.
typedef struct {
  int within_length, mask, next_reset;  // A bool would leave padding, which can keep a whole struct out of registers.
  uint attention;
} RowStep;

INLINE RowStep fetch_row_step(const Rnn* rnn, int direction, int step, int row, int length) {
  const int time = time_of(rnn, direction, step);
  const RowStep fetched = {
      !HAS_LENGTHS || time < length, HAS_MASK ? rnn->mask[index_in(rnn->pass.mask, time, row)] : 1,
      reset_before(rnn, direction, step + 1, row, length),
      HAS_ATTENTION ? load_bits(rnn->attention, index_in(rnn->pass.attention, time, row), ATTENTION_TYPE) : 0};
  return fetched;
}

INLINE bool is_live(RowStep row) { return row.within_length && row.mask != 0; }

// ---- States and outputs

INLINE int state_width(const Rnn* rnn, int state) {
  return state == 0 ? rnn->pass.packing.state_size : rnn->pass.packing.hidden;
}

// Only a second phase or padding can make a state narrower than the cell.
INLINE bool has_unit(const Rnn* rnn, int state, int unit) {
  return (PHASES == 1 && !BACKWARD) || unit < state_width(rnn, state);
}

INLINE long y_index(const Rnn* rnn, int direction, int time, int row, int unit) {
  return index_in(rnn->pass.y, time - rnn->pass.y_origin, row) + direction * state_width(rnn, 0) + unit;
}

// Negative if a batch row has no row in that state.
INLINE int state_row(const Rnn* rnn, RnnState state, int row) {
  if (state.indexed_rows < 0) return row;
  const int chosen = rnn->state_rows[rnn->pass.state_rows_offset + row];
  return chosen < state.indexed_rows ? chosen : -1;
}

INLINE Vector load_initial_state(const Rnn* rnn, int state, int cell, int row, int unit) {
  const RnnState from = rnn->pass.initial[state];
  ConstBytes data = rnn->initial[state];
  const int source = data ? state_row(rnn, from, row) : -1, count = state_width(rnn, state) - unit;
  if (source < 0 || !has_unit(rnn, state, unit)) return 0.0f;
  const long index = index_in(from.layout, cell, source) + unit;
  return from.type == F32 ? load_vector(data, index, F32, count, OUTPUT_ALIGNED)
                          : load_vector(data, index, OPERAND_TYPE, count, OUTPUT_ALIGNED);
}

// The values before `step`, the first that is run.
INLINE Values initial_values(const Rnn* rnn, int cell, int step, int row, int unit) {
  const bool reset =
      HAS_RESETS && !BACKWARD && reset_before(rnn, cell % rnn->pass.packing.directions, step, row, length_of(rnn, row));
  Values values;
  UNROLL
  for (int i = 0; i < VALUES; ++i) {
    values.of[i] = i < STATES && !reset ? load_initial_state(rnn, min(i, STATES - 1), cell, row, unit) : (Vector)0.0f;
  }
  return values;
}

// Up to `units` of the vector.
INLINE void store_final_states(const Rnn* rnn, int cell, int row, int unit, int units, Values values) {
  UNROLL
  for (int state = 0; state < STATES; ++state) {
    const RnnState to = rnn->pass.final[state];
    Bytes data = rnn->final[state];
    const int target = data ? state_row(rnn, to, row) : -1, count = min(state_width(rnn, state) - unit, units);
    if (target < 0 || !has_unit(rnn, state, unit)) continue;
    const long index = index_in(to.layout, cell, target) + unit;
    if (to.type == F32) {
      store_vector(data, index, F32, count, OUTPUT_ALIGNED, values.of[state]);
    } else {
      store_vector(data, index, OPERAND_TYPE, count, OUTPUT_ALIGNED, values.of[state]);
    }
  }
}

INLINE Vector load_term(const Rnn* rnn, int cell, int term, int unit) {
  if (BACKWARD) return 0.0f;
  const RnnPacking packing = rnn->pass.packing;
  return load_vector(rnn->weights + packing.terms_start, (long)(cell * TERMS + term) * packing.hidden_pitch + unit, F32,
                     VECTOR_SIZE, true);
}
