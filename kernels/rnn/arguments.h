// What the host tells the GRU kernels. A cell is one layer and direction, numbered as the rows of h0.

#ifdef __cplusplus
#pragma once
#endif
#include "common/arguments.h"

// Operand copies of the state that the tiled strategies keep for each cell: the last four steps', then r * h.
#define GRU_STATE_RING 4
#define GRU_OPERAND_COPIES (GRU_STATE_RING + 1)

// Tensor maps that a work-group may keep, and a wavefront's counters before those of its tiles.
#define GRU_MAPS 4
#define GRU_WAVEFRONT_COUNTERS 96

// Packed weights. Each cell has `columns` lines, in strips of r, z and n units, and each line holds its recurrent
// weights and then, from `hidden_pitch` on, its input weights. Padding is zero. Four rows of f32 biases a cell follow:
// r, z, input n and recurrent n, each `hidden_pitch` long and in unit order.
ARGUMENT_STRUCT(GruPacking, {
  Index bias_start;  // Bytes.
  int hidden;
  int hidden_pitch;
  int depth;
  int columns;
  int cells;
  int directions;
})

// The caller's h0 or h_n, or the state that one launch hands to the next.
ARGUMENT_STRUCT(GruState, {
  Layout layout;
  int type;
  int indexed_rows;  // Its rows if `state_rows` applies, or else -1.
})

// Some steps of some layers. Matrix `time - origin` of x or y holds a time, so that scratch may hold only a few.
ARGUMENT_STRUCT(GruPass, {
  GruPacking packing;
  Layout x;
  Layout y;
  Layout attention;
  GruState h0;
  GruState h_n;
  Index lengths_offset;
  Index state_rows_offset;
  Index state_start;  // This and the next three: bytes into the scratch memory.
  Index operands_start;
  Index saved_start;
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
  int reverse;        // Of a single direction.
  int h0_is_operand;  // A tile product may read h0 where it lies.
  int spin_limit;     // Polls before a wait between work-groups gives up.
})

// Where one cell's weights or biases come from. Element (gate, unit, k) is at offset + (gate * H + unit) * row_stride +
// k * matrix_stride.
ARGUMENT_STRUCT(GruSource, {
  Layout layout;
  int type;
  int depth;
})

// For each bias row, the places in the two sources at which its terms start, or -1.
ARGUMENT_STRUCT(GruBiasTerms, {
  Index first[4];
  Index second[4];
  Index first_stride;
  Index second_stride;
  int first_type;
  int second_type;
})
