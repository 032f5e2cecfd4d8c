// The multiplier on Hopper. A sub-group is four warps, which multiply 64 rows by WGMMA_N columns, 64 deep, from blocks
// laid out as boxes are. The product is asynchronous.
//
// Needs OPERAND_TYPE, A_K_MAJOR, B_K_MAJOR, TILE_K, and WGMMA_N: SG_TILE_N as a plain number.

#include "arch/hopper.cl"
#include "format/operand.cl"

// The tile's bands of WGMMA_M rows are dealt out to the sub-groups in turn, so that a low tile still occupies them all.
#define WGMMA_M 64
#define SG_BANDS (SG_TILE_M / WGMMA_M)
#define LINE_BYTES (TILE_K * OPERAND_SIZE)
#define ITEM_ROWS (2 * SG_BANDS)
#include "mma/tensor_core_sums.cl"

INLINE int band_row(int band) { return (band * SUB_GROUPS_M + sub_group_m()) * WGMMA_M; }
INLINE int item_row(int row) { return band_row(row / 2) + lane() / WARP * 16 + row % 2 * 8 + warp_lane() / 4; }

typedef uchar BlockData;

// For a k-major operand that no tensor copy brings.
INLINE void stage_chunk(local uchar* block, OperandTraits traits, int line, int k, uint4 bits) {
  *(local uint4*)(block + line * LINE_BYTES + (k * OPERAND_SIZE ^ line % 8 * 16)) = bits;
}

// The upper word of a block's descriptor: groups of 8 rows lie 64 chunks apart, and are swizzled over 128 bytes.
#define DESCRIPTOR_HIGH "(64 | 1 << 30)"

// The lower word: where it starts, and that if the rows are values of k, further lines lie one square box apart.
INLINE uint matrix_descriptor(local const void* start) {
  const uint box_chunks = BOX_WIDTH * 128 / 16;
  return (local_address(start) & 0x3FFFF) / 16 | box_chunks << 16;
}

// The instruction names each of its registers, so these lists grow by a strip of 32 columns at a time.
#define WGMMA_NAMES_32 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define WGMMA_NAMES_64 WGMMA_NAMES_32 ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define WGMMA_NAMES_96 WGMMA_NAMES_64 ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define WGMMA_NAMES_128 \
  WGMMA_NAMES_96 ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define WGMMA_NAMES_160 \
  WGMMA_NAMES_128 ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81"
#define WGMMA_NAMES_192 \
  WGMMA_NAMES_160 ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define WGMMA_NAMES_224 \
  WGMMA_NAMES_192 ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113"
#define WGMMA_NAMES_256 \
  WGMMA_NAMES_224 ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"
#define WGMMA_FRAGMENT(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define WGMMA_STRIP(i) WGMMA_FRAGMENT(i), WGMMA_FRAGMENT(i + 1), WGMMA_FRAGMENT(i + 2), WGMMA_FRAGMENT(i + 3)
#define WGMMA_SUMS_32 WGMMA_STRIP(0)
#define WGMMA_SUMS_64 WGMMA_SUMS_32, WGMMA_STRIP(4)
#define WGMMA_SUMS_96 WGMMA_SUMS_64, WGMMA_STRIP(8)
#define WGMMA_SUMS_128 WGMMA_SUMS_96, WGMMA_STRIP(12)
#define WGMMA_SUMS_160 WGMMA_SUMS_128, WGMMA_STRIP(16)
#define WGMMA_SUMS_192 WGMMA_SUMS_160, WGMMA_STRIP(20)
#define WGMMA_SUMS_224 WGMMA_SUMS_192, WGMMA_STRIP(24)
#define WGMMA_SUMS_256 WGMMA_SUMS_224, WGMMA_STRIP(28)

#define QUOTE_TOKEN(token) #token
#define QUOTE(token) QUOTE_TOKEN(token)
#if OPERAND_TYPE == F16
#define WGMMA_TYPES ".f32.f16.f16"
#else
#define WGMMA_TYPES ".f32.bf16.bf16"
#endif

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

INLINE void await_all_but_last_product_group(void) { PTX("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }
INLINE void await_product_groups(void) { PTX("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

// Keeps the compiler from moving its own reads and writes of a product's sums past this point.
INLINE void hold(float (*sums)[4]) { PTX("" : PASTE(WGMMA_SUMS_, WGMMA_N)::"memory"); }

INLINE void hold_sums(Accumulator* sums, int bands) {
  UNROLL
  for (int band = 0; band < bands; ++band) hold(sums->at[band]);
}
