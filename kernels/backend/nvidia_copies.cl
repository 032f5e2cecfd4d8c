// Copies operand blocks to local memory by cp.async, a chunk for each work-item in turn.
//
// Needs `chunk_place`: the byte at which a chunk lies in its block.

#define ITEM_CHUNKS(lines) CEIL_DIV(BLOCK_CHUNKS(lines), COMPUTING_ITEMS)

INLINE int item_chunk(int iteration) { return iteration * COMPUTING_ITEMS + item_id(); }

INLINE bool has_chunk(OperandTraits traits, int iteration) {
  return BLOCK_CHUNKS(traits.lines) % COMPUTING_ITEMS == 0 || item_chunk(iteration) < BLOCK_CHUNKS(traits.lines);
}

INLINE void start_cursors(Cursor* cursors, Operand operand, OperandTraits traits) {
  UNROLL
  for (int iteration = 0; iteration < ITEM_CHUNKS(traits.lines); ++iteration) {
    cursors[iteration] = start_cursor(operand, traits, item_chunk(iteration) % BLOCK_CHUNKS(traits.lines));
  }
}

// A chunk of 16-bit neighbours at any address, cut out of the one or two aligned chunks that hold it. That takes a
// quarter of the loads. What else they hold lies on the same page, and is masked off.
INLINE uint4 load_straddling(Chunk chunk) {
  const uint skipped = (size_t)chunk.data % 16;
  ConstBytes first = chunk.data - skipped;
  const uint4 low = load_read_only_if(first, chunk.count > 0);
  const uint4 high = load_read_only_if(first + 16, chunk.count > 0 && skipped + 2 * chunk.count > 16);
  uint words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  UNROLL
  for (int i = 0; i < 6; ++i) words[i] = skipped & 8 ? words[i + 2] : words[i];
  UNROLL
  for (int i = 0; i < 5; ++i) words[i] = skipped & 4 ? words[i + 1] : words[i];
  UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint mask = funnel_right(~0u, 0, 16 * clamp(2 * i + 2 - chunk.count, 0, 2));
    words[i] = funnel_right(words[i], words[i + 1], skipped % 4 * 8) & mask;
  }
  return (uint4)(words[0], words[1], words[2], words[3]);
}

INLINE void copy_chunks(local uchar* block, const Cursor* cursors, Operand operand, OperandTraits traits, int k,
                        int depth, bool whole) {
  UNROLL
  for (int iteration = 0; iteration < ITEM_CHUNKS(traits.lines); ++iteration) {
    if (!has_chunk(traits, iteration)) continue;
    const int index = item_chunk(iteration);
    const Chunk chunk = chunk_at(cursors[iteration], operand, traits, index, k, depth);
    local uchar* to = block + chunk_place(traits, chunk_line(traits, index), chunk_k(traits, index));
    if (whole) {
      copy_whole_async(to, chunk.data, cursors[iteration].lines > 0);
    } else if (traits.aligned) {
      copy_async(to, chunk.data, chunk.count * OPERAND_SIZE);
    } else if (OPERAND_SIZE == 4) {
      UNROLL
      for (int i = 0; i < CHUNK; ++i) copy_word_async(to + 4 * i, chunk.data + 4 * i * chunk.step, i < chunk.count);
    } else {
      *(local uint4*)to = traits.spread ? load_chunk(chunk, false) : load_straddling(chunk);
    }
  }
}

INLINE void copy_block(local uchar* block, const Cursor* cursors, Operand operand, OperandTraits traits, int k,
                       int depth) {
  if (has_whole_chunks(operand, traits, k, depth)) {
    copy_chunks(block, cursors, operand, traits, k, depth, true);
  } else {
    copy_chunks(block, cursors, operand, traits, k, depth, false);
  }
}
