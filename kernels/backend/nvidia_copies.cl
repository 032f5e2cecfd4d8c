// Copies operand blocks to local memory by cp.async, a piece for each work-item in turn.
//
// Needs `piece_place`: the byte at which a piece lies in its block.

#define ITEM_PIECES(lines) CEIL_DIV(BLOCK_PIECES(lines), COMPUTING_ITEMS)

INLINE int item_piece(int turn) { return turn * COMPUTING_ITEMS + item_id(); }

INLINE bool has_piece(Side side, int turn) {
  return BLOCK_PIECES(side.lines) % COMPUTING_ITEMS == 0 || item_piece(turn) < BLOCK_PIECES(side.lines);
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
