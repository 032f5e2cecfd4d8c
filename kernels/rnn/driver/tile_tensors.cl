// What the tiles of a pass multiply: x, the state and the packed weights.

#include MAINLOOP

#include "rnn/driver/scratch_state.cl"

INLINE Bytes map_of(Bytes maps, int which) { return maps + (RNN_MAPS * get_group_id(0) + which) * MAP_BYTES; }

INLINE Tensor input_tensor(const Rnn* rnn, Bytes maps) {
  const Layout x = rnn->pass.x;
  const Tensor tensor = {rnn->x + x.offset * OPERAND_SIZE,
                         x.row_stride,
                         x.matrix_stride,
                         rnn->pass.batch,
                         rnn->pass.input,
                         rnn->pass.x_matrices,
                         0,
                         map_of(maps, 0)};
  return tensor;
}

INLINE Tensor state_tensor(const Rnn* rnn, Bytes maps) {
  const RnnPacking packing = rnn->pass.packing;
  const Tensor tensor = {rnn->scratch + rnn->pass.operands_start,
                         OPERANDS * packing.hidden_pitch,
                         (long)rnn->pass.batch * OPERANDS * packing.hidden_pitch,
                         rnn->pass.batch,
                         OPERANDS * units_of(rnn),
                         OPERAND_COPIES * packing.cells,
                         0,
                         map_of(maps, 1)};
  return tensor;
}

// The state before the first step.
INLINE Tensor first_state_tensor(const Rnn* rnn, Bytes maps) {
  Tensor tensor = state_tensor(rnn, maps);
  tensor.map = map_of(maps, 3);
  if (!rnn->pass.h0_is_operand) return tensor;
  const Layout h0 = rnn->pass.initial[0].layout;
  tensor.data = rnn->initial[0] + h0.offset * OPERAND_SIZE;
  tensor.stride = h0.row_stride;
  tensor.matrix_stride = h0.matrix_stride;
  tensor.depth = rnn->pass.packing.state_size;
  tensor.matrices = rnn->pass.packing.cells;
  return tensor;
}

INLINE Tensor weight_tensor(const Rnn* rnn, Bytes maps) {
  const RnnPacking packing = rnn->pass.packing;
  const Tensor tensor = {rnn->weights,
                         B_K_MAJOR ? packing.depth : packing.columns,
                         (long)packing.columns * packing.depth,
                         packing.columns,
                         packing.depth,
                         packing.cells,
                         0,
                         map_of(maps, 2)};
  return tensor;
}

INLINE void make_tensor_maps(Pipeline* pipeline, const Rnn* rnn, Bytes maps) {
  if (!BACKWARD) make_tensor_map(pipeline, input_tensor(rnn, maps), TRAITS_A);
  make_tensor_map(pipeline, weight_tensor(rnn, maps), TRAITS_B);
  make_tensor_map(pipeline, state_tensor(rnn, maps), TRAITS_A);
  if (SMALL_TILE) make_tensor_map(pipeline, first_state_tensor(rnn, maps), TRAITS_A);
}
