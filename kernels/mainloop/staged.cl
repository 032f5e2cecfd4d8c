// The main loop in OpenCL C 1.2. A block passes through registers into local memory, and the next is on its way while
// it is multiplied.
//
// Needs STAGES.

#include MULTIPLIER
#include "mainloop/chunks.cl"
#include "mainloop/decoder.cl"
#include "mainloop/one_role.cl"

INLINE void fetch_block(uint4* chunks, const Cursor* cursors, Operand operand, OperandTraits traits, int k, int depth) {
  const bool whole = has_whole_chunks(operand, traits, k, depth);
  // With the operand's own count as its bound, NVIDIA's compiler leaves this loop rolled and the chunks in memory.
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(LARGER(TILE_M, TILE_N)); ++i) {
    if (i < ITEM_CHUNKS(traits.lines)) {
      const Chunk chunk = chunk_at(cursors[i], operand, traits, item_chunk(i), k, depth);
      chunks[i] = !IS_VERBATIM(traits)   ? decode_chunk(operand, traits, item_chunk(i), k, chunk.count)
                  : !whole               ? load_chunk(chunk, traits.aligned)
                  : cursors[i].lines > 0 ? *(global const uint4*)chunk.data
                                         : (uint4)0;
    }
  }
}

INLINE void stage_block(local BlockData* block, const uint4* chunks, OperandTraits traits) {
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(traits.lines); ++i) {
    const int chunk = item_chunk(i);
    if (has_chunk(traits, i)) stage_chunk(block, traits, chunk_line(traits, chunk), chunk_k(traits, chunk), chunks[i]);
  }
}

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  Cursor a_cursors[ITEM_CHUNKS(TILE_M)], b_cursors[ITEM_CHUNKS(TILE_N)];
  uint4 a_chunks[ITEM_CHUNKS(TILE_M)], b_chunks[ITEM_CHUNKS(TILE_N)];
  start_cursors(a_cursors, a, TRAITS_A, true);
  start_cursors(b_cursors, b, TRAITS_B, true);
  const bool has_rows = a.first + sub_group_m() * SG_TILE_M < a.end;
  Decoder decoder;
  start_decoder(&decoder, b, depth);
  fetch_block(a_chunks, a_cursors, a, TRAITS_A, 0, depth);
  if (!B_IS_QUANTISED) fetch_block(b_chunks, b_cursors, b, TRAITS_B, 0, depth);
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = k / TILE_K % STAGES;
    stage_block(memory->a[stage], a_chunks, TRAITS_A);
    if (!B_IS_QUANTISED) stage_block(memory->b[stage], b_chunks, TRAITS_B);
    decode_block(&decoder, memory->b[stage], b, k, depth);
    barrier(CLK_LOCAL_MEM_FENCE);  // The block is whole, and everyone has left the one before.
    fetch_block(a_chunks, a_cursors, a, TRAITS_A, k + TILE_K, depth);
    if (!B_IS_QUANTISED) fetch_block(b_chunks, b_cursors, b, TRAITS_B, k + TILE_K, depth);
    if (has_rows) multiply_block(sums, memory->a[stage], memory->b[stage]);
    if (STAGES == 1) barrier(CLK_LOCAL_MEM_FENCE);  // The only stage is free.
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
