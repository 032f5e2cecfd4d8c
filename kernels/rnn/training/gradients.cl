// What a backward pass needs around its recurrence and its GEMMs.
//
// A weight's gradient is the gradients of its sums times what it multiplied, over all times and rows. A column of ones
// beside that factor gives the bias's gradient from the same product.
//
// Needs VECTOR_SIZE, and the macros of pass.cl and packed_vectors.cl, as for the training pass.

#include "rnn/training/transpose.cl"

INLINE void store_factor(const Rnn* rnn, long index, int count, bool live, Vector values) {
  if (count <= 0) return;
  const bool whole = count >= VECTOR_SIZE && index % VECTOR_SIZE == 0;
  store_vector(rnn->y, index, OPERAND_TYPE, count, whole, live ? values : (Vector)0.0f);
}

INLINE Vector first_result(const Rnn* rnn, Site at, int time) {
  const Record record = load_record(rnn, at, time);
  Values values = recorded_states(&record);
  return forward(0, recorded_terms(&record), &values, 0.0f);
}

// Writes what one layer's weights multiplied to y, for some of the rows of all times. Skipped steps get zeros, since
// theirs may be NaN. A work-item takes the same columns of every factor.
kernel void stage_factors(RNN_PARAMETERS, RnnFactors factors, long first_row, int rows) {
  const Rnn whole = RNN_FROM_PARAMETERS, *rnn = &whole;
  const int directions = pass.packing.directions, state_size = pass.packing.state_size;
  Place at;
  if (!find_place(1, rows, factors.widest, VECTOR_SIZE, &at)) return;
  const long number = first_row + at.row, start = (long)at.row * factors.width + at.column;
  const int time = number <= UINT_MAX ? (uint)number / (uint)pass.batch : number / pass.batch;
  const int row = number - (long)time * pass.batch, states_left = state_size - at.column;
  const bool live = time < length_of(rnn, row) && (!HAS_MASK || mask[index_in(pass.mask, time, row)] != 0);

  if (pass.first_cell == 0 && at.column < pass.input) {
    const int count = pass.input - at.column;
    const Vector values = load_vector(x, index_in(pass.x, time, row) + at.column, OPERAND_TYPE, count,
                                      factors.x_is_aligned && count >= VECTOR_SIZE);
    store_factor(rnn, start, count, live, values);
  }
  if (at.column == 0) store_value(y, start + pass.input, OPERAND_TYPE, 1.0f);
  Vector below = 0.0f;
  NO_UNROLL
  for (int direction = 0; direction < directions; ++direction) {
    Site site = {pass.first_cell + direction, direction, row, at.column, VECTOR_SIZE};
    const long own = start + factors.state_start + direction * factors.direction_stride;
    store_factor(rnn, own, states_left, live, widened(load_field(rnn, site, time, OLD_STATE)));
    if (at.column == 0) store_value(y, own + state_size, OPERAND_TYPE, 1.0f);
    if (PHASES == 2) {
      store_factor(rnn, own + factors.second_start, pass.packing.hidden - at.column, live,
                   first_result(rnn, site, time));
    }
    if (pass.first_cell == 0) continue;
    site.cell -= directions;
    const Vector output = first_result(rnn, site, time);
    if (PHASES == 2) {
      store_factor(rnn, start + factors.below_start + direction * plane_width(rnn), plane_width(rnn) - at.column, live,
                   output);
      continue;
    }
    const bool summed = pass.input == state_size;
    below = summed ? below + output : output;
    store_factor(rnn, start + (summed ? 0 : direction * state_size), states_left, live, below);
  }
}

// ---- From the products to the caller's gradients

#define SHARES_AT_ONCE 2  // More would spill on Intel's widest GPUs.

// VECTOR_SIZE rows of one column, over the shares of the depth.
INLINE VectorValues total_of_shares(global const float* products, RnnProduct product, int row, int column) {
  const Layout layout = product.layout;
  VectorValues totals = {(Vector)0.0f};
  for (int first = 0; first < product.shares; first += SHARES_AT_ONCE) {
    VectorValues shares[SHARES_AT_ONCE];
    UNROLL
    for (int i = 0; i < SHARES_AT_ONCE * VECTOR_SIZE; ++i) {
      const int share = i / VECTOR_SIZE, own_row = i % VECTOR_SIZE;
      shares[share].at[own_row] =
          first + share < product.shares ? products[index_in(layout, first + share, row + own_row) + column] : 0.0f;
    }
    UNROLL
    for (int share = 0; share < SHARES_AT_ONCE; ++share) totals.vector += shares[share].vector;
  }
  return totals;
}

INLINE void deliver(global float* to, long stride, int count, bool accumulates, VectorValues values) {
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    if (i < count && accumulates) values.at[i] += to[i * stride];
  }
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    if (i < count) to[i * stride] = values.at[i];
  }
}

// Every share of a term has the term's gradient.
INLINE void deliver_term(global float* to, RnnTerms terms, int term, int unit, int hidden, bool accumulates,
                         VectorValues values) {
  const long start = start_of_term(terms, term);
  if (start >= 0) deliver(to + start + unit * terms.stride, terms.stride, hidden - unit, accumulates, values);
}

// For one cell. A work-item takes a vector of one gate's units, in one column of the three products. The column that
// follows a matrix has the terms: of the input's product those of the gates, and of the recurrent one a sum apart.
kernel void deliver_gradients(RnnStoredCell stored, global float* recurrent, global float* projection,
                              global float* input, global float* first_terms, global float* second_terms,
                              global const float* products, RnnProduct of_recurrent, RnnProduct of_projection,
                              RnnProduct of_input, int accumulates) {
  const int hidden = stored.input.units, width = ROUND_UP(hidden, RNN_PLANE_GRAIN);
  const int input_end = stored.input.depth + 1, recurrent_end = input_end + stored.recurrent.depth + 1;
  Place at;
  if (!find_place(GATES, CEIL_DIV(hidden, VECTOR_SIZE), recurrent_end + stored.projection.depth, 1, &at)) return;
  const bool in_input = at.column < input_end, in_projection = PHASES == 2 && at.column >= recurrent_end;
  const RnnMatrix matrix = in_input ? stored.input : in_projection ? stored.projection : stored.recurrent;
  global float* to = in_input ? input : in_projection ? projection : recurrent;
  const int gate = at.matrix, block = block_of_gate(matrix, gate), unit = at.row * VECTOR_SIZE;
  const int column = at.column - (in_input ? 0 : in_projection ? recurrent_end : input_end);
  const int term = in_input ? gate : recurrent_sum(gate), plane = in_input        ? gate
                                                                  : in_projection ? 0
                                                                                  : plane_of_sum(term);
  const bool is_term = column == matrix.depth;
  if (is_term ? !in_input && term < GATES : !to || block < 0 || unit >= matrix.units) return;

  const RnnProduct product = in_input ? of_input : in_projection ? of_projection : of_recurrent;
  const VectorValues values = total_of_shares(products, product, plane * width + unit, column);
  if (is_term) {
    deliver_term(first_terms, stored.terms[0], term, unit, hidden, accumulates, values);
    deliver_term(second_terms, stored.terms[1], term, unit, hidden, accumulates, values);
  } else {
    deliver(to + stored_index(matrix, block, unit, column), matrix.layout.row_stride, matrix.units - unit, accumulates,
            values);
  }
}

// To a dx whose rows a GEMM cannot count with one stride.
kernel void deliver_dx(Layout from, ConstBytes rows, Layout to, Bytes dx, int times, int batch, int input) {
  Place at;
  if (!find_place(times, batch, input, 1, &at)) return;
  store_value(dx, index_in(to, at.matrix, at.row) + at.column, OPERAND_TYPE,
              load_value(rows, index_in(from, at.matrix, at.row) + at.column, OPERAND_TYPE));
}
