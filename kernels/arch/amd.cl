// AMD's RDNA 3 and RDNA 4 in waves of 32: the generic architecture, with the built-ins of AMD's compiler.
// The manuals: https://gpuopen.com/amd-gpu-architecture-programming-documentation/

#define HAS_OWN_SIGMOIDS
#define HAS_WARPS
#define ORDERS_WORK_GROUPS

// `mem_fence` reaches only as far as the work-group's own cache.
#define DEVICE_FENCE() __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent")

#include "arch/generic.cl"

// ---- Arithmetic

// Both instructions are good to one unit in the last place.
INLINE float exact_sigmoid(float x) { return __builtin_amdgcn_rcpf(1.0f + __builtin_amdgcn_exp2f(x * -M_LOG2E_F)); }

#include "arch/tanh_by_sigmoid.cl"

INLINE Vector sigmoid_of(Vector vector, bool rough) {
  VectorValues x = {vector};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) x.at[i] = exact_sigmoid(x.at[i]);
  return x.vector;
}

INLINE Vector tanh_of(Vector vector, bool rough) {
  VectorValues x = {vector};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) x.at[i] = exact_tanh(x.at[i]);
  return x.vector;
}

// ---- Within a wave

#define WARP 32

INLINE int warp_lane(void) { return item_id() % WARP; }

// A wave is always in lock-step, so this only stops the compiler from moving accesses across it.
INLINE void warp_barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

INLINE int from_lane(int value, int lane) { return __builtin_amdgcn_ds_bpermute(4 * lane, value); }

// Within a row of 16 lanes, the instruction that uses the word fetches it for free (DPP's row_xmask).
#define ROW_XOR(word, lane_mask) __builtin_amdgcn_update_dpp(0, (int)(word), 0x160 + (lane_mask), 0xF, 0xF, true)

INLINE uint shuffle_xor(uint word, int lane_mask) {
  if (lane_mask & 1) word = ROW_XOR(word, 1);
  if (lane_mask & 2) word = ROW_XOR(word, 2);
  if (lane_mask & 4) word = ROW_XOR(word, 4);
  if (lane_mask & 8) word = ROW_XOR(word, 8);
  // Each nibble names the place in the other row that one lane reads.
  if (lane_mask & 16) word = __builtin_amdgcn_permlanex16(word, word, 0x76543210u, 0xFEDCBA98u, false, false);
  return word;
}

INLINE int count_in_warp(bool condition) { return popcount(__builtin_amdgcn_ballot_w32(condition)); }
INLINE bool any_in_warp(bool condition) { return __builtin_amdgcn_ballot_w32(condition) != 0; }
INLINE bool any_in_lock_step(bool condition) { return any_in_warp(condition); }

// The sum over this lane and those before it. Each round doubles the lanes that `total` covers.
INLINE uint running_sum(uint value) {
  uint total = value;
  UNROLL
  for (int apart = 1; apart < WARP; apart *= 2) {
    const uint other = shuffle_xor(total, apart);
    value += warp_lane() & apart ? other : 0;
    total += other;
  }
  return value;
}

#define CACHE_LINE 128

// Vector memory has no such instruction.
INLINE void prefetch_line(global const void* line) {}

// ---- Between work-groups

INLINE int load_acquire(global const int* from) { return add_ordered((global int*)from, 0); }
INLINE void add_release(global int* counter, int amount) { add_ordered(counter, amount); }
