// The multiplier on Hopper. A sub-group is four warps, which multiply 64 rows by WGMMA_N columns, 64 deep, from blocks
// laid out as boxes are. The product is asynchronous.
//
// Needs OPERAND_TYPE, A_K_MAJOR, B_K_MAJOR, TILE_K, and WGMMA_N: SG_TILE_N as a plain number.

#include "format/operand.cl"
#include "mma/wgmma_instruction.cl"

// The tile's bands of WGMMA_M rows are dealt out to the sub-groups in turn, so that a low tile still occupies them all.
#define SG_BANDS (SG_TILE_M / WGMMA_M)
#define ITEM_ROWS (2 * SG_BANDS)
#include "mma/tensor_core_sums.cl"

INLINE int band_row(int band) { return (band * SUB_GROUPS_M + sub_group_m()) * WGMMA_M; }
INLINE int item_row(int row) { return band_row(row / 2) + lane() / WARP * 16 + row % 2 * 8 + warp_lane() / 4; }

// Whether an operand is transposed, and how far its descriptor moves for 16 values of k: 32 bytes, or 16 rows of 128.
#if A_K_MAJOR
#define WGMMA_TRANSPOSE_A "0"
#define WGMMA_STEP_A "2"
#else
#define WGMMA_TRANSPOSE_A "1"
#define WGMMA_STEP_A "128"
#endif
#if B_K_MAJOR
#define WGMMA_TRANSPOSE_B "0"
#define WGMMA_STEP_B "2"
#else
#define WGMMA_TRANSPOSE_B "1"
#define WGMMA_STEP_B "128"
#endif

#define WGMMA_SHAPE "m64n" QUOTE(WGMMA_N) "k16"
#define WGMMA_NAMES PASTE(WGMMA_NAMES_, WGMMA_N)
#define WGMMA_DESCRIPTOR(name, first, step) "add.u32 low, " first ", " step "; mov.b64 " name ", {low, high};\n"
#define WGMMA_STEP(step)                                                                                          \
  WGMMA_DESCRIPTOR("a", "%0", #step " * " WGMMA_STEP_A)                                                           \
  WGMMA_DESCRIPTOR("b", "%1", #step " * " WGMMA_STEP_B)                                                           \
  "wgmma.mma_async.sync.aligned." WGMMA_SHAPE WGMMA_TYPES " {" WGMMA_NAMES "}, a, b, 1, 1, 1, " WGMMA_TRANSPOSE_A \
  ", " WGMMA_TRANSPOSE_B ";\n"
#define WGMMA_STEPS WGMMA_STEP(0) WGMMA_STEP(1) WGMMA_STEP(2) WGMMA_STEP(3)

// A block's four steps are one statement, since each statement that names the sums adds much to the time to compile.
// The descriptors pose as outputs so that they come first in the numbering.
INLINE void start_product(float (*sums)[4], uint a, uint b) {
  PTX("{.reg .b64 a, b; .reg .b32 low, high; mov.b32 high, " DESCRIPTOR_HIGH ";\n" WGMMA_STEPS "}"
      : "+r"(a), "+r"(b), PASTE(WGMMA_SUMS_, WGMMA_N)::"memory");
}

// Starts the product of the sub-group's first `bands`, as one group.
INLINE void multiply_block(Accumulator* sums, local const uchar* a_block, local const uchar* b_block, int bands) {
  PTX("wgmma.fence.sync.aligned;" ::: "memory");
  UNROLL
  for (int band = 0; band < bands; ++band) {
    start_product(sums->at[band], matrix_descriptor(a_block + band_row(band) * LINE_BYTES),
                  matrix_descriptor(b_block + sub_group_n() * SG_TILE_N * LINE_BYTES));
  }
  PTX("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Keeps the compiler from moving its own reads and writes of a product's sums past this point.
INLINE void hold(float (*sums)[4]) { PTX("" : PASTE(WGMMA_SUMS_, WGMMA_N)::"memory"); }

INLINE void hold_sums(Accumulator* sums, int bands) {
  UNROLL
  for (int band = 0; band < bands; ++band) hold(sums->at[band]);
}
