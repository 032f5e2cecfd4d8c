// Hopper's asynchronous instructions, one wrapper each: barriers in local memory (mbarrier), tensor copies (TMA) and
// the warp-group product (wgmma).

// True in one lane of the warp, always the same. Unlike a comparison of ids, it proves to ptxas that only one passes,
// without which each tensor copy is wrapped in a slow loop over lanes.
INLINE bool elect_lane(void) {
  uint elected;
  PTX("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

// Four warps together hand registers to their work-group's pool, or wait for them there, until each has `count`.
#define GIVE_UP_REGISTERS(count) PTX("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define TAKE_REGISTERS(count) PTX("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))

// ---- Barriers. One completes a phase when its arrivals and expected bytes are in; phases alternate 0, 1, 0, ...

typedef ulong Barrier;

INLINE void init_barrier(local Barrier* barrier, int arrivals) {
  PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(local_address(barrier)), "r"(arrivals) : "memory");
}

INLINE void arrive(local Barrier* barrier) {
  PTX("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(local_address(barrier)) : "memory");
}

INLINE void arrive_expecting(local Barrier* barrier, int bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(local_address(barrier)), "r"(bytes) : "memory");
}

// Arrives once this work-item's `copy_async` calls so far are done.
INLINE void arrive_after_copies(local Barrier* barrier) {
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(local_address(barrier)) : "memory");
}

// Only warps of the same work-group are awaited. Should that ever fail, the launch ends in an error, not a hang.
INLINE void await_phase(local Barrier* barrier, int phase) {
  PTX("{.reg .pred p; .reg .u32 tries; mov.u32 tries, 0;\n"
      "again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @p bra done;\n"
      "add.u32 tries, tries, 1; setp.lt.u32 p, tries, 0x4000000; @p bra again; trap;\n"
      "done:}" ::"r"(local_address(barrier)),
      "r"(phase)
      : "memory");
}

// Orders ordinary accesses with those of TMA and wgmma, which take another path to memory.
INLINE void fence_async_local(void) { PTX("fence.proxy.async.shared::cta;" ::: "memory"); }
INLINE void fence_async_global(void) { PTX("fence.proxy.async.global;" ::: "memory"); }

// A barrier among `items` work-items, whole warps that may be in different code. Each size has its own.
INLINE void barrier_among(int items) { PTX("barrier.sync %0, %1;" ::"r"(items / WARP), "r"(items) : "memory"); }

// ---- Tensor copies. A box is 64 values (128 bytes) wide, and its 16-byte chunks land XORed with their row % 8.

#define MAP_BYTES 128
#define BOX_WIDTH 64

#define SET_MAP(at, field, bits, value, operand) \
  PTX("tensormap.replace.tile." field ".shared::cta.b1024." bits " [%0], " value ";" ::"r"(at), operand : "memory")
#define SET_MAP_CONSTANT(at, field, value) SET_MAP(at, field, "b32", value, "n"(0))

// Writes the map of a three-axis tensor of 16-bit values. A whole warp calls it, and whoever uses the map then calls
// `acquire_map`.
INLINE void write_map(Bytes map, local uint* draft, ConstBytes data, int3 sizes, long2 byte_strides, int box_rows) {
  draft[warp_lane()] = 0;
  warp_barrier();
  const uint at = local_address(draft);
  if (warp_lane() == 0) {
    SET_MAP(at, "global_address", "b64", "%1", "l"(data));
    SET_MAP_CONSTANT(at, "rank", "2");  // One less than the axes.
    SET_MAP(at, "box_dim", "b32", "0, %1", "r"(BOX_WIDTH));
    SET_MAP(at, "box_dim", "b32", "1, %1", "r"(box_rows));
    SET_MAP_CONSTANT(at, "box_dim", "2, 1");
    SET_MAP(at, "global_dim", "b32", "0, %1", "r"(sizes.x));
    SET_MAP(at, "global_dim", "b32", "1, %1", "r"(sizes.y));
    SET_MAP(at, "global_dim", "b32", "2, %1", "r"(sizes.z));
    SET_MAP(at, "global_stride", "b64", "0, %1", "l"(byte_strides.x));
    SET_MAP(at, "global_stride", "b64", "1, %1", "l"(byte_strides.y));
    SET_MAP_CONSTANT(at, "element_stride", "0, 1");
    SET_MAP_CONSTANT(at, "element_stride", "1, 1");
    SET_MAP_CONSTANT(at, "element_stride", "2, 1");
    SET_MAP_CONSTANT(at, "elemtype", "1");           // 16-bit integers, since only bits move.
    SET_MAP_CONSTANT(at, "interleave_layout", "0");  // None.
    SET_MAP_CONSTANT(at, "swizzle_mode", "3");       // 128 bytes.
    SET_MAP_CONSTANT(at, "fill_mode", "0");          // Zeros outside the tensor.
  }
  warp_barrier();
  PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;" ::"l"(
          map),
      "r"(at)
      : "memory");
}

INLINE void acquire_map(ConstBytes map) {
  PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
}

#define COPY_BOX "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"

// A `evict_first` box is the first to leave the cache. Others get no policy: even evict_normal slows boxes that several
// units read by a third.
INLINE void copy_box(local void* to, ConstBytes map, int3 corner, bool evict_first, local Barrier* arrival) {
  if (evict_first) {
    PTX("{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;" COPY_BOX
        ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], policy;}" ::"r"(local_address(to)),
        "l"(map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(local_address(arrival))
        : "memory");
  } else {
    PTX(COPY_BOX " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(local_address(to)), "l"(map), "r"(corner.x), "r"(corner.y),
        "r"(corner.z), "r"(local_address(arrival))
        : "memory");
  }
}

// ---- The product of four warps: 64 rows by WGMMA_N columns, 64 deep, from blocks laid out as boxes are.

#define WGMMA_M 64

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

// Needs WGMMA_N: SG_TILE_N as a plain number.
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

// Keeps the compiler from moving its own reads and writes of a product's sums past this point.
INLINE void hold(float (*sums)[4]) { PTX("" : PASTE(WGMMA_SUMS_, WGMMA_N)::"memory"); }

INLINE void open_product_group(void) { PTX("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void close_product_group(void) { PTX("wgmma.commit_group.sync.aligned;" ::: "memory"); }
INLINE void await_all_but_last_product_group(void) { PTX("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }
INLINE void await_product_groups(void) { PTX("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }
