// How batch rows reach the on-chip product: x through a ring in local memory, and the state through local memory or,
// between the work-groups of a team, through a history in global memory.
//
// All three hold a step's rows as a frame: [tile of 8 rows][block][row][64 bytes]. A warp reads a block as 512
// neighbouring bytes.
//
// The history has a frame for every tick of the launch, and starts out as all ones. No value has those bits, so a word
// is its own flag: readers poll the data itself, and nothing needs a fence.
//
// Needs STAGES: the frames in the ring; INPUT_IN_CHUNKS: 1 if a row of x is whole chunks of 16 bytes; and POLL_TURNS:
// how many turns' blocks a warp polls for at once.

#define BLOCK_BYTES 512
#define FRAME_BYTES(depth) (ROW_TILES * BLOCKS(depth) * BLOCK_BYTES)
#define FRAME_CHUNKS(depth) (FRAME_BYTES(depth) / 16)
#define UNWRITTEN 0xFFFFFFFFu

// The byte in a frame of the state at which a row's unit lies.
INLINE int place_in_frame(int row, int unit) {
  return (row / 8 * BLOCKS(HIDDEN) + unit / BLOCK) * BLOCK_BYTES + row % 8 * 64 + unit % BLOCK * OPERAND_SIZE;
}

INLINE int row_of_chunk(int chunk) { return BY_FMA ? chunk : chunk * 8 + lane() / 4; }

// Where one of this work-item's ROW_CHUNKS lies in a frame, counted in chunks.
INLINE int chunk_in_frame(int depth, Source source, int turn, int chunk) {
  turn = mirror(turn, source.mirrored);
  return BY_FMA ? block_of(turn) * WARP + chunk * 4 + lane() % 4
                : (chunk * BLOCKS(depth) + block_of(turn)) * WARP + lane();
}

INLINE void multiply_local_frame(ChipSums* sums, const Weights* weights, Source source, local const uint4* frame) {
  UNROLL
  for (int turn = 0; turn < WARP_BLOCKS(depth_of(source)); ++turn) {
    if (!has_block(turn, depth_of(source))) continue;
    uint4 rows[ROW_CHUNKS];
    UNROLL
    for (int chunk = 0; chunk < ROW_CHUNKS; ++chunk)
      rows[chunk] = frame[chunk_in_frame(depth_of(source), source, turn, chunk)];
    multiply_turn(sums, weights, source, turn, rows);
  }
}

// ---- x

#define FED_ROWS SMALLER(TILE_M, 8)
#define FED_CHUNKS (FRAME_CHUNKS(INPUT) / 8 * FED_ROWS)
#define INPUT_TURNS CEIL_DIV(FED_CHUNKS, COMPUTING_ITEMS)

// The chunk of a frame that this work-item copies in a turn.
INLINE int fed_chunk(int turn) {
  const int number = turn * COMPUTING_ITEMS + item_id();
  return number / (4 * FED_ROWS) * WARP + number % (4 * FED_ROWS);
}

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
    const int chunk = fed_chunk(turn), blocks = LARGER(BLOCKS(INPUT), 1);
    const int row = first_row + chunk / WARP / blocks * 8 + chunk % WARP / 4;
    const int k = chunk / WARP % blocks * BLOCK + chunk % 4 * CHUNK;
    feed->bytes[turn] = row < gru->pass.batch ? clamp(gru->pass.input - k, 0, CHUNK) * OPERAND_SIZE : 0;
    feed->next[turn] = gru->x + (index_in(gru->pass.x, matrix, row) + k) * OPERAND_SIZE;
  }
  feed->step_bytes = (runs_backward(gru, direction) ? -1 : 1) * gru->pass.x.matrix_stride * OPERAND_SIZE;
  feed->steps_left = steps;
}

INLINE void feed_step(InputFeed* feed, local uint4* frame) {
  UNROLL
  for (int turn = 0; turn < INPUT_TURNS; ++turn) {
    if (FED_CHUNKS % COMPUTING_ITEMS == 0 || fed_chunk(turn) < FRAME_CHUNKS(INPUT)) {
      const int bytes = feed->steps_left > 0 ? feed->bytes[turn] : 0;
      if (INPUT_IN_CHUNKS) {
        copy_whole_async(frame + fed_chunk(turn), feed->next[turn], bytes > 0);
      } else {
        copy_async(frame + fed_chunk(turn), feed->next[turn], bytes);
      }
    }
    feed->next[turn] += feed->step_bytes;
  }
  --feed->steps_left;
  close_copy_group();
}

// ---- The history

INLINE void post_units(Bytes to, Vector values) {
  // Rounding to 16 bits never gives all ones. In f32 the next NaN down stands in for them.
  if (OPERAND_TYPE == F32) {
    post_word(to, min(as_uint(values.x), UNWRITTEN - 1));
    post_word(to + 4, min(as_uint(values.y), UNWRITTEN - 1));
  } else {
    post_word(to, narrow(values, OPERAND_TYPE));
  }
}

INLINE bool is_unwritten(uint4 chunk) { return max(max(chunk.x, chunk.y), max(chunk.z, chunk.w)) == UNWRITTEN; }

// The chunks of POLL_TURNS turns, from `first` on, on their way from the history.
typedef struct {
  uint4 chunks[POLL_TURNS][ROW_CHUNKS];
} Poll;

#define POLL_CHUNKS (POLL_TURNS * ROW_CHUNKS)

// The last poll of a frame may be short.
INLINE bool is_polled(int first, int chunk) { return first + chunk / ROW_CHUNKS < WARP_BLOCKS(HIDDEN); }

// Asks for the chunks, and does not wait. `rows` of the tile exist.
INLINE void start_poll(Poll* poll, Source source, ConstBytes frame, int first, int rows) {
  UNROLL
  for (int i = 0; i < POLL_CHUNKS; ++i) {
    if (!is_polled(first, i)) continue;
    const int turn = first + i / ROW_CHUNKS, chunk = i % ROW_CHUNKS;
    const bool exists = row_of_chunk(chunk) < rows &&
                        (HIDDEN % (BLOCK * K_SLICES) == 0 || block_of(turn) * BLOCK + lane() % 4 * CHUNK < HIDDEN);
    poll->chunks[turn - first][chunk] = peek_words(0, frame + chunk_in_frame(HIDDEN, source, turn, chunk) * 16, exists);
  }
}

// Asks again until all are written. Each time costs one of `patience`, which is negative if they never came.
INLINE void finish_poll(Poll* poll, Source source, ConstBytes frame, int first, int* patience) {
  while (true) {
    bool missing[POLL_CHUNKS], any_missing = false;
    UNROLL
    for (int i = 0; i < POLL_CHUNKS; ++i) {
      if (!is_polled(first, i)) continue;
      missing[i] = is_unwritten(poll->chunks[i / ROW_CHUNKS][i % ROW_CHUNKS]);
      any_missing |= missing[i];
    }
    if (!any_in_warp(any_missing) || --*patience < 0) return;
    UNROLL
    for (int i = 0; i < POLL_CHUNKS; ++i) {
      if (!is_polled(first, i)) continue;
      uint4* chunk = &poll->chunks[i / ROW_CHUNKS][i % ROW_CHUNKS];
      *chunk = peek_words(*chunk, frame + chunk_in_frame(HIDDEN, source, first + i / ROW_CHUNKS, i % ROW_CHUNKS) * 16,
                          missing[i]);
    }
  }
}

// Multiplies a frame of the history as it arrives. Its first poll has been started.
INLINE void multiply_posted_frame(ChipSums* sums, const Weights* weights, Source source, ConstBytes frame, Poll poll,
                                  int rows, int* patience) {
  UNROLL
  for (int first = 0; first < WARP_BLOCKS(HIDDEN); first += POLL_TURNS) {
    finish_poll(&poll, source, frame, first, patience);
    const Poll arrived = poll;
    start_poll(&poll, source, frame, first + POLL_TURNS, rows);
    UNROLL
    for (int turn = 0; turn < POLL_TURNS; ++turn) {
      if (has_block(first + turn, HIDDEN)) multiply_turn(sums, weights, source, first + turn, arrived.chunks[turn]);
    }
  }
}
