// The XMX instruction in ordinary sub-group operations, after cl_intel_subgroup_matrix_multiply_accumulate.
//
// It adds the product of A [M, 16], where M is 1, 2, 4 or 8, and B [16, sub-group size] to C. In lane l:
//   component m of C is C[m][l]
//   component j of b holds B[2j][l] in its low half and B[2j + 1][l] in its high half
//   component m of a holds A[m][2l] low and A[m][2l + 1] high at size 8, and A[m][l] at size 16
//
// Needs EMULATED_SIZE: the sub-group size of the device that this stands for. Like that device, it has no form for the
// other size.

#if EMULATED_SIZE == 8
#define EMULATED_A(size) int##size
static ushort8 emulated_a_column(int8 a, int k) {
  return convert_ushort8(intel_sub_group_shuffle(as_uint8(a), k / 2) >> (k % 2 * 16));
}
#else
#define EMULATED_A(size) short##size
static ushort8 emulated_a_column(short8 a, int k) { return as_ushort8(intel_sub_group_shuffle(as_uint4(a), k)); }
#endif

static float8 emulated_floats(ushort8 bits, bool is_f16) {
  return is_f16 ? vload_half8(0, (const half*)&bits) : as_float8(convert_uint8(bits) << 16);
}

static __attribute__((overloadable)) float8 emulated_matrix_mad(EMULATED_A(8) a, int8 b, float8 c, bool is_f16) {
  if (get_max_sub_group_size() != EMULATED_SIZE) return NAN;
  const union {
    int8 words;
    ushort at[16];
  } b_column = {b};
  _Pragma("unroll 1") for (int k = 0; k < 16; ++k) {
    c = fma(emulated_floats(emulated_a_column(a, k), is_f16), emulated_floats((ushort8)b_column.at[k], is_f16), c);
  }
  return c;
}

// The forms for fewer rows are parts of that one.
#define EMULATE_ROWS(size, part)                                                                                  \
  static __attribute__((overloadable)) float##size emulated_matrix_mad(EMULATED_A(size) a, int8 b, float##size c, \
                                                                       bool is_f16) {                             \
    EMULATED_A(8) whole_a = 0;                                                                                    \
    float8 whole_c = 0;                                                                                           \
    whole_a.part = a;                                                                                             \
    whole_c.part = c;                                                                                             \
    return emulated_matrix_mad(whole_a, b, whole_c, is_f16).part;                                                 \
  }
EMULATE_ROWS(, s0)
EMULATE_ROWS(2, s01)
EMULATE_ROWS(4, lo)

#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, c) emulated_matrix_mad(a, b, c, true)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, c) emulated_matrix_mad(a, b, c, false)
