// The format of a B whose elements are plain f32, f16 or bf16.
//
// Needs B_TYPE and OPERAND_TYPE.

#include "common/storage.cl"

#define B_IS_VERBATIM (B_TYPE == OPERAND_TYPE)
#define B_BYTES(elements) ((elements)*SIZE_OF(B_TYPE))

INLINE Vector decode_vector(ConstBytes data, long index, int count) {
  return load_vector(data, index, B_TYPE, count, false);
}
