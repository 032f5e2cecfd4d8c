// The two factors of a tile product. Each is a set of lines along the depth k: the rows of A, or the columns of B.
// Back ends fetch them in pieces of 16 bytes, and everything outside an operand reads as zero.
//
// Needs OPERAND_TYPE, TILE_K, A_GATHERED, B_PAIRED, and for each of A and B: _K_MAJOR and _ALIGNED.

// What is known of an operand at compile time.
typedef struct {
  int lines;      // In a tile.
  bool k_major;   // A piece runs along k, not across lines.
  bool spread;    // It does so although neighbours in memory are lines, since gathered lines are not neighbours.
  bool aligned;   // Every piece starts at a multiple of 16 bytes.
  bool gathered;  // Lines are found through a table.
  bool is_b;
  bool paired;  // Each sub-group's second half of the lines repeats its first, `end` lines further on.
} Side;

#define A_PIECES_K_MAJOR (A_K_MAJOR || A_GATHERED)
#define SIDE_A ((Side){TILE_M, A_PIECES_K_MAJOR, A_GATHERED && !A_K_MAJOR, A_ALIGNED, A_GATHERED, false, false})
#define SIDE_B ((Side){TILE_N, B_K_MAJOR, false, B_ALIGNED, false, true, B_PAIRED})

// A stack of matrices in global memory.
typedef struct {
  ConstBytes data;
  long stride;         // Elements between lines if k-major, or else between values of k.
  long matrix_stride;  // Elements between matrices.
  int lines, depth, matrices;
  global const int* gather;
  Bytes map;  // MAP_BYTES for this work-group alone, where the back end's `describe` may keep all this.
} Tensor;

// The lines of a tensor that one tile multiplies.
typedef struct {
  Tensor tensor;
  int matrix;
  int first, end;  // Lines. Those from `end` on may be read if they lie in the tensor, but no result may use them.
  int first_k;
  bool passing;  // Nothing reads it again soon, so it need not stay in the cache.
} Operand;

// Where a tile's line lies in the tensor, and how many lines from there on belong to the operand.
typedef struct {
  int index, remaining;
} Line;

INLINE Line find_line(Operand operand, Side side, int tile_line) {
  const int half_width = LARGER(SG_TILE_N / 2, 1);
  const int step = side.paired ? tile_line / SG_TILE_N * half_width + tile_line % half_width : tile_line;
  Line line = {operand.first + step, operand.end - operand.first - step};
  if (side.paired && tile_line % SG_TILE_N >= half_width) line.index += operand.end;
  if (side.gathered && line.remaining > 0) {
    line.index = operand.tensor.gather[line.index];
    if ((uint)line.index >= (uint)operand.tensor.lines) line.remaining = 0;
  }
  return line;
}

INLINE long k_stride(Operand operand, Side side) { return side.k_major && !side.spread ? 1 : operand.tensor.stride; }

INLINE long element_index(Operand operand, Side side, Line line, int k) {
  const long line_stride = side.k_major && !side.spread ? operand.tensor.stride : 1;
  return operand.matrix * operand.tensor.matrix_stride + line.index * line_stride +
         (operand.first_k + k) * k_stride(operand, side);
}

// A block is TILE_K deep. Its pieces are numbered in memory order.
#define BLOCK_PIECES(lines) ((lines)*TILE_K / PIECE)

INLINE int piece_line(Side side, int piece) {
  return side.k_major ? piece / (TILE_K / PIECE) : piece % LARGER(side.lines / PIECE, 1) * PIECE;
}

INLINE int piece_k(Side side, int piece) {
  return side.k_major ? piece % (TILE_K / PIECE) * PIECE : piece / LARGER(side.lines / PIECE, 1);
}

// Follows one piece from block to block, so that the main loop does no more than add to an address.
typedef struct {
  ConstBytes start;
  int lines;
} Cursor;

INLINE Cursor start_cursor(Operand operand, Side side, int piece) {
  const Line line = find_line(operand, side, piece_line(side, piece));
  const Cursor cursor = {operand.tensor.data + element_index(operand, side, line, piece_k(side, piece)) * OPERAND_SIZE,
                         clamp(line.remaining, 0, PIECE)};
  return cursor;
}

typedef struct {
  ConstBytes data;
  int count;  // Elements that may be read.
  long step;  // From one to the next.
} Piece;

// The piece in the block that starts at `k`, of a product `depth` deep.
INLINE Piece piece_at(Cursor cursor, Operand operand, Side side, int piece, int k, int depth) {
  const int depth_left = depth - k - piece_k(side, piece);
  const int count =
      side.k_major ? (cursor.lines > 0 ? clamp(depth_left, 0, PIECE) : 0) : (depth_left > 0 ? cursor.lines : 0);
  const Piece found = {cursor.start + k * k_stride(operand, side) * OPERAND_SIZE, count,
                       side.spread ? operand.tensor.stride : 1};
  return found;
}

// Whether each piece of that block is aligned, and either whole or wholly outside.
INLINE bool has_whole_pieces(Operand operand, Side side, int k, int depth) {
  const int lines = operand.end - operand.first;
  const bool cuts_lines = !side.k_major && lines < side.lines && lines % PIECE != 0;
  return side.aligned && k + TILE_K <= depth && !cuts_lines;
}

INLINE uint4 load_piece(Piece piece, bool aligned) {
  if (aligned && piece.count == PIECE) return *(global const uint4*)piece.data;
  uint words[4];
  UNROLL
  for (int i = 0; i < 4; ++i) {
    if (OPERAND_SIZE == 4) {
      words[i] = i < piece.count ? ((global const uint*)piece.data)[i * piece.step] : 0;
    } else {
      global const ushort* pair = (global const ushort*)piece.data + 2 * i * piece.step;
      const uint low = 2 * i < piece.count ? pair[0] : 0, high = 2 * i + 1 < piece.count ? pair[piece.step] : 0;
      words[i] = low | high << 16;
    }
  }
  return (uint4)(words[0], words[1], words[2], words[3]);
}
