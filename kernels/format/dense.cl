// The format of a B whose elements are plain f32, f16 or bf16. It has packs only if it is aligned and k-major.
//
// Needs B_TYPE and OPERAND_TYPE.

#include "format/octets.cl"

#define B_IS_QUANTISED 0
#define B_IS_VERBATIM (B_TYPE == OPERAND_TYPE)
#define B_BYTES(elements) ((elements)*SIZE_OF(B_TYPE))
#define PACK OCTET

typedef ConstBytes Column;

typedef struct {
  uint8 bits;
} Pack;

INLINE Column find_column(ConstBytes matrix, long stride, int column) { return matrix + B_BYTES(column * stride); }
INLINE Column shift_column(Column column, long elements) { return column + B_BYTES(elements); }
INLINE ConstBytes pack_address(Column column, int pack) { return column + B_BYTES((long)pack * PACK); }

INLINE Pack fetch_pack(Column column, int depth, int pack, bool evict_first) {
  global const uint4* from = (global const uint4*)pack_address(column, pack);
  return (Pack){(uint8)(load_streamed(from, evict_first), B_TYPE == F32 ? load_streamed(from + 1, evict_first) : 0)};
}

INLINE float8 decode_values(Pack pack, int octet) { return values_of_octet(pack.bits, B_TYPE); }

#define DECODES_WORDS B_IS_VERBATIM
INLINE uint4 decode_words(Pack pack, int octet) { return pack.bits.lo; }
