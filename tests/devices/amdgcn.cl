// The built-ins of AMD's compiler in ordinary sub-group operations, for waves of 32.
//
// WMMA adds the product of A [16, 16] and B [16, 16] to C. A lane holds one row of A and one column of B, those of its
// number modulo 16, and 8 sums of that column. This follows the ISA manuals' sections 7.9 (RDNA 3) and 7.12 (RDNA 4).
// With h = lane / 16:
//
//                     RDNA 3                                RDNA 4
//   operand value e   k = e, the same in both halves        k = e / 4 * 8 + 4h + e % 4
//   sum v             row 2v + h                            row 8h + v
//
// Needs EMULATED_RDNA: 3 or 4. Like the compiler for that generation, this has no form of WMMA for the other.

#define kernel __kernel __attribute__((intel_reqd_sub_group_size(32)))
#define EMULATED_LANE ((int)get_sub_group_local_id())

static float8 emulated_floats(uint4 words, bool is_f16) {
  const ushort8 bits = as_ushort8(words);
  return is_f16 ? vload_half8(0, (const half*)&bits) : as_float8(convert_uint8(bits) << 16);
}

static float emulated_dot(uint4 a, uint4 b, bool is_f16) {
  const float8 products = emulated_floats(a, is_f16) * emulated_floats(b, is_f16);
  const float4 pairs = products.lo + products.hi;
  return pairs.x + pairs.y + pairs.z + pairs.w;
}

// Each lane gives its whole row of A and column of B, in one order of k. The sums shift through the vector, which keeps
// the loop rolled and quick to compile.
static float8 emulated_wmma(uint8 a, uint8 b, float8 c, bool is_f16) {
  const int h = EMULATED_LANE / 16;
  _Pragma("unroll 1") for (int v = 0; v < 8; ++v) {
    const int row = EMULATED_RDNA == 3 ? 2 * v + h : 8 * h + v;
    const uint8 other = intel_sub_group_shuffle(a, row);
    c = (float8)(c.s1234, c.s567, c.s0 + emulated_dot(other.lo, b.lo, is_f16) + emulated_dot(other.hi, b.hi, is_f16));
  }
  return c;
}

#if EMULATED_RDNA == 3
// Halves that differ have no defined result.
static float8 emulated_replicated(uint8 a, uint8 b, float8 c, bool is_f16) {
  const bool same = all((a == intel_sub_group_shuffle_xor(a, 16)) & (b == intel_sub_group_shuffle_xor(b, 16)));
  return emulated_wmma(a, b, same ? c : NAN, is_f16);
}
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) emulated_replicated(as_uint8(a), as_uint8(b), c, true)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) emulated_replicated(as_uint8(a), as_uint8(b), c, false)
#else
static uint8 emulated_line(uint4 own) {
  const uint4 low = intel_sub_group_shuffle(own, EMULATED_LANE % 16);
  const uint4 high = intel_sub_group_shuffle(own, EMULATED_LANE % 16 + 16);
  return (uint8)(low.lo, high.lo, low.hi, high.hi);
}
#define EMULATED_SPLIT(a, b, c, is_f16) emulated_wmma(emulated_line(as_uint4(a)), emulated_line(as_uint4(b)), c, is_f16)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) EMULATED_SPLIT(a, b, c, true)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) EMULATED_SPLIT(a, b, c, false)
#endif

// Of DPP's controls, only row_xmask.
static int emulated_dpp(int value, int control) {
  const int other = intel_sub_group_shuffle_xor(value, control % 16);
  return control / 16 == 0x16 ? other : -1;
}

static uint emulated_permlanex16(uint value, uint low_selects, uint high_selects) {
  const int place = upsample(high_selects, low_selects) >> EMULATED_LANE % 16 * 4 & 15;
  return intel_sub_group_shuffle(value, (~EMULATED_LANE & 16) + place);
}

#define __builtin_amdgcn_update_dpp(old, value, control, rows, banks, zero_outside) emulated_dpp(value, control)
#define __builtin_amdgcn_permlanex16(old, value, low, high, inactive, zero_outside) \
  emulated_permlanex16(value, low, high)
#define __builtin_amdgcn_ds_bpermute(byte, value) intel_sub_group_shuffle(value, (byte) / 4 & 31)
#define __builtin_amdgcn_ballot_w32(condition) sub_group_reduce_add((uint)(condition) << EMULATED_LANE)
#define __builtin_amdgcn_wave_barrier() sub_group_barrier(CLK_LOCAL_MEM_FENCE)
#define __builtin_amdgcn_fence(order, scope) mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define __builtin_amdgcn_exp2f(x) exp2(x)
#define __builtin_amdgcn_rcpf(x) (1.0f / (x))
