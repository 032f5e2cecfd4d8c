// The main loop for NVIDIA's GPUs from Ampere on. Blocks arrive in a ring of local memory by cp.async.
//
// Needs STAGES, at least 2; and LOOKAHEAD: 1 to hold the next step in registers, which takes an even BLOCK_STEPS.

#include MULTIPLIER
#include "arch/nvidia.cl"
#include "mainloop/chunks.cl"
#include "mainloop/decoder.cl"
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

typedef struct {
  local TileMemory* memory;
  Operand a, b;
  int depth;
  const Cursor *a_cursors, *b_cursors;
  Decoder* decoder;
} Loader;

// One group of copies, which is empty past the depth.
INLINE void fill_stage(const Loader* loader, int stage, int k) {
  if (k < loader->depth) {
    copy_block(loader->memory->a[stage], loader->a_cursors, loader->a, TRAITS_A, k, loader->depth);
    if (!B_IS_QUANTISED) copy_block(loader->memory->b[stage], loader->b_cursors, loader->b, TRAITS_B, k, loader->depth);
    decode_block(loader->decoder, loader->memory->b[stage], loader->b, k, loader->depth);
  }
  close_copy_group();
}

INLINE int next_stage(int stage) { return stage + 1 == STAGES ? 0 : stage + 1; }

// Copies run STAGES - 1 blocks ahead, so the first iterations only copy.
INLINE void multiply_by_block(const Loader* loader, Accumulator* sums, bool has_rows) {
  int stage = 0;
  NO_UNROLL
  for (int k = (1 - STAGES) * TILE_K; k < loader->depth; k += TILE_K) {
    if (k >= 0) {
      AWAIT_COPY_GROUPS(STAGES - 2);
      barrier(CLK_LOCAL_MEM_FENCE);  // Block k is whole, and everyone has left the stage that fills next.
    }
    fill_stage(loader, stage, k + (STAGES - 1) * TILE_K);
    stage = next_stage(stage);
    if (k >= 0 && has_rows) multiply_block(sums, loader->memory->a[stage], loader->memory->b[stage]);
  }
}

// A stage is free once its last step is in registers, and the tensor cores have that step to work on across the
// barrier. With only two stages, a barrier of its own lets the copies start without waiting for the next block.
#define FILLS_EARLY (STAGES == 2)

INLINE void multiply_by_step(const Loader* loader, Accumulator* sums, bool has_rows) {
  local const TileMemory* memory = loader->memory;
  NO_UNROLL
  for (int stage = 0; stage < STAGES; ++stage) fill_stage(loader, stage, stage * TILE_K);
  AWAIT_COPY_GROUPS(STAGES - 1);
  barrier(CLK_LOCAL_MEM_FENCE);  // The first block is whole.
  uint4 fragments[2][STEP_FRAGMENTS];
  load_step(fragments[0], memory->a[0], memory->b[0], 0);
  int stage = 0;
  NO_UNROLL
  for (int k = 0; k < loader->depth; k += TILE_K) {
    Accumulator block = {{{{0}}}};
    UNROLL
    for (int step = 1; step <= BLOCK_STEPS; ++step) {
      if (step == BLOCK_STEPS) {
        AWAIT_COPY_GROUPS(STAGES - 2 + FILLS_EARLY);
        barrier(CLK_LOCAL_MEM_FENCE);  // The next block is whole, and everyone has left this one.
        if (!FILLS_EARLY) fill_stage(loader, stage, k + STAGES * TILE_K);
        stage = next_stage(stage);
      }
      load_step(fragments[step % 2], memory->a[stage], memory->b[stage], step % BLOCK_STEPS);
      if (FILLS_EARLY && step == BLOCK_STEPS - 1) {
        barrier(CLK_LOCAL_MEM_FENCE);  // Everyone has left this block.
        fill_stage(loader, stage, k + STAGES * TILE_K);
      }
      if (has_rows) multiply_step(SUMS_BY_BLOCK ? &block : sums, fragments[(step - 1) % 2]);
    }
    if (SUMS_BY_BLOCK) add_sums(sums, &block);
  }
}

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  Cursor a_cursors[ITEM_CHUNKS(TILE_M)], b_cursors[ITEM_CHUNKS(TILE_N)];
  start_cursors(a_cursors, a, TRAITS_A, false);
  start_cursors(b_cursors, b, TRAITS_B, false);
  Decoder decoder;
  start_decoder(&decoder, b, depth);
  const Loader loader = {pipeline->memory, a, b, depth, a_cursors, b_cursors, &decoder};
  const bool has_rows = a.first + sub_group_m() * SG_TILE_M < a.end;
  if (LOOKAHEAD) {
    multiply_by_step(&loader, sums, has_rows);
  } else {
    multiply_by_block(&loader, sums, has_rows);
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
