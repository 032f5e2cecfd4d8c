// One warp's product of a 16-line fragment and an 8-line fragment on tensor cores, 32 bytes deep (mma.sync).
//
// With g = lane / 4 and c = lane % 4, and k counted in words (one f32 or two 16-bit values):
//
//   wide    .x (line g, k c)   .y (line g + 8, k c)   .z (line g, k c + 4)   .w (line g + 8, k c + 4)
//   slim    .x (line g, k c)   .y (line g, k c + 4)
//   sums    [0] (wide g, slim 2c)   [1] (g, 2c + 1)   [2] (g + 8, 2c)   [3] (g + 8, 2c + 1)
//
// Needs OPERAND_TYPE, and SHORT_SUMS: 1 if a sum has so few terms that the error of each product counts.

#include "arch/nvidia.cl"

#define MMA(shape_and_types, sums, wide, slim)                                                               \
  PTX("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                           \
      : "r"(wide.x), "r"(wide.y), "r"(wide.z), "r"(wide.w), "r"(slim.x), "r"(slim.y))

// A fragment ready to multiply. In f32 it is the sum of two TF32 fragments, which together hold 22 bits.
typedef struct {
  uint4 high, low;
} Fragment;

// A value rounded to 11 bits, so that the rest is at most 2^-11 of it. The product rounds toward zero, and so never
// overflows. An infinity gives 2 and is wholly in the rest, where it meets no rest that is zero or of the other sign,
// and so stays an infinity. Volatile, or the compiler would keep both parts of every weight that stays in registers.
INLINE uint rounded_tf32_part(uint bits) {
  PTX("{.reg .f32 raised, size, one_if_infinite; mul.rz.f32 raised, %0, 0f3F801000;"
      "abs.f32 size, %0; set.eq.f32.f32 one_if_infinite, size, 0f7F800000;"
      "lop3.b32 %0, raised, one_if_infinite, 0xFFFFE000, 0x20;}"  // a & ~b & c
      : "+r"(bits));
  return bits;
}

// The same by truncation, which saves an instruction but may cost a product 2^-19 of itself.
INLINE uint truncated_tf32_part(uint bits) {
  float finite;
#if HAS_MAGNITUDE_MIN
  PTX("min.xorsign.abs.f32 %0, %1, 0f7F7FFFFF;" : "=f"(finite) : "f"(as_float(bits)));
#else
  PTX("min.f32 %0, %1, 0f7F7FFFFF; max.f32 %0, %0, 0fFF7FFFFF;" : "=f"(finite) : "f"(as_float(bits)));
#endif
  return as_uint(finite) & 0xFFFFE000u;
}

INLINE uint tf32_part(uint bits) { return SHORT_SUMS ? rounded_tf32_part(bits) : truncated_tf32_part(bits); }

INLINE Fragment make_fragment(uint4 bits) {
  Fragment fragment = {bits, bits};
  if (OPERAND_TYPE == F32) {
    fragment.high = (uint4)(tf32_part(bits.x), tf32_part(bits.y), tf32_part(bits.z), tf32_part(bits.w));
    fragment.low = as_uint4(as_float4(bits) - as_float4(fragment.high));
  }
  return fragment;
}

INLINE void multiply_parts(float* sums, uint4 wide, uint2 slim) {
  if (OPERAND_TYPE == F32) {
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", sums, wide, slim);
  } else if (OPERAND_TYPE == F16) {
    MMA("m16n8k16.row.col.f32.f16.f16.f32", sums, wide, slim);
  } else {
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", sums, wide, slim);
  }
}

// Tensor cores round sums toward zero, an error that grows with every product. An f32 sum takes this many fragments in
// place; a longer one is added outside them.
#define MOST_IN_PLACE 16

// `pair` holds two slim fragments, in its lower and upper half.
INLINE void multiply_fragments(float* sums, Fragment wide, Fragment pair, int which, bool in_place) {
  const uint2 high = which ? pair.high.hi : pair.high.lo, low = which ? pair.low.hi : pair.low.lo;
  if (OPERAND_TYPE != F32) {
    multiply_parts(sums, wide.high, high);
    return;
  }
  float product[4];
  UNROLL
  for (int i = 0; i < 4; ++i) product[i] = in_place ? sums[i] : 0.0f;
  multiply_parts(product, wide.low, high);
  multiply_parts(product, wide.high, low);
  multiply_parts(product, wide.high, high);
  UNROLL
  for (int i = 0; i < 4; ++i) sums[i] = in_place ? product[i] : sums[i] + product[i];
}
