// The product of a few rows on Intel's XMX units, for f16 and bf16. A band is the instruction's first operand, which
// may have 1, 2, 4 or 8 rows. A slot is its second: 16 weights of one unit, so that each unit of a pair is a tile.
//
// Needs EU_WIDTH. A slice is whole sub-groups.

#define BLOCK 16
#define UNIT_TILES 2
#define FRAME_TYPE OPERAND_TYPE
#include "mma/few_rows_staged.cl"

// A lane brings two neighbouring values of each row at sub-group size 8, and one at 16.
#if EU_WIDTH == 8
#define LANE_SHARE int
#else
#define LANE_SHARE short
#endif

#if BAND_ROWS == 1
#define OF_EACH_ROW(type) type
#else
#define OF_EACH_ROW(type) PASTE(type, BAND_ROWS)
#endif

typedef union {
  OF_EACH_ROW(LANE_SHARE) all;
  LANE_SHARE of[BAND_ROWS];
} BandValues;

typedef union {
  OF_EACH_ROW(float) all;
  float of[BAND_ROWS];
} BandSums;

INLINE Slot load_slot(ConstBytes first_weight, int gate, int k) {
  global const uint4* from = (global const uint4*)(first_weight + (gate * STRIP * PACKED_DEPTH + k) * OPERAND_SIZE);
  return (Slot){from[0], from[1]};
}

INLINE void multiply_block(Sums* sums, const Weights* weights, Source source, int iteration, local const uint4* block,
                           int pitch) {
  BandValues rows;
  UNROLL
  for (int row = 0; row < BAND_ROWS; ++row) {
    rows.of[row] = ((local const LANE_SHARE*)(block + row * pitch))[item_id() % EU_WIDTH];
  }
  UNROLL
  for (int i = 0; i < GATES * UNIT_TILES; ++i) {
    const int gate = i / UNIT_TILES, tile = i % UNIT_TILES, sum = sum_of(source, gate);
    if (!has_gate(source, gate)) continue;
    const Slot slot = read_slot(weights, source, iteration, tile, gate);
    const int8 column = as_int8((uint8)(slot.low, slot.high));
    BandSums unit;
    UNROLL
    for (int row = 0; row < BAND_ROWS; ++row) unit.of[row] = tile ? sums->of[row][sum].y : sums->of[row][sum].x;
    unit.all = OPERAND_TYPE == F16 ? intel_sub_group_f16_f16_matrix_mad_k16(rows.all, column, unit.all)
                                   : intel_sub_group_bf16_bf16_matrix_mad_k16(rows.all, column, unit.all);
    UNROLL
    for (int row = 0; row < BAND_ROWS; ++row) {
      if (tile == 0) sums->of[row][sum].x = unit.of[row];
      if (tile == 1) sums->of[row][sum].y = unit.of[row];
    }
  }
}
