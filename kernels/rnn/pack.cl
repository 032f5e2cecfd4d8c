// Copies one cell's weights and biases from a framework's layout into the packed one of arguments.h.
//
// Needs OPERAND_TYPE, B_K_MAJOR, B_IN_PANELS, and the macros of packed_order.cl.

#define VECTOR_SIZE 2
#include "arch/generic.cl"
#include "common/storage.cl"
#include "rnn/arguments.h"
#include "rnn/packed_order.cl"

INLINE float source_weight(ConstBytes data, GruSource source, int row, int k) {
  if (k >= source.depth) return 0.0f;
  return load_value(data, source.layout.offset + row * source.layout.row_stride + k * source.layout.matrix_stride,
                    source.type);
}

// One work-item for each k of each line. `update_first` marks sources in the order z r n.
kernel void pack_weights(GruPacking packing, int cell, int update_first, GruSource input, ConstBytes input_data,
                         GruSource recurrent, ConstBytes recurrent_data, Bytes packed) {
  const int units = packing.columns / GATES;
  const int k = get_global_id(0) % packing.depth;
  const long line = get_global_id(0) / packing.depth;
  if (line >= packing.columns) return;
  const int gate = (int)line / units, unit = (int)line % units;
  const int row = (update_first && gate != CANDIDATE ? 1 - gate : gate) * packing.hidden + unit;

  float weight = 0.0f;
  if (unit < packing.hidden) {
    weight = k < packing.hidden_pitch ? source_weight(recurrent_data, recurrent, row, k)
                                      : source_weight(input_data, input, row, k - packing.hidden_pitch);
  }
  const long column = packed_column(gate, unit);
  long in_cell = packed_index(packing, B_K_MAJOR, column, k);
  if (B_IN_PANELS) {
    // Each of the two matrices starts where it otherwise would, and lies as [strip][k][column] with no padding in k.
    const int first_k = k < packing.hidden_pitch ? 0 : packing.hidden_pitch;
    const int depth = k < packing.hidden_pitch ? recurrent.depth : input.depth;
    if (k - first_k >= depth) return;
    in_cell = (long)first_k * packing.columns + (column / STRIP * depth + k - first_k) * STRIP + column % STRIP;
  }
  store_value(packed, (long)cell * packing.columns * packing.depth + in_cell, OPERAND_TYPE, weight);
}

// One work-item for each unit.
kernel void pack_biases(GruPacking packing, int cell, GruBiasTerms terms, ConstBytes first, ConstBytes second,
                        Bytes packed) {
  const int unit = get_global_id(0);
  if (unit >= packing.hidden_pitch) return;
  for (int sum = 0; sum < SUMS; ++sum) {
    float bias = 0.0f;
    if (unit < packing.hidden && terms.first[sum] >= 0) {
      bias += load_value(first, terms.first[sum] + unit * terms.first_stride, terms.first_type);
    }
    if (unit < packing.hidden && terms.second[sum] >= 0) {
      bias += load_value(second, terms.second[sum] + unit * terms.second_stride, terms.second_type);
    }
    store_value(packed + packing.bias_start, (long)(cell * SUMS + sum) * packing.hidden_pitch + unit, F32, bias);
  }
}
