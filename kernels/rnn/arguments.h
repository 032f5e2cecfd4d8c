// What the host tells the recurrent kernels. A cell is one layer and direction, numbered as the rows of h0.

#ifdef __cplusplus
#pragma once
#endif
#include "common/arguments.h"

// The tiled drivers keep each cell's state of this many steps in the operand type, for their products to read.
#define RNN_STATE_RING 4

// Tensor maps that a work-group may keep, and a wavefront's counters before those of its tiles.
#define RNN_MAPS 4
#define RNN_WAVEFRONT_COUNTERS 96

// A cell has at most so many states, and so many terms for each unit: the biases of its sums, then its parameters.
#define RNN_MOST_STATES 2
#define RNN_MOST_TERMS 7

// The backward pass pads a cell to a multiple of this many units, which is the widest vector.
#define RNN_PLANE_GRAIN 16

// Packed weights. Each cell has `columns` lines, in strips of each gate's units. A line holds its recurrent weights,
// from `second_start` on those of a second phase, and from `input_start` on its input weights. Padding is zero. Each
// cell's terms follow, as rows of f32 that are `hidden_pitch` long and in unit order.
ARGUMENT_STRUCT(RnnPacking, {
  Index terms_start;  // Bytes.
  int hidden;
  int hidden_pitch;
  int state_size;    // The width of h, and so of the output.
  int second_start;  // Zero if both phases use the recurrent weights.
  int input_start;
  int depth;
  int columns;
  int cells;
  int directions;
  int unused;
})

// One of the caller's initial or final states, or what one launch hands to the next.
ARGUMENT_STRUCT(RnnState, {
  Layout layout;
  int type;
  int indexed_rows;  // Its rows if `state_rows` applies, or else -1.
})

// Some steps of some layers. Matrix `time - origin` of x or y holds a time, so that scratch may hold only a few.
ARGUMENT_STRUCT(RnnPass, {
  RnnPacking packing;
  Layout x;
  Layout y;
  Layout attention;
  Layout mask;
  Layout resets;
  Layout workspace;
  RnnState initial[RNN_MOST_STATES];
  RnnState final[RNN_MOST_STATES];
  Index lengths_offset;
  Index state_rows_offset;
  Index values_start;  // This and the next two: bytes into the scratch memory.
  Index operands_start;
  Index control_start;
  int x_origin;
  int x_origin_reverse;
  int x_matrices;
  int y_origin;
  int total_steps;
  int first_step;
  int steps;
  int batch;
  int input;  // Of the first layer in this pass.
  int first_cell;
  int layers;
  int reverse;            // Of a single direction.
  int h0_is_operand;      // A tile product may read h0 where it lies.
  int spin_limit;         // Polls before a wait between work-groups gives up.
  int dy_reverse_column;  // Where the second direction's part of dy starts.
  int unused;
})

// One matrix of a cell as a framework stores it, and its place among the packed weights. Element (block, unit, k) is at
// offset + (block * units + unit) * row_stride + k * matrix_stride.
ARGUMENT_STRUCT(RnnMatrix, {
  Layout layout;
  int type;
  int units;
  int depth;
  int unused;
  int block_of_gate[4];  // Negative for a gate that it has no weights for.
})

// A stored vector, and where its share of each term starts, or -1.
ARGUMENT_STRUCT(RnnTerms, {
  Index starts[RNN_MOST_TERMS];
  Index stride;
  int type;
  int unused;
})

// A cell's weights as a framework stores them, or their gradients.
ARGUMENT_STRUCT(RnnStoredCell, {
  RnnMatrix recurrent;
  RnnMatrix projection;
  RnnMatrix input;
  RnnTerms terms[3];  // The input's biases, the state's, and the parameters.
})

// The columns of what a layer's weights multiplied: x and a one; then for each direction h and a one, and from
// `second_start` on a second phase's operand. From `below_start` on lie those of the layer below, from which a
// product recovers x.
ARGUMENT_STRUCT(RnnFactors, {
  int state_start;
  int direction_stride;
  int second_start;
  int below_start;
  int width;   // Of all.
  int widest;  // That one work-item has to read.
  int x_is_aligned;
  int unused;
})

// A weight's gradient in f32, as a matrix for each share of the times and rows.
ARGUMENT_STRUCT(RnnProduct, {
  Layout layout;
  int shares;
  int unused;
})
