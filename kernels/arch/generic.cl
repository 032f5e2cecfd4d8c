// The architecture contract in standard OpenCL C, for devices that have no faster way.

#include "common/base.cl"

#define KERNEL_PROLOGUE()

// ---- Arithmetic

INLINE Vector widen(VectorWords words, int type) {
  const PASTE(ushort, VECTOR_SIZE) bits = PASTE(as_ushort, VECTOR_SIZE)(words);
  if (type == F16) return PASTE(vload_half, VECTOR_SIZE)(0, (const half*)&bits);
  return PASTE(as_float, VECTOR_SIZE)(PASTE(convert_uint, VECTOR_SIZE)(bits) << 16);
}

// Rounds to the nearest value, ties to even.
INLINE VectorWords narrow(Vector values, int type) {
  PASTE(ushort, VECTOR_SIZE) bits;
  if (type == F16) {
    PASTE(vstore_half, VECTOR_SIZE)(values, 0, (half*)&bits);
  } else {
    const PASTE(uint, VECTOR_SIZE) exact = PASTE(as_uint, VECTOR_SIZE)(values);
    const PASTE(uint, VECTOR_SIZE) rounded = (exact + 0x7FFF + ((exact >> 16) & 1)) >> 16;
    // Rounding could carry a NaN's payload into its exponent and sign.
    bits = PASTE(convert_ushort, VECTOR_SIZE)(select(rounded, (PASTE(uint, VECTOR_SIZE))0x7FFF, isnan(values)));
  }
  return PASTE(as_, VECTOR_WORDS)(bits);
}

#ifndef HAS_OWN_SIGMOIDS
// `rough` allows an error that a 16-bit result would hide.
INLINE Vector sigmoid_of(Vector x, bool rough) { return 1.0f / (1.0f + exp(-x)); }
INLINE Vector tanh_of(Vector x, bool rough) { return tanh(x); }
#endif

// ---- Within a work-group

INLINE uint4 load_local(local const uint4* from) { return *from; }

#ifndef HAS_WARPS
INLINE bool any_in_lock_step(bool condition) { return condition; }
#endif

// `flag` starts as zero, and another barrier lies between any two calls.
INLINE bool barrier_vote(local int* flag, bool condition) {
  if (condition) *flag = 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  return *flag;
}

// ---- Between work-groups

#if __OPENCL_C_VERSION__ >= 200

INLINE void post_word(global void* to, uint word) {
  atomic_store_explicit((global atomic_uint*)to, word, memory_order_relaxed, memory_scope_device);
}

INLINE uint4 peek_words(uint4 old, global const void* from, bool wanted) {
  if (!wanted) return old;
  uint words[4];
  UNROLL
  for (int i = 0; i < 4; ++i) {
    words[i] = atomic_load_explicit((global atomic_uint*)from + i, memory_order_relaxed, memory_scope_device);
  }
  return (uint4)(words[0], words[1], words[2], words[3]);
}

INLINE int add_ordered(global int* counter, int amount) {
  return atomic_fetch_add_explicit((global atomic_int*)counter, amount, memory_order_acq_rel, memory_scope_device);
}

#else

INLINE void post_word(global void* to, uint word) { atomic_xchg((global uint*)to, word); }

// OpenCL 1.2 does not promise that this sees another work-group's store, so the host tests it first. An atomic would,
// but takes longer with every reader.
INLINE uint4 peek_words(uint4 old, global const void* from, bool wanted) {
  return wanted ? *(volatile global const uint4*)from : old;
}

#ifndef DEVICE_FENCE
#define DEVICE_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

INLINE int add_ordered(global int* counter, int amount) {
  DEVICE_FENCE();
  const int old = atomic_add(counter, amount);
  DEVICE_FENCE();
  return old;
}

#endif
