// The two factors of a tile product. Each is a set of lines along the depth k: the rows of A, or the columns of B.
// Back ends fetch them in chunks of 16 bytes, and everything outside an operand reads as zero.
//
// Needs OPERAND_TYPE, TILE_K, A_GATHERED, B_PAIRED, and for each of A and B: _K_MAJOR and _ALIGNED.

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
  Bytes map;  // MAP_BYTES for this work-group alone, where the back end's `make_tensor_map` may keep all this.
} Tensor;

// The lines of a tensor that one tile multiplies.
typedef struct {
  Tensor tensor;
  int matrix;
  int first, end;  // Lines. Those from `end` on may be read if they lie in the tensor, but no result may use them.
  int first_k;
  bool evict_first;  // Nothing reads it again soon, so it need not stay in the cache.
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

// A block is TILE_K deep. Its chunks are numbered in memory order.
#define BLOCK_CHUNKS(lines) ((lines)*TILE_K / CHUNK)

INLINE int chunk_line(OperandTraits traits, int chunk) {
  return traits.k_major ? chunk / (TILE_K / CHUNK) : chunk % LARGER(traits.lines / CHUNK, 1) * CHUNK;
}

INLINE int chunk_k(OperandTraits traits, int chunk) {
  return traits.k_major ? chunk % (TILE_K / CHUNK) * CHUNK : chunk / LARGER(traits.lines / CHUNK, 1);
}

// Follows one chunk from block to block, so that the main loop does no more than add to an address.
typedef struct {
  ConstBytes start;
  int lines;
} Cursor;

INLINE Cursor start_cursor(Operand operand, OperandTraits traits, int chunk) {
  const Line line = find_line(operand, traits, chunk_line(traits, chunk));
  const Cursor cursor = {
      operand.tensor.data + element_index(operand, traits, line, chunk_k(traits, chunk)) * OPERAND_SIZE,
      clamp(line.remaining, 0, CHUNK)};
  return cursor;
}

typedef struct {
  ConstBytes data;
  int count;  // Elements that may be read.
  long step;  // From one to the next.
} Chunk;

// The chunk in the block that starts at `k`, of a product `depth` deep.
INLINE Chunk chunk_at(Cursor cursor, Operand operand, OperandTraits traits, int chunk, int k, int depth) {
  const int depth_left = depth - k - chunk_k(traits, chunk);
  const int count =
      traits.k_major ? (cursor.lines > 0 ? clamp(depth_left, 0, CHUNK) : 0) : (depth_left > 0 ? cursor.lines : 0);
  const Chunk found = {cursor.start + k * k_stride(operand, traits) * OPERAND_SIZE, count,
                       traits.spread ? operand.tensor.stride : 1};
  return found;
}

// Whether each chunk of that block is aligned, and either whole or wholly outside.
INLINE bool has_whole_chunks(Operand operand, OperandTraits traits, int k, int depth) {
  const int lines = operand.end - operand.first;
  const bool cuts_lines = !traits.k_major && lines < traits.lines && lines % CHUNK != 0;
  return traits.aligned && k + TILE_K <= depth && !cuts_lines;
}

INLINE uint4 load_chunk(Chunk chunk, bool aligned) {
  if (aligned && chunk.count == CHUNK) return *(global const uint4*)chunk.data;
  uint words[4];
  UNROLL
  for (int i = 0; i < 4; ++i) {
    if (OPERAND_SIZE == 4) {
      words[i] = i < chunk.count ? ((global const uint*)chunk.data)[i * chunk.step] : 0;
    } else {
      global const ushort* pair = (global const ushort*)chunk.data + 2 * i * chunk.step;
      const uint low = 2 * i < chunk.count ? pair[0] : 0, high = 2 * i + 1 < chunk.count ? pair[chunk.step] : 0;
      words[i] = low | high << 16;
    }
  }
  return (uint4)(words[0], words[1], words[2], words[3]);
}
