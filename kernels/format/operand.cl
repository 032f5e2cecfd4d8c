// The two factors of a tile product. Each is a set of lines along the depth k: the rows of A, or the columns of B.
// Everything outside an operand reads as zero. A is dense, and B has a format; the multiplier takes both as
// OPERAND_TYPE.
//
// Needs OPERAND_TYPE, A_TYPE, B_TYPE, A_GATHERED, B_PAIRED, B_READ_ONCE, and for each of A and B: _K_MAJOR and
// _ALIGNED.

#include B_FORMAT
#include "common/storage.cl"
#include "common/sub_groups.cl"

// What is known of an operand at compile time.
typedef struct {
  int lines;      // In a tile.
  bool k_major;   // A chunk runs along k, not across lines.
  bool spread;    // It does so although neighbours in memory are lines, since gathered lines are not neighbours.
  bool aligned;   // Every chunk starts at a multiple of 16 bytes.
  bool gathered;  // Lines are found through a table.
  bool is_b;
  bool paired;  // Each sub-group's second half of the lines repeats its first, `end` lines further on.
} OperandTraits;

#define A_CHUNKS_K_MAJOR (A_K_MAJOR || A_GATHERED)
#define TRAITS_A \
  ((OperandTraits){TILE_M, A_CHUNKS_K_MAJOR, A_GATHERED && !A_K_MAJOR, A_ALIGNED, A_GATHERED, false, false})
#define TRAITS_B ((OperandTraits){TILE_N, B_K_MAJOR, false, B_ALIGNED, false, true, B_PAIRED})

// A stack of matrices in global memory.
typedef struct {
  ConstBytes data;
  long stride;         // Elements between lines if k-major, or else between values of k.
  long matrix_stride;  // Elements between matrices.
  int lines, depth, matrices;
  global const int* gather;
  Bytes map;  // MAP_BYTES for this work-group alone, where `make_tensor_map` may keep all this.
} Tensor;

// The lines of a tensor that one tile multiplies.
typedef struct {
  Tensor tensor;
  int matrix;
  int first, end;  // Lines. Those from `end` on may be read if they lie in the tensor, but no result may use them.
  int first_k;
  bool evict_first;  // Nothing reads it again soon, so it need not stay in the cache.
  int unused_lines;  // No result uses so many of the first lines, and a main loop may leave them out.
} Operand;

// Where a tile's line lies in the tensor, and how many lines from there on belong to the operand.
typedef struct {
  int index, remaining;
} Line;

INLINE Line find_line(Operand operand, OperandTraits traits, int tile_line) {
  const int half_width = LARGER(SG_TILE_N / 2, 1);
  const int step = traits.paired ? tile_line / SG_TILE_N * half_width + tile_line % half_width : tile_line;
  Line line = {operand.first + step, operand.end - operand.first - step};
  if (traits.paired && tile_line % SG_TILE_N >= half_width) line.index += operand.end;
  if (traits.gathered && line.remaining > 0) {
    line.index = operand.tensor.gather[line.index];
    if ((uint)line.index >= (uint)operand.tensor.lines) line.remaining = 0;
  }
  return line;
}

INLINE long k_stride(Operand operand, OperandTraits traits) {
  return traits.k_major && !traits.spread ? 1 : operand.tensor.stride;
}

INLINE long element_index(Operand operand, OperandTraits traits, Line line, int k) {
  const long line_stride = traits.k_major && !traits.spread ? operand.tensor.stride : 1;
  return operand.matrix * operand.tensor.matrix_stride + line.index * line_stride +
         (operand.first_k + k) * k_stride(operand, traits);
}

// Whether memory holds the very bits that the multiplier takes, so that they need only be copied.
#define IS_VERBATIM(traits) ((traits).is_b ? B_IS_VERBATIM : A_TYPE == OPERAND_TYPE)

// The first `count` (at least one) neighbours in memory from an element of a dense operand on, then zeros.
INLINE Vector decode_neighbours(Tensor tensor, OperandTraits traits, long index, int count) {
  return load_vector(tensor.data, index, traits.is_b ? B_TYPE : A_TYPE, count, false);
}

// The column of a tile's line of B, for reading packs. A line outside the operand repeats the first.
INLINE Column nearest_column(Operand b, int tile_line) {
  const Line line = find_line(b, TRAITS_B, tile_line);
  ConstBytes matrix = b.tensor.data + B_BYTES(b.matrix * b.tensor.matrix_stride);
  return find_column(matrix, b.tensor.stride, line.remaining > 0 ? line.index : b.first);
}

// `pack` counts from the one that has the operand's first depth. In every format, a pack of zero bits is one of zeros.
INLINE Pack fetch_pack_if(bool wanted, Column column, Operand b, uint pack) {
  Pack fetched = {0};
  if (wanted) fetched = fetch_pack(column, b.tensor.depth, (uint)b.first_k / PACK + pack, B_READ_ONCE);
  return fetched;
}

// An octet of a pack as a 16-bit multiplier takes it.
INLINE uint4 operand_words(Pack pack, int octet) {
#if DECODES_WORDS
  return decode_words(pack, octet);
#else
  return narrow_octet(decode_values(pack, octet), OPERAND_TYPE);
#endif
}
