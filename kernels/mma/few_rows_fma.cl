// The product of a few rows in OpenCL C 1.2, for any device. Weights and rows are floats, and a block is four deep.

#define BLOCK 4
#define UNIT_TILES 1
#define FRAME_TYPE F32
#include "mma/few_rows_staged.cl"

// Four neighbours along the depth of a k-major line.
INLINE float4 load_block(ConstBytes from) {
  if (OPERAND_TYPE == F32) return *(global const float4*)from;
  const uint2 words = *(global const uint2*)from;
  return (float4)(widen(words.x, OPERAND_TYPE), widen(words.y, OPERAND_TYPE));
}

INLINE Slot load_slot(ConstBytes first_weight, int gate, int k) {
  if (B_K_MAJOR) {
    ConstBytes line = first_weight + (gate * STRIP * PACKED_DEPTH + k) * OPERAND_SIZE;
    return (Slot){as_uint4(load_block(line)), as_uint4(load_block(line + PACKED_DEPTH * OPERAND_SIZE))};
  }
  Vector pairs[BLOCK];
  UNROLL
  for (int i = 0; i < BLOCK; ++i) {
    pairs[i] = load_vector(first_weight, (long)(k + i) * PACKED_COLUMNS + gate * STRIP, OPERAND_TYPE, 2, true);
  }
  return (Slot){as_uint4((float4)(pairs[0], pairs[1])), as_uint4((float4)(pairs[2], pairs[3]))};
}

INLINE void multiply_block(Sums* sums, const Weights* weights, Source source, int iteration, local const uint4* block,
                           int pitch) {
  Slot slots[GATES];
  UNROLL
  for (int gate = 0; gate < GATES; ++gate) {
    if (has_gate(source, gate)) slots[gate] = read_slot(weights, source, iteration, 0, gate);
  }
  UNROLL
  for (int row = 0; row < BAND_ROWS; ++row) {
    const float4 values = as_float4(block[row * pitch]);
    UNROLL
    for (int gate = 0; gate < GATES; ++gate) {
      if (has_gate(source, gate)) multiply_by_fma(&sums->of[row][sum_of(source, gate)], slots[gate], values);
    }
  }
}
