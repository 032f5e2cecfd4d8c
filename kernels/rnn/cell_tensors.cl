// What the tiles of a pass multiply: x, the state and the packed weights.

INLINE Bytes map_of(Bytes maps, int which) { return maps + (GRU_MAPS * get_group_id(0) + which) * MAP_BYTES; }

INLINE Tensor input_tensor(const Gru* gru, Bytes maps) {
  const Layout x = gru->pass.x;
  const Tensor tensor = {gru->x + x.offset * OPERAND_SIZE,
                         x.row_stride,
                         x.matrix_stride,
                         gru->pass.batch,
                         gru->pass.input,
                         gru->pass.x_matrices,
                         0,
                         map_of(maps, 0)};
  return tensor;
}

INLINE Tensor state_tensor(const Gru* gru, Bytes maps) {
  const GruPacking packing = gru->pass.packing;
  const Tensor tensor = {gru->scratch + gru->pass.operands_start,
                         packing.hidden_pitch,
                         (long)gru->pass.batch * packing.hidden_pitch,
                         gru->pass.batch,
                         packing.hidden,
                         GRU_OPERAND_COPIES * packing.cells,
                         0,
                         map_of(maps, 1)};
  return tensor;
}

// The state before the first step.
INLINE Tensor first_state_tensor(const Gru* gru, Bytes maps) {
  Tensor tensor = state_tensor(gru, maps);
  tensor.map = map_of(maps, 3);
  if (!gru->pass.h0_is_operand) return tensor;
  const Layout h0 = gru->pass.h0.layout;
  tensor.data = gru->h0 + h0.offset * OPERAND_SIZE;
  tensor.stride = h0.row_stride;
  tensor.matrix_stride = h0.matrix_stride;
  tensor.matrices = gru->pass.packing.cells;
  return tensor;
}

INLINE Tensor weight_tensor(const Gru* gru, Bytes maps) {
  const GruPacking packing = gru->pass.packing;
  const Tensor tensor = {gru->weights,
                         B_K_MAJOR ? packing.depth : packing.columns,
                         (long)packing.columns * packing.depth,
                         packing.columns,
                         packing.depth,
                         packing.cells,
                         0,
                         map_of(maps, 2)};
  return tensor;
}

INLINE void describe_tensors(Pipeline* pipeline, const Gru* gru, Bytes maps) {
  make_tensor_map(pipeline, input_tensor(gru, maps), TRAITS_A);
  make_tensor_map(pipeline, weight_tensor(gru, maps), TRAITS_B);
  make_tensor_map(pipeline, state_tensor(gru, maps), TRAITS_A);
  if (SMALL_TILE) make_tensor_map(pipeline, first_state_tensor(gru, maps), TRAITS_A);
}
