// The streamed product's multiplier by plain multiply-adds, in f32. It spends nothing on absent rows.

#include "mma/stream_lanes.cl"

typedef float8 StagedOctet;
INLINE StagedOctet staged_form(uint8 bits) { return values_of_octet(bits, A_TYPE); }

// A CPU keeps a sum for each place of the octet, and so multiplies whole vectors.
#if LANES == 1
typedef float8 LaneSum;
INLINE LaneSum add_products(LaneSum sum, float8 a, float8 b) { return multiply_add(a, b, sum); }
INLINE float lane_total(LaneSum sum) {
  const float4 four = sum.lo + sum.hi;
  return (four.x + four.z) + (four.y + four.w);
}
#else
typedef float LaneSum;
INLINE float add_four(float sum, float4 a, float4 b) {
  return multiply_add(a.w, b.w, multiply_add(a.z, b.z, multiply_add(a.y, b.y, multiply_add(a.x, b.x, sum))));
}
INLINE LaneSum add_products(LaneSum sum, float8 a, float8 b) { return add_four(add_four(sum, a.lo, b.lo), a.hi, b.hi); }
INLINE float lane_total(LaneSum sum) { return sum; }
#endif

#define LANE_SUMS (TILE_M * ITEM_COLUMNS)
#define TEAM_PARTS PACK_LANES

INLINE int sum_row(int i) { return i / ITEM_COLUMNS; }
INLINE int sum_column(int i) { return lane_column(i % ITEM_COLUMNS); }
INLINE int sum_part(void) { return pack_lane(); }

INLINE void multiply_packs(LaneSum* sums, const Pack* packs, local const StagedOctet* step, int rows) {
  UNROLL
  for (int octet = 0; octet < PACK_OCTETS; ++octet) {
    float8 weights[ITEM_COLUMNS];
    UNROLL
    for (int i = 0; i < ITEM_COLUMNS; ++i) weights[i] = decode_values(packs[i], octet);
    UNROLL
    for (int row = 0; row < TILE_M; ++row) {
      if (row >= 2 && row / 2 * 2 >= rows) continue;  // By pairs, which halves the branches.
      const float8 values = step[staged_place(octet, row, pack_lane())];
      UNROLL
      for (int i = 0; i < ITEM_COLUMNS; ++i) {
        sums[row * ITEM_COLUMNS + i] = add_products(sums[row * ITEM_COLUMNS + i], values, weights[i]);
      }
    }
  }
}
