// The main loop for Hopper, whose operands must be aligned and of 16 bits. Producer warps fill a ring of local memory
// by tensor copies, and consumer warps multiply. A quantised B is the consumers' to decode, while their products run.
//
// Needs B_BOX_LINES: the columns of B in one tensor copy.

#include MULTIPLIER
#include "arch/hopper.cl"
#include "format/operand.cl"
#include "mainloop/decoder.cl"
#include "mainloop/tma_gather.cl"
#include "mainloop/warp_specialised.cl"

INLINE int box_lines(OperandTraits traits) { return traits.is_b ? B_BOX_LINES : BOX_WIDTH; }

// Writing a map takes a microsecond, so the three spare warps take turns.
INLINE void make_tensor_map(Pipeline* pipeline, Tensor tensor, OperandTraits traits) {
  if (traits.is_b && B_IS_QUANTISED) return;
  const int which = pipeline->maps_made++;
  pipeline->maps[which] = tensor.map;
  if (!pipeline->is_consumer && item_id() / WARP == COMPUTING_ITEMS / WARP + 1 + which % 3) {
    const int3 sizes = traits.k_major ? (int3)(tensor.depth, tensor.lines, tensor.matrices)
                                      : (int3)(tensor.lines, tensor.depth, tensor.matrices);
    write_map(tensor.map, pipeline->memory->map_drafts[which], tensor.data, sizes,
              (long2)(tensor.stride, tensor.matrix_stride) * OPERAND_SIZE, box_lines(traits));
    leave(&pipeline->memory->map_written[which]);
  }
}

// Makes way for as many other tensors, once a product has used the maps. Theirs must lie elsewhere until that product
// is over, which is certain MESSAGES + 1 broadcasts later.
INLINE void renew_maps(Pipeline* pipeline) { pipeline->maps_made = pipeline->maps_acquired = 0; }

INLINE void acquire_maps(Pipeline* pipeline) {
  if (pipeline->maps_acquired) return;
  UNROLL
  for (int which = 0; which < MOST_MAPS; ++which) {
    if (which >= pipeline->maps_made) continue;
    await_phase(&pipeline->memory->map_written[which], pipeline->maps_phase);
    acquire_map(pipeline->maps[which]);
  }
  pipeline->maps_acquired = true;
  pipeline->maps_phase ^= 1;
}

// A bit for each box that holds a line of the operand. The others stay away, since filling a box with zeros takes
// longer than loading it.
INLINE uint wanted_boxes(Operand operand, OperandTraits traits) {
  uint boxes = 0;
  UNROLL
  for (int box = 0; box < CEIL_DIV(traits.lines, box_lines(traits)); ++box) {
    if (!traits.gathered && find_line(operand, traits, box * box_lines(traits)).remaining > 0) boxes |= 1 << box;
  }
  return boxes;
}

INLINE void copy_boxes(local uchar* block, Operand operand, OperandTraits traits, uint boxes, int k,
                       local Barrier* full) {
  UNROLL
  for (int line = 0; line < traits.lines; line += box_lines(traits)) {
    if (line > 0 && (boxes >> line / box_lines(traits) & 1) == 0) continue;
    const int index = find_line(operand, traits, line).index, depth = operand.first_k + k;
    const int3 corner = traits.k_major ? (int3)(depth, index, operand.matrix) : (int3)(index, depth, operand.matrix);
    copy_box(block + line * LINE_BYTES, operand.tensor.map, corner, operand.evict_first, full);
  }
}

// Waits until the leader has only a few blocks of a product left to load: time enough to find the next tile, and not so
// early that another work-group would be free for it sooner. Products count from zero.
#define LAST_BLOCKS 6
INLINE void await_nearly_loaded(const Pipeline* pipeline, int product) {
  await_phase(&pipeline->memory->nearly_loaded, product % 2);
}

// The leading warp is some blocks ahead of the consumers, who then find their packs in the cache. A lane asks for a
// line of 8 columns at a time.
INLINE void prefetch_panels(Operand b, int k, int depth) {
  const Column column = nearest_column(b, min(8 * warp_lane(), TILE_N - 8));
  UNROLL
  for (int i = 0; i < TILE_K; i += PACK) {
    if (k + i < depth) prefetch_pack(column, b.tensor.depth, (uint)(b.first_k + k + i) / PACK);
  }
}

INLINE void load_blocks(Pipeline* pipeline, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  const uint a_boxes = wanted_boxes(a, TRAITS_A), b_boxes = B_IS_QUANTISED ? 0 : wanted_boxes(b, TRAITS_B);
  const int block_bytes =
      (popcount(a_boxes) * box_lines(TRAITS_A) + popcount(b_boxes) * box_lines(TRAITS_B)) * LINE_BYTES;
  const int last_blocks_k = max(CEIL_DIV(depth, TILE_K) - LAST_BLOCKS, 0) * TILE_K;
  acquire_maps(pipeline);
  if (pipeline->is_followed && depth == 0 && leads(pipeline)) arrive(&memory->nearly_loaded);
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = pipeline->stage.place;
    local Barrier* full = &memory->stage_full[stage];
    if (B_IS_QUANTISED) prefetch_panels(b, k, depth);
    await_phase(&memory->stage_empty[stage], pipeline->stage.phase ^ 1);
    if (leads(pipeline)) {
      if (pipeline->is_followed && k == last_blocks_k) arrive(&memory->nearly_loaded);
      arrive_expecting(full, block_bytes);
      if (!B_IS_QUANTISED) copy_boxes(memory->b[stage], b, TRAITS_B, b_boxes, k, full);
      if (!A_GATHERED) copy_boxes(memory->a[stage], a, TRAITS_A, a_boxes, k, full);
    }
    advance(&pipeline->stage, STAGES);
  }
}

INLINE void gather_blocks(Pipeline* pipeline, Operand a, int depth) {
  GatheredRows rows;
  find_gathered_rows(&rows, a);
  NO_UNROLL
  for (int depth_left = depth; depth_left > 0; depth_left -= TILE_K) {
    const int stage = pipeline->stage.place;
    await_phase(&pipeline->memory->stage_empty[stage], pipeline->stage.phase ^ 1);
    gather_block(pipeline->memory->a[stage], &rows, depth_left);
    arrive_after_copies(&pipeline->memory->stage_full[stage]);
    advance(&pipeline->stage, STAGES);
  }
}

// A block is whole only when all consumers have decoded their shares, so they decode two blocks ahead of the product,
// and announce one ahead.
INLINE void decode_stage(Pipeline* pipeline, const Decoder* decoder, Operand b, int k, int depth) {
  if (!B_IS_QUANTISED || k >= depth) return;
  await_phase(&pipeline->memory->stage_empty[pipeline->decoded.place], pipeline->decoded.phase ^ 1);
  store_shares(decoder, pipeline->memory->b[pipeline->decoded.place], b, k);
}

// Lets the tensor cores see what ordinary stores brought. The fence waits for all loads, so the next packs follow it.
INLINE void announce_stage(Pipeline* pipeline, Decoder* decoder, Operand b, int k, int depth) {
  if (A_GATHERED || B_IS_QUANTISED) fence_async_local();
  if (!B_IS_QUANTISED || k >= depth) return;
  leave(&pipeline->memory->stage_full[pipeline->decoded.place]);
  advance(&pipeline->decoded, STAGES);
  fetch_shares(decoder, b, k + TILE_K, depth);
}

INLINE void multiply_blocks(Pipeline* pipeline, Accumulator* sums, int bands, Decoder* decoder, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  int previous = -1;
  hold_sums(sums, bands);
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = pipeline->stage.place;
    await_phase(&memory->stage_full[stage], pipeline->stage.phase);
    announce_stage(pipeline, decoder, b, k + TILE_K, depth);
    multiply_block(sums, memory->a[stage], memory->b[stage], bands);
    await_all_but_last_product_group();
    if (previous >= 0) leave(&memory->stage_empty[previous]);
    decode_stage(pipeline, decoder, b, k + 2 * TILE_K, depth);
    previous = stage;
    advance(&pipeline->stage, STAGES);
  }
  await_product_groups();
  hold_sums(sums, bands);
  if (previous >= 0) leave(&memory->stage_empty[previous]);
}

// A sub-group without rows leaves the tensor cores to the others.
INLINE void skip_blocks(Pipeline* pipeline, Decoder* decoder, Operand b, int depth) {
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    await_phase(&pipeline->memory->stage_full[pipeline->stage.place], pipeline->stage.phase);
    if (B_IS_QUANTISED) announce_stage(pipeline, decoder, b, k + TILE_K, depth);
    leave(&pipeline->memory->stage_empty[pipeline->stage.place]);
    decode_stage(pipeline, decoder, b, k + 2 * TILE_K, depth);
    advance(&pipeline->stage, STAGES);
  }
}

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  Decoder decoder;
  if (B_IS_QUANTISED && pipeline->is_consumer) {
    start_decoder(&decoder, b, depth);
    NO_UNROLL
    for (int k = 0; k <= TILE_K; k += TILE_K) {
      decode_stage(pipeline, &decoder, b, k, depth);
      if (k == 0) announce_stage(pipeline, &decoder, b, k, depth);
    }
  }
  if (in_leading_warp(pipeline)) {
    load_blocks(pipeline, a, b, depth);
  } else if (!pipeline->is_consumer) {
    if (A_GATHERED && !in_last_warp(pipeline)) gather_blocks(pipeline, a, depth);
  } else if (band_row(SG_BANDS - 1) < a.end - a.first) {
    multiply_blocks(pipeline, sums, SG_BANDS, &decoder, b, depth);
  } else if (SG_BANDS > 1 && band_row(0) < a.end - a.first) {
    multiply_blocks(pipeline, sums, 1, &decoder, b, depth);
  } else {
    skip_blocks(pipeline, &decoder, b, depth);
  }
}
