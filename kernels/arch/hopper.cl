// Hopper's asynchronous instructions, one wrapper each: barriers in local memory (mbarrier) and tensor copies (TMA).
//
// Needs MAP_BYTES: the size of a tensor map.

#include "arch/nvidia.cl"
#include "common/storage.cl"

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

// Without a branch, at which ptxas loses track of the products that read registers, and makes each wait for the last.
INLINE void arrive_if(local Barrier* barrier, bool wanted) {
  PTX("{.reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0];}" ::"r"(local_address(barrier)),
      "r"((uint)wanted)
      : "memory");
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

#define BOX_WIDTH 64

#define SET_MAP(at, field, bits, value, operand) \
  PTX("tensormap.replace.tile." field ".shared::cta.b1024." bits " [%0], " value ";" ::"r"(at), operand : "memory")
#define SET_MAP_CONSTANT(at, field, value) SET_MAP(at, field, "b32", value, "n"(0))

// Writes the map of a three-axis tensor of 16-bit values. A whole warp calls it, and any warp of the work-group that
// meets that one afterwards may use the map.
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
  PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], %2;" ::"l"(
          map),
      "r"(at), "n"(MAP_BYTES)
      : "memory");
  PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], %1;" ::"l"(map), "n"(MAP_BYTES) : "memory");
  PTX("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

#define COPY_BOX "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"

// A box that is not to be evicted first gets no policy: even evict_normal slows boxes that several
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
