// How the work-items share the loading of a block: in chunks, each of which is 16 bytes to the multiplier.
//
// Needs TILE_K.

#include "format/operand.cl"

// A block is TILE_K deep. Its chunks are numbered in memory order.
#define BLOCK_CHUNKS(lines) ((lines)*TILE_K / CHUNK)

INLINE int chunk_line(OperandTraits traits, int chunk) {
  return traits.k_major ? chunk / (TILE_K / CHUNK) : chunk % LARGER(traits.lines / CHUNK, 1) * CHUNK;
}

INLINE int chunk_k(OperandTraits traits, int chunk) {
  return traits.k_major ? chunk % (TILE_K / CHUNK) * CHUNK : chunk / LARGER(traits.lines / CHUNK, 1);
}

// A work-item takes every COMPUTING_ITEMS-th chunk.
#define ITEM_CHUNKS(lines) CEIL_DIV(BLOCK_CHUNKS(lines), COMPUTING_ITEMS)

INLINE int item_chunk(int i) { return i * COMPUTING_ITEMS + item_id(); }

INLINE bool has_chunk(OperandTraits traits, int i) {
  return BLOCK_CHUNKS(traits.lines) % COMPUTING_ITEMS == 0 || item_chunk(i) < BLOCK_CHUNKS(traits.lines);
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

// With `blanks`, chunks past the block read as zeros, for a loop that loads them without asking `has_chunk`.
INLINE void start_cursors(Cursor* cursors, Operand operand, OperandTraits traits, bool blanks) {
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(traits.lines); ++i) {
    cursors[i] = start_cursor(operand, traits, item_chunk(i) % BLOCK_CHUNKS(traits.lines));
    if (blanks && item_chunk(i) >= BLOCK_CHUNKS(traits.lines)) cursors[i].lines = 0;
  }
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

// The same for an operand that is not verbatim.
INLINE uint4 decode_chunk(Operand operand, OperandTraits traits, int chunk, int k, int count) {
  const Line line = find_line(operand, traits, chunk_line(traits, chunk));
  const long index = element_index(operand, traits, line, k + chunk_k(traits, chunk));
  union {
    uint4 bits;
    Vector vector;
    VectorWords words[8 / VECTOR_SIZE];
  } decoded;
  UNROLL
  for (int first = 0; first < CHUNK; first += VECTOR_SIZE) {
    VectorValues values = {0.0f};
    if (!traits.spread && first < count)
      values.vector = decode_neighbours(operand.tensor, traits, index + first, count - first);
    UNROLL
    for (int i = first; traits.spread && i < first + VECTOR_SIZE; ++i) {
      if (i < count) values.at[i - first] = load_value(operand.tensor.data, index + i * operand.tensor.stride, A_TYPE);
    }
    if (OPERAND_TYPE == F32) {
      decoded.vector = values.vector;
    } else {
      decoded.words[first / VECTOR_SIZE] = narrow(values.vector, OPERAND_TYPE);
    }
  }
  return decoded.bits;
}
