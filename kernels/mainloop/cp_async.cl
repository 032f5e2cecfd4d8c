// The main loop for NVIDIA's GPUs from Ampere on. Blocks arrive in a ring of local memory by cp.async.
//
// Needs STAGES, at least 2.

#include MULTIPLIER
#include "arch/nvidia.cl"
#include "mainloop/chunks.cl"
#include "mainloop/one_role.cl"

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
  for (int i = 0; i < ITEM_CHUNKS(traits.lines); ++i) {
    if (!has_chunk(traits, i)) continue;
    const int index = item_chunk(i);
    const Chunk chunk = chunk_at(cursors[i], operand, traits, index, k, depth);
    local uchar* to = block + chunk_place(traits, chunk_line(traits, index), chunk_k(traits, index));
    if (!IS_VERBATIM(traits)) {
      *(local uint4*)to = decode_chunk(operand, traits, index, k, chunk.count);
    } else if (whole) {
      copy_whole_async(to, chunk.data, cursors[i].lines > 0);
    } else if (traits.aligned) {
      copy_async(to, chunk.data, chunk.count * OPERAND_SIZE);
    } else if (OPERAND_SIZE == 4) {
      UNROLL
      for (int j = 0; j < CHUNK; ++j) copy_word_async(to + 4 * j, chunk.data + 4 * j * chunk.step, j < chunk.count);
    } else {
      *(local uint4*)to = traits.spread ? load_chunk(chunk, false) : load_straddling(chunk);
    }
  }
}

INLINE void copy_block(local uchar* block, const Cursor* cursors, Operand operand, OperandTraits traits, int k,
                       int depth) {
  if (IS_VERBATIM(traits) && has_whole_chunks(operand, traits, k, depth)) {
    copy_chunks(block, cursors, operand, traits, k, depth, true);
  } else {
    copy_chunks(block, cursors, operand, traits, k, depth, false);
  }
}

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  Cursor a_cursors[ITEM_CHUNKS(TILE_M)], b_cursors[ITEM_CHUNKS(TILE_N)];
  start_cursors(a_cursors, a, TRAITS_A, false);
  start_cursors(b_cursors, b, TRAITS_B, false);
  const bool has_rows = a.first + sub_group_m() * SG_TILE_M < a.end;

  // Copies run STAGES - 1 blocks ahead, so the first iterations only copy.
  int filling = 0;
  NO_UNROLL
  for (int k = (1 - STAGES) * TILE_K; k < depth; k += TILE_K) {
    if (k >= 0) {
      AWAIT_COPY_GROUPS(STAGES - 2);
      barrier(CLK_LOCAL_MEM_FENCE);  // Block k is whole, and everyone has left the stage that fills next.
    }
    const int ahead = k + (STAGES - 1) * TILE_K;
    if (ahead < depth) {
      copy_block(memory->a[filling], a_cursors, a, TRAITS_A, ahead, depth);
      copy_block(memory->b[filling], b_cursors, b, TRAITS_B, ahead, depth);
    }
    close_copy_group();
    filling = filling + 1 == STAGES ? 0 : filling + 1;
    if (k >= 0 && has_rows) multiply_block(sums, memory->a[filling], memory->b[filling]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
