// What Hopper's main loop does with a quantised B, which reaches local memory still packed. To TMA it is a matrix of
// panels by bytes. A block has a slab of 128 bytes from each panel for each of its packs, and one for each other plane,
// of which it uses the start. The consumers decode one band while the tensor cores multiply the other.
//
// Needs B_SLABS. Paired columns must be whole panels apart.

#include MULTIPLIER
#include "mainloop/warp_specialised.cl"

#define HIGH_SLAB (TILE_K / PACK)
#define FINE_SLAB (HIGH_SLAB + (HIGH_BITS > 0))
#define COARSE_SLAB (FINE_SLAB + (FINE_BYTES > 0))
#define SLAB_BYTES (TILE_N / PANEL_COLUMNS * LINE_BYTES)

// A box has half of the tile's columns, and so all of its gates or none.
INLINE void copy_panels(local uchar* block, Operand b, int k, int depth, local Barrier* full) {
  const Places at = places_of((Column){0, 0}, b.tensor.depth, (uint)(b.first_k + k) / PACK);
  UNROLL
  for (int slab = 0; slab < B_SLABS; ++slab) {
    const uint low = k + slab * PACK < depth ? at.low + slab * LINE_BYTES : b.tensor.stride;  // Zeros past the depth.
    const uint start = slab < HIGH_SLAB ? low : slab < FINE_SLAB ? at.high : slab < COARSE_SLAB ? at.fine : at.coarse;
    UNROLL
    for (int box = 0; box < 2; ++box) {
      const uint column = b.first + box * (B_PAIRED ? b.end : TILE_N / 2);
      copy_box(block + slab * SLAB_BYTES + box * SLAB_BYTES / 2, b.tensor.map,
               (int3)(start / OPERAND_SIZE, column / PANEL_COLUMNS, b.matrix), b.evict_first, full);
    }
  }
}

// So many `bytes` past an entry of this work-item's first column in a band. A slab's entries have `size` bytes.
INLINE local const void* find_entry(local const uchar* block, int slab, int band, uint entry, uint size, uint bytes) {
  const uint first = sub_group_n() * (B_PAIRED ? STRIP : SG_TILE_N) + item_column();
  const uint panel = first / PANEL_COLUMNS, place = first % PANEL_COLUMNS + (B_PAIRED ? 0 : 2 * band);
  return block + slab * SLAB_BYTES + (B_PAIRED ? band * SLAB_BYTES / 2 : 0) +
         (panel * LINE_BYTES + (((entry * PANEL_COLUMNS + place) * size + bytes) ^ panel % 8 * 16));
}

// This work-item's word of each octet of one column, in the first or second `step` of the block that starts at `k`.
// The word poses as the first of its pack, and the compiler drops the work on the other three.
INLINE uint4 decode_step(local const uchar* block, uint k, int step, int band, int column) {
  const uint word = warp_lane() % 4, high_bit = 4 * HIGH_BITS * word, span = LARGER(COARSE_DEPTH, 1);
  const uint coarse_entry = span % TILE_K == 0 ? 0 : (k + step * BLOCK_WEIGHTS) / span - k / span;
  local const uint* high = find_entry(block, HIGH_SLAB, band, step, 4 * HIGH_BITS, high_bit / 16 * 4);
  local const uchar* fine = find_entry(block, FINE_SLAB, band, step, FINE_BYTES, 0);
  local const uint2* coarse = find_entry(block, COARSE_SLAB, band, coarse_entry, 4, 0);
  Pack pack = {0};
  if (HIGH_BITS > 0) pack.high = high[HIGH_BITS * column] >> high_bit % 16;
  if (FINE_BYTES > 0) pack.fine = FINE_BYTES == 1 ? fine[column] : ((local const ushort*)fine)[column];
  if (COARSE_DEPTH > 0) pack.coarse = column ? (*coarse).y : (*coarse).x;
  uint words[4];
  UNROLL
  for (int i = 0; i < 4; ++i) {
    const int slab = (step * BLOCK_WEIGHTS + i * OCTET) / PACK;
    pack.low = *(local const uint*)find_entry(block, slab, band, 0, 16, 16 * column + 4 * word);
    words[i] = operand_words(pack, i % (PACK / OCTET)).x;
  }
  return (uint4)(words[0], words[1], words[2], words[3]);
}

INLINE void multiply_blocks(Pipeline* pipeline, Accumulator* sums, int height, int first_k, int depth) {
  local TileMemory* memory = pipeline->memory;
  int previous = -1;
  hold_sums(sums, height);
  NO_UNROLL
  for (int k = first_k; k < first_k + depth; k += TILE_K) {
    const int stage = from_lane(pipeline->stage.place, 0);  // Shows ptxas that the descriptors are uniform.
    await_phase(&memory->stage_full[stage], pipeline->stage.phase);
    if (A_GATHERED) fence_async_local();  // Lets the tensor cores see what cp.async brought.
    UNROLL
    for (int i = 0; i < TILE_K / BLOCK_WEIGHTS * SG_BANDS; ++i) {
      const int step = i / SG_BANDS, band = i % SG_BANDS;
      const uint4 left = decode_step(memory->b[stage], k, step, band, 0);
      const uint4 right = decode_step(memory->b[stage], k, step, band, 1);
      multiply_band(sums->at[band], left, right, matrix_descriptor(memory->a[stage]) + 4 * step, height);
      await_all_but_last_product_group();
      if (i == 0) arrive_if(&memory->stage_empty[previous], (previous >= 0) & (warp_lane() == 0));
    }
    previous = stage;
    advance(&pipeline->stage, STAGES);
  }
  await_product_groups();
  hold_sums(sums, height);
  if (previous >= 0) leave(&memory->stage_empty[previous]);
}

// The loop has three heights. With more, ptxas runs out of registers.
INLINE void consume_blocks(Pipeline* pipeline, Accumulator* sums, int rows, Operand b, int depth) {
  if (rows <= TILE_M - 2 * ROW_GRAIN) {
    multiply_blocks(pipeline, sums, TILE_M - 2 * ROW_GRAIN, b.first_k, depth);
  } else if (rows <= TILE_M - ROW_GRAIN) {
    multiply_blocks(pipeline, sums, TILE_M - ROW_GRAIN, b.first_k, depth);
  } else {
    multiply_blocks(pipeline, sums, TILE_M, b.first_k, depth);
  }
}
