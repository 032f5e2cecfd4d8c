// The architecture contract in PTX, for compute capability 8.0 and up.
// The manual: https://docs.nvidia.com/cuda/parallel-thread-execution/
//
// Needs HOPPER: 1 to target sm_90a.

#include "common/base.cl"

#define PTX __asm__ volatile

// sm_90a unlocks wgmma and local arrays past 48 KB. NVIDIA's driver takes the directive only inside a kernel's body.
#if HOPPER
#define KERNEL_PROLOGUE() PTX(".target sm_90a")
#else
#define KERNEL_PROLOGUE()
#endif

// The compiler would rather compute a value again at each use than keep it in a register. These make it keep one.
#define KEEP(value) PTX("" : "+r"(value))
#define KEEP_ADDRESS(pointer) PTX("" : "+l"(pointer))

#define WARP 32

INLINE int warp_lane(void) { return item_id() % WARP; }

// ---- Arithmetic

typedef union {
  VectorWords words;
  uint at[VECTOR_SIZE / 2];
} VectorWordValues;

INLINE Vector widen(VectorWords words, int type) {
  const VectorWordValues pairs = {words};
  VectorValues values;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE / 2; ++i) {
    float low = as_float(pairs.at[i] << 16), high = as_float(pairs.at[i] & 0xFFFF0000u);
    if (type == F16) {
      __asm__("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
              : "=f"(low), "=f"(high)
              : "r"(pairs.at[i]));
    }
    values.at[2 * i] = low;
    values.at[2 * i + 1] = high;
  }
  return values.vector;
}

INLINE VectorWords narrow(Vector run, int type) {
  const VectorValues values = {run};
  VectorWordValues pairs;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE / 2; ++i) {
    const float low = values.at[2 * i], high = values.at[2 * i + 1];
    uint word;
    if (type == F16) {
      __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    } else {
      __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    }
    pairs.at[i] = word;
  }
  return pairs.words;
}

// Arithmetic on pairs of 16-bit values, rounded to nearest even. Subnormals are kept.
#define HAS_PAIR_ARITHMETIC

INLINE uint pair_of(float value, int type) { return ((VectorWordValues){narrow((Vector)value, type)}).at[0]; }

INLINE uint pair_fma(uint a, uint b, uint c, int type) {
  if (type == F16) {
    __asm__("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    __asm__("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

INLINE uint4 pairs_fma(uint4 a, uint b, uint4 c, int type) {
  return (uint4)(pair_fma(a.x, b, c.x, type), pair_fma(a.y, b, c.y, type), pair_fma(a.z, b, c.z, type),
                 pair_fma(a.w, b, c.w, type));
}

// The compiler makes two instructions of this when both others are constants.
INLINE uint masked_or(uint bits, uint mask, uint more) {
  __asm__("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(mask), "r"(more));
  return bits;
}

INLINE uint4 pairs_masked_or(uint4 bits, uint mask, uint more) {
  return (uint4)(masked_or(bits.x, mask, more), masked_or(bits.y, mask, more), masked_or(bits.z, mask, more),
                 masked_or(bits.w, mask, more));
}

INLINE uint4 add_pairs(uint4 a, uint b, int type) { return pairs_fma(a, pair_of(1, type), (uint4)b, type); }
INLINE uint4 multiply_pairs(uint4 a, uint b, int type) { return pairs_fma(a, b, (uint4)0x80008000, type); }

// The low word of two, shifted right by up to 32 bits.
INLINE uint funnel_right(uint low, uint high, uint bits) {
  __asm__("shf.r.clamp.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(bits));
  return low;
}

INLINE float rough_tanh(float x) {
  __asm__("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Both instructions are good to two units in the last place.
INLINE float exact_sigmoid(float x) {
  float y = x * -M_LOG2E_F;
  __asm__("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 0f3F800000; rcp.approx.ftz.f32 %0, %0;" : "+f"(y));
  return y;
}

#include "arch/tanh_by_sigmoid.cl"

INLINE Vector sigmoid_of(Vector run, bool rough) {
  VectorValues x = {run};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i)
    x.at[i] = rough ? fma(rough_tanh(0.5f * x.at[i]), 0.5f, 0.5f) : exact_sigmoid(x.at[i]);
  return x.vector;
}

INLINE Vector tanh_of(Vector run, bool rough) {
  VectorValues x = {run};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) x.at[i] = rough ? rough_tanh(x.at[i]) : exact_tanh(x.at[i]);
  return x.vector;
}

// ---- Within a work-group

INLINE uint local_address(local const void* pointer) { return (uint)(size_t)pointer; }

INLINE void warp_barrier(void) { PTX("bar.warp.sync 0xffffffff;" ::: "memory"); }

INLINE uint shuffle_xor(uint word, int lane_mask) {
  PTX("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(word) : "r"(lane_mask));
  return word;
}

INLINE int count_in_warp(bool condition) {
  uint vote = condition;
  PTX("{.reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, 0xffffffff;}" : "+r"(vote));
  return popcount(vote);
}

INLINE int from_lane(int value, int lane) {
  PTX("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(lane));
  return value;
}

// The same among this lane's eight neighbours.
INLINE uint from_lane_of_eight(uint value, int lane) {
  uint found;
  PTX("shfl.sync.idx.b32 %0, %1, %2, 0x181f, 0xffffffff;" : "=r"(found) : "r"(value), "r"(lane));
  return found;
}

// The sum over this lane and those before it.
INLINE uint running_sum(uint value) {
  UNROLL
  for (int apart = 1; apart < WARP; apart *= 2) {
    PTX("{.reg .pred p; .reg .u32 other; shfl.sync.up.b32 other|p, %0, %1, 0, 0xffffffff; @p add.u32 %0, %0, other;}"
        : "+r"(value)
        : "r"(apart));
  }
  return value;
}

INLINE bool any_in_warp(bool condition) {
  uint vote = condition;
  PTX("{.reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.any.pred p, p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "+r"(vote));
  return vote;
}

// A work-group barrier that also tells whether any work-item's condition holds.
INLINE bool barrier_any(bool condition) {
  uint vote = condition;
  PTX("{.reg .pred p; setp.ne.u32 p, %0, 0; barrier.red.or.pred p, 0, p; selp.u32 %0, 1, 0, p;}"
      : "+r"(vote)::"memory");
  return vote;
}

INLINE bool any_in_lock_step(bool condition) { return any_in_warp(condition); }
INLINE bool barrier_vote(local int* flag, bool condition) { return barrier_any(condition); }

// Loads that stay where they are written: the compiler would lift ordinary ones out of a loop, and run out of
// registers.
INLINE uint4 load_local(local const uint4* from) {
  uint x, y, z, w;
  PTX("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
      : "r"(local_address(from))
      : "memory");
  return (uint4)(x, y, z, w);
}

// Zeros unless `wanted`. The compiler may move it, so that many are in flight together, and so the launch must never
// write that memory.
INLINE uint4 load_read_only_if(global const void* from, bool wanted) {
  uint x = 0, y = 0, z = 0, w = 0;
  __asm__("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4];}"
          : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
          : "l"(from), "r"((uint)wanted));
  return (uint4)(x, y, z, w);
}

// A load of memory that the launch never writes, and whose neighbours are read next. `evict_first` is a constant.
#define HAS_STREAMING_LOADS
INLINE uint4 load_streamed(global const uint4* from, bool evict_first) {
  uint x, y, z, w;
  if (evict_first) {
    PTX("{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
        "ld.global.nc.L2::cache_hint.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4], policy;}"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
        : "l"(from));
  } else {
    PTX("ld.global.nc.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(from));
  }
  return (uint4)(x, y, z, w);
}

// A store that is the first to leave the cache.
INLINE void store_streamed(global uint4* to, uint4 words) {
  PTX("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
      : "memory");
}

#define CACHE_LINE 128

// Brings a line to the device's cache, and waits for nothing.
INLINE void prefetch_line(global const void* line) { PTX("prefetch.global.L2 [%0];" ::"l"(line)); }

// Starts to copy `bytes` of 16 aligned ones to local memory, and zeroes the rest. Their neighbours come to the cache,
// since a block may be only half a line deep.
INLINE void copy_async(local void* to, global const void* from, int bytes) {
  PTX("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(local_address(to)), "l"(from), "r"(bytes)
      : "memory");
}

// The same for all 16 bytes or none, which takes a fifth of the instructions.
INLINE void copy_whole_async(local void* to, global const void* from, bool wanted) {
  PTX("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global.L2::256B [%0], [%1], 16, p;}" ::"r"(
          local_address(to)),
      "l"(from), "r"((uint)wanted)
      : "memory");
}

// The same for one word, which is zero unless `wanted`.
INLINE void copy_word_async(local void* to, global const void* from, bool wanted) {
  const int bytes = wanted ? 4 : 0;
  PTX("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(local_address(to)), "l"(from), "r"(bytes) : "memory");
}

INLINE void close_copy_group(void) { PTX("cp.async.commit_group;" ::: "memory"); }

INLINE void await_all_copies(void) { PTX("cp.async.wait_all;" ::: "memory"); }

// Waits for all of this work-item's groups of copies but the newest `pending`.
#define AWAIT_COPY_GROUPS(pending) PTX("cp.async.wait_group %0;" ::"n"(pending) : "memory")

// ---- Between work-groups

// Each word is written and read whole, and in no order with any other.
INLINE void post_word(global void* to, uint word) {
  PTX("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
}

// Loads anew if `wanted`. A predicate, unlike a branch, lets many such loads be in flight together.
INLINE uint4 peek_words(uint4 old, global const void* from, bool wanted) {
  uint x = old.x, y = old.y, z = old.z, w = old.w;
  PTX("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];}"
      : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
      : "l"(from), "r"((uint)wanted)
      : "memory");
  return (uint4)(x, y, z, w);
}

INLINE int load_acquire(global const int* from) {
  int value;
  PTX("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

// Returns the old value. Whoever reads the new one also sees what this work-item, or any that has since met it at a
// barrier, wrote before.
INLINE int add_ordered(global int* counter, int amount) {
  int old;
  PTX("atom.acq_rel.gpu.global.add.s32 %0, [%1], %2;" : "=r"(old) : "l"(counter), "r"(amount) : "memory");
  return old;
}

// The same without the answer, and so without waiting for it.
INLINE void add_release(global int* counter, int amount) {
  PTX("red.release.gpu.global.add.s32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

#define HAS_WARPS
#define ORDERS_WORK_GROUPS
