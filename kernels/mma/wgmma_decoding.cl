// The multiplier on Hopper for a quantised B. It takes the transposed product, whose 64-line operand may lie in
// registers: so weights are decoded right where the tensor cores read them, and the rows need only be whole ROW_GRAINs.
//
// A sub-group is four warps, and has two bands of 64 columns. With g = lane / 4 and c = lane % 4, a work-item has two
// neighbouring columns of each band, which to the instruction are lines g and g + 8 of its warp. Of those it brings
// word c of every pack, and holds the sums of rows 2c and 2c + 1 of every 8.

#include "format/operand.cl"
#include "mma/wgmma_instruction.cl"

#define SG_BANDS 2
#define ITEM_ROWS (TILE_M / 4)
#define ITEM_VECTORS (2 * SG_BANDS / VECTOR_SIZE)
#define UNROLL_TILE UNROLL
#define WARP_HAS_ALL_ROWS

typedef struct {
  float at[SG_BANDS][TILE_M / 8][4];  // Band, fragment, value.
} Accumulator;

#define SUM_AT(sums, row, column) (sums)->at[(column) / 2][(row) / 2][(column) % 2 * 2 + (row) % 2]

INLINE Vector read_vector(const Accumulator* sums, int row, int vector) {
  VectorValues values;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) values.at[i] = SUM_AT(sums, row, vector * VECTOR_SIZE + i);
  return values.vector;
}

INLINE void write_vector(Accumulator* sums, int row, int vector, Vector value) {
  const VectorValues values = {value};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) SUM_AT(sums, row, vector * VECTOR_SIZE + i) = values.at[i];
}

INLINE int item_row(int row) { return row / 2 * 8 + warp_lane() % 4 * 2 + row % 2; }
INLINE int item_column(void) { return lane() / 4 * VECTOR_SIZE; }
INLINE Vector in_column_order(Vector vector) { return vector; }

#include "mma/sums.cl"

#define WGMMA_STEP(n, rows, weights)                                                                         \
  "mov.b64 b, {" rows ", high}; wgmma.mma_async.sync.aligned.m64n" #n "k16" WGMMA_TYPES " {" WGMMA_NAMES_##n \
      "}, {" weights "}, b, 1, 1, 1, 0;\n"

// `first` and `second` name the weights, which follow the sums in the numbering.
#define WGMMA_STEPS(n, first, second)                                                                              \
  if (height == n)                                                                                                 \
  PTX("{.reg .b64 b; .reg .b32 high; mov.b32 high, " DESCRIPTOR_HIGH "; wgmma.fence.sync.aligned;\n" WGMMA_STEP(   \
          n, "%0", first) WGMMA_STEP(n, "%1", second) "wgmma.commit_group.sync.aligned;}"                          \
      : "+r"(rows), "+r"(later_rows), WGMMA_SUMS_##n                                                               \
      : "r"(left.x), "r"(right.x), "r"(left.y), "r"(right.y), "r"(left.z), "r"(right.z), "r"(left.w), "r"(right.w) \
      : "memory")

// Starts the product of one band, 32 deep, as one group. `left` and `right` have a word of each octet of the two
// columns, and `rows` is a descriptor. `height` is a constant.
INLINE void multiply_band(float (*sums)[4], uint4 left, uint4 right, uint rows, int height) {
  uint later_rows = rows + 2;
  WGMMA_STEPS(32, "%18, %19, %20, %21", "%22, %23, %24, %25");
  WGMMA_STEPS(64, "%34, %35, %36, %37", "%38, %39, %40, %41");
  WGMMA_STEPS(96, "%50, %51, %52, %53", "%54, %55, %56, %57");
  WGMMA_STEPS(128, "%66, %67, %68, %69", "%70, %71, %72, %73");
  WGMMA_STEPS(160, "%82, %83, %84, %85", "%86, %87, %88, %89");
}

// Keeps the compiler from moving its own reads and writes of the sums past this point.
INLINE void hold_sums(Accumulator* all, int height) {
  UNROLL
  for (int i = 0; i < SG_BANDS * TILE_M / 32; ++i) {
    float(*sums)[4] = all->at[i % SG_BANDS] + i / SG_BANDS * 4;
    if (i / SG_BANDS * 32 < height) PTX("" : WGMMA_SUMS_32::"memory");
  }
}
