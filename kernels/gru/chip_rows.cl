// How batch rows reach the on-chip product: x through a ring in local memory, and the state through local memory or,
// between the work-groups of a team, through a history in global memory.
//
// All three hold a step's rows as a frame: [tile of 8 rows][block][row][64 bytes]. A warp reads a block as 512
// neighbouring bytes.
//
// The history has a frame for every tick of the launch, and starts out as all ones. No value has those bits, so a word
// is its own flag: readers poll the data itself, and nothing needs a fence.
//
// Needs STAGES: the frames in the ring; and POLL_TURNS: how many turns' blocks a warp polls for at once.

#define BLOCK_BYTES 512
#define FRAME_BYTES(depth) (ROW_TILES * BLOCKS(depth) * BLOCK_BYTES)
#define FRAME_PIECES(depth) (FRAME_BYTES(depth) / 16)
#define UNWRITTEN 0xFFFFFFFFu

// The byte in a frame of the state at which a row's unit lies.
INLINE int place_in_frame(int row, int unit) {
  return (row / 8 * BLOCKS(HIDDEN) + unit / BLOCK) * BLOCK_BYTES + row % 8 * 64 + unit % BLOCK * OPERAND_SIZE;
}

INLINE void multiply_local_frame(ChipSums* sums, const Weights* weights, Source source, local const uint4* frame) {
  UNROLL
  for (int turn = 0; turn < WARP_BLOCKS(depth_of(source)); ++turn) {
    if (!has_block(turn, depth_of(source))) continue;
    uint4 rows[ROW_TILES];
    UNROLL
    for (int tile = 0; tile < ROW_TILES; ++tile) {
      rows[tile] = frame[(tile * BLOCKS(depth_of(source)) + block_of(turn)) * WARP + lane()];
    }
    multiply_turn(sums, weights, source, turn, rows);
  }
}

// ---- x

#define INPUT_TURNS CEIL_DIV(FRAME_PIECES(INPUT), COMPUTING_ITEMS)

// Copies x into the ring, STAGES - 1 steps ahead of its use.
typedef struct {
  ConstBytes next[LARGER(INPUT_TURNS, 1)];
  int bytes[LARGER(INPUT_TURNS, 1)];
  long step_bytes;
  int steps_left;
} InputFeed;

INLINE void start_feed(InputFeed* feed, const Gru* gru, int direction, int first_row, int first_step, int steps) {
  const int matrix = x_matrix(gru, direction, time_of(gru, direction, first_step));
  UNROLL
  for (int turn = 0; turn < INPUT_TURNS; ++turn) {
    const int piece = turn * COMPUTING_ITEMS + item_id(), blocks = LARGER(BLOCKS(INPUT), 1);
    const int row = first_row + piece / WARP / blocks * 8 + piece % WARP / 4;
    const int k = piece / WARP % blocks * BLOCK + piece % 4 * PIECE;
    feed->bytes[turn] = row < gru->pass.batch ? clamp(gru->pass.input - k, 0, PIECE) * OPERAND_SIZE : 0;
    feed->next[turn] = gru->x + (index_in(gru->pass.x, matrix, row) + k) * OPERAND_SIZE;
  }
  feed->step_bytes = (runs_backward(gru, direction) ? -1 : 1) * gru->pass.x.matrix_stride * OPERAND_SIZE;
  feed->steps_left = steps;
}

INLINE void feed_step(InputFeed* feed, local uint4* frame) {
  UNROLL
  for (int turn = 0; turn < INPUT_TURNS; ++turn) {
    const int piece = turn * COMPUTING_ITEMS + item_id();
    if (FRAME_PIECES(INPUT) % COMPUTING_ITEMS == 0 || piece < FRAME_PIECES(INPUT)) {
      copy_async(frame + piece, feed->next[turn], feed->steps_left > 0 ? feed->bytes[turn] : 0);
    }
    feed->next[turn] += feed->step_bytes;
  }
  --feed->steps_left;
  close_copy_group();
}

// ---- The history

INLINE void post_units(Bytes to, Run values) {
  // Rounding to 16 bits never gives all ones. In f32 the next NaN down stands in for them.
  if (OPERAND_TYPE == F32) {
    post_word(to, min(as_uint(values.x), UNWRITTEN - 1));
    post_word(to + 4, min(as_uint(values.y), UNWRITTEN - 1));
  } else {
    post_word(to, narrow(values, OPERAND_TYPE));
  }
}

INLINE bool is_unwritten(uint4 piece) { return max(max(piece.x, piece.y), max(piece.z, piece.w)) == UNWRITTEN; }

// Multiplies a frame of the history as it arrives. Every poll that misses costs one of `patience`, which is negative
// afterwards if the frame never came. `rows` of the tile exist.
INLINE void multiply_posted_frame(ChipSums* sums, const Weights* weights, Source source, ConstBytes frame, int rows,
                                  int* patience) {
  UNROLL
  for (int first = 0; first < WARP_BLOCKS(HIDDEN); first += POLL_TURNS) {
    const int turns = min(WARP_BLOCKS(HIDDEN) - first, POLL_TURNS);
    uint4 pieces[POLL_TURNS][ROW_TILES];
    bool missing[POLL_TURNS][ROW_TILES], any_missing;
    UNROLL
    for (int i = 0; i < turns * ROW_TILES; ++i) {
      const int turn = i / ROW_TILES, tile = i % ROW_TILES;
      pieces[turn][tile] = 0;
      missing[turn][tile] = tile * 8 + lane() / 4 < rows && block_of(first + turn) * BLOCK + lane() % 4 * PIECE < HIDDEN;
    }
    do {
      UNROLL
      for (int i = 0; i < turns * ROW_TILES; ++i) {
        const int turn = i / ROW_TILES, tile = i % ROW_TILES;
        ConstBytes piece = frame + (tile * BLOCKS(HIDDEN) + block_of(first + turn)) * BLOCK_BYTES + lane() * 16;
        pieces[turn][tile] = peek_words(pieces[turn][tile], piece, missing[turn][tile]);
      }
      any_missing = false;
      UNROLL
      for (int i = 0; i < turns * ROW_TILES; ++i) {
        any_missing |= missing[i / ROW_TILES][i % ROW_TILES] = is_unwritten(pieces[i / ROW_TILES][i % ROW_TILES]);
      }
    } while (any_in_warp(any_missing) && --*patience >= 0);
    UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      if (has_block(first + turn, HIDDEN)) multiply_turn(sums, weights, source, first + turn, pieces[turn]);
    }
  }
}
