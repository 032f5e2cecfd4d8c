// What the multipliers on Hopper share. Four warps multiply 64 lines by up to 256, 16 deep, asynchronously. Blocks are
// 64 deep, and laid out as boxes are.
//
// Needs OPERAND_TYPE and TILE_K.

#include "arch/hopper.cl"

#define WGMMA_M 64
#define LINE_BYTES (TILE_K * OPERAND_SIZE)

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

INLINE void await_all_but_last_product_group(void) { PTX("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }
INLINE void await_product_groups(void) { PTX("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }
