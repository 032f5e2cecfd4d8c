// What mma.sync and wgmma tiles share: the layout of their sums, and asynchronous copies of operand blocks.
//
// With g = lane / 4 and c = lane % 4, a work-item holds rows g and g + 8 of each band of 16 rows, and columns 2c and
// 2c + 1 of each fragment of 8. A run is its share of four fragments, a strip of 32 columns.
//
// Needs ITEM_ROWS and COPYING_ITEMS.

#define ITEM_RUNS (SG_TILE_N / 32)
#define UNROLL_TILE UNROLL

typedef struct {
  float at[ITEM_ROWS / 2][SG_TILE_N / 8][4];  // Band, fragment, value.
} Accumulator;

INLINE Run read_run(const Accumulator* sums, int row, int run) {
  RunValues values;
  UNROLL
  for (int i = 0; i < RUN; ++i) values.at[i] = sums->at[row / 2][4 * run + i / 2][row % 2 * 2 + i % 2];
  return values.run;
}

INLINE void write_run(Accumulator* sums, int row, int run, Run value) {
  const RunValues values = {value};
  UNROLL
  for (int i = 0; i < RUN; ++i) sums->at[row / 2][4 * run + i / 2][row % 2 * 2 + i % 2] = values.at[i];
}

INLINE int item_column(void) { return warp_lane() % 4 * RUN; }

// Transposes the 4 x 4 words of four lanes. Given a pair of columns in each word, every lane then holds 8 neighbours.
// The whole warp takes part.
#define ORDERS_WORDS
INLINE uint4 words_in_column_order(uint4 words) {
  RunWordValues values = {words};
  UNROLL
  for (int apart = 1; apart <= 2; ++apart) {
    const bool upper = warp_lane() & apart;
    UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i & apart) continue;
      const uint first = values.at[i], second = values.at[i + apart];
      const uint received = shuffle_xor(upper ? first : second, apart);
      values.at[i] = upper ? received : first;
      values.at[i + apart] = upper ? second : received;
    }
  }
  return values.words;
}

INLINE Run in_column_order(Run run) {
  run.even = as_float4(words_in_column_order(as_uint4(run.even)));
  run.odd = as_float4(words_in_column_order(as_uint4(run.odd)));
  return run;
}

#define ITEM_PIECES(lines) CEIL_DIV(BLOCK_PIECES(lines), COPYING_ITEMS)

// The byte at which a piece lies in its block of local memory.
INLINE int piece_place(Side side, int line, int k);

INLINE int item_piece(int turn) { return turn * COPYING_ITEMS + item_id() % COPYING_ITEMS; }

INLINE bool has_piece(Side side, int turn) {
  return BLOCK_PIECES(side.lines) % COPYING_ITEMS == 0 || item_piece(turn) < BLOCK_PIECES(side.lines);
}

INLINE void start_cursors(Cursor* cursors, Operand operand, Side side) {
  UNROLL
  for (int turn = 0; turn < ITEM_PIECES(side.lines); ++turn) {
    cursors[turn] = start_cursor(operand, side, item_piece(turn) % BLOCK_PIECES(side.lines));
  }
}

// A piece of 16-bit neighbours at any address, cut out of the one or two aligned pieces that hold it. That takes a
// quarter of the loads. What else they hold lies on the same page, and is masked off.
INLINE uint4 load_straddling(Piece piece) {
  const uint skipped = (size_t)piece.data % 16;
  ConstBytes first = piece.data - skipped;
  const uint4 low = load_read_only_if(first, piece.count > 0);
  const uint4 high = load_read_only_if(first + 16, piece.count > 0 && skipped + 2 * piece.count > 16);
  uint words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  UNROLL
  for (int i = 0; i < 6; ++i) words[i] = skipped & 8 ? words[i + 2] : words[i];
  UNROLL
  for (int i = 0; i < 5; ++i) words[i] = skipped & 4 ? words[i + 1] : words[i];
  UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint mask = funnel_right(~0u, 0, 16 * clamp(2 * i + 2 - piece.count, 0, 2));
    words[i] = funnel_right(words[i], words[i + 1], skipped % 4 * 8) & mask;
  }
  return (uint4)(words[0], words[1], words[2], words[3]);
}

INLINE void copy_pieces(local uchar* block, const Cursor* cursors, Operand operand, Side side, int k, int depth,
                        bool whole) {
  UNROLL
  for (int turn = 0; turn < ITEM_PIECES(side.lines); ++turn) {
    if (!has_piece(side, turn)) continue;
    const int index = item_piece(turn);
    const Piece piece = piece_at(cursors[turn], operand, side, index, k, depth);
    local uchar* to = block + piece_place(side, piece_line(side, index), piece_k(side, index));
    if (whole) {
      copy_whole_async(to, piece.data, cursors[turn].lines > 0);
    } else if (side.aligned) {
      copy_async(to, piece.data, piece.count * OPERAND_SIZE);
    } else if (OPERAND_SIZE == 4) {
      UNROLL
      for (int i = 0; i < PIECE; ++i) copy_word_async(to + 4 * i, piece.data + 4 * i * piece.step, i < piece.count);
    } else {
      *(local uint4*)to = side.spread ? load_piece(piece, false) : load_straddling(piece);
    }
  }
}

INLINE void copy_block(local uchar* block, const Cursor* cursors, Operand operand, Side side, int k, int depth) {
  if (has_whole_pieces(operand, side, k, depth)) {
    copy_pieces(block, cursors, operand, side, k, depth, true);
  } else {
    copy_pieces(block, cursors, operand, side, k, depth, false);
  }
}
