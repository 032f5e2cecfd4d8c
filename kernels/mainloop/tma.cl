// The main loop for Hopper, whose operands must be aligned and of 16 bits. Producer warps fill a ring of local memory
// by tensor copies, and consumer warps multiply. tma_decoding.cl has what differs for a quantised B.
//
// Needs ROW_GRAIN and B_BOX_LINES: the rows of A, and the columns of B, in one tensor copy.

#include MULTIPLIER
#include "arch/hopper.cl"
#include "format/operand.cl"
#include "mainloop/tma_gather.cl"
#include "mainloop/warp_specialised.cl"
#if B_IS_QUANTISED
#include "mainloop/tma_decoding.cl"
#endif

INLINE int box_lines(OperandTraits traits) { return traits.is_b ? B_BOX_LINES : ROW_GRAIN; }

// Writing a map takes a microsecond, so the three spare warps take turns.
INLINE void make_tensor_map(Pipeline* pipeline, Tensor tensor, OperandTraits traits) {
  if (traits.is_b && B_IS_QUANTISED) {
    tensor.depth = tensor.stride /= OPERAND_SIZE;
    tensor.matrix_stride /= OPERAND_SIZE;
    tensor.lines = CEIL_DIV(tensor.lines, 8);  // Panels.
  }
  const int which = pipeline->maps_made++;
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
INLINE void renew_maps(Pipeline* pipeline) { pipeline->maps_made = pipeline->maps_ready = 0; }

INLINE void await_maps(Pipeline* pipeline) {
  if (pipeline->maps_ready) return;
  for (int i = 0; i < pipeline->maps_made; ++i) await_phase(&pipeline->memory->map_written[i], pipeline->maps_phase);
  pipeline->maps_ready = true;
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

INLINE void load_blocks(Pipeline* pipeline, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  const uint a_boxes = wanted_boxes(a, TRAITS_A),
             b_boxes = B_IS_QUANTISED ? (1 << B_BOXES) - 1 : wanted_boxes(b, TRAITS_B);
  const int block_bytes =
      (popcount(a_boxes) * box_lines(TRAITS_A) + popcount(b_boxes) * box_lines(TRAITS_B)) * LINE_BYTES;
  const int last_blocks_k = max(CEIL_DIV(depth, TILE_K) - LAST_BLOCKS, 0) * TILE_K;
  await_maps(pipeline);
  if (pipeline->is_followed && depth == 0 && leads(pipeline)) arrive(&memory->nearly_loaded);
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = pipeline->stage.place;
    local Barrier* full = &memory->stage_full[stage];
    await_phase(&memory->stage_empty[stage], pipeline->stage.phase ^ 1);
    if (leads(pipeline)) {
      if (pipeline->is_followed && k == last_blocks_k) arrive(&memory->nearly_loaded);
      arrive_expecting(full, block_bytes);
#if B_IS_QUANTISED
      copy_panels(memory->b[stage], b, k, depth, full);
#else
      copy_boxes(memory->b[stage], b, TRAITS_B, b_boxes, k, full);
#endif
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

// An operation may have chores for the consumers, one while each of a product's first blocks is multiplied.
#ifdef HAS_CHORES
INLINE int chores(void);
INLINE void do_chore(struct Held* held, int chore);
#else
#define chores() 0
#define do_chore(held, chore)
#endif

// Those of the blocks from depth `k` up to `end`.
INLINE void do_chores(Pipeline* pipeline, int k, int end) {
  UNROLL
  for (int chore = 0; chore < chores(); ++chore) {
    if (pipeline->is_consumer && k <= chore * TILE_K && chore * TILE_K < end) do_chore(pipeline->held, chore);
  }
}

INLINE void finish_chores(Pipeline* pipeline, int k) { do_chores(pipeline, k, INT_MAX); }

#if !B_IS_QUANTISED

INLINE void multiply_blocks(Pipeline* pipeline, Accumulator* sums, int bands, int depth) {
  local TileMemory* memory = pipeline->memory;
  int previous = -1;
  hold_sums(sums, bands);
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = pipeline->stage.place;
    await_phase(&memory->stage_full[stage], pipeline->stage.phase);
    if (A_GATHERED) fence_async_local();  // Lets the tensor cores see what cp.async brought.
    multiply_block(sums, memory->a[stage], memory->b[stage], bands);
    await_all_but_last_product_group();
    if (previous >= 0) leave(&memory->stage_empty[previous]);
    do_chores(pipeline, k, k + 1);
    previous = stage;
    advance(&pipeline->stage, STAGES);
  }
  await_product_groups();
  hold_sums(sums, bands);
  if (previous >= 0) leave(&memory->stage_empty[previous]);
}

// A sub-group without rows leaves the tensor cores to the others.
INLINE void skip_blocks(Pipeline* pipeline, int depth) {
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    await_phase(&pipeline->memory->stage_full[pipeline->stage.place], pipeline->stage.phase);
    leave(&pipeline->memory->stage_empty[pipeline->stage.place]);
    advance(&pipeline->stage, STAGES);
  }
}

INLINE void consume_blocks(Pipeline* pipeline, Accumulator* sums, int rows, Operand b, int depth) {
  if (band_row(SG_BANDS - 1) < rows) {
    multiply_blocks(pipeline, sums, SG_BANDS, depth);
  } else if (SG_BANDS > 1 && band_row(0) < rows) {
    multiply_blocks(pipeline, sums, 1, depth);
  } else {
    skip_blocks(pipeline, depth);
  }
  finish_chores(pipeline, band_row(0) < rows ? depth : 0);
}

#endif

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  if (pipeline->is_consumer) {
    consume_blocks(pipeline, sums, a.end - a.first, b, depth);
  } else if (in_leading_warp(pipeline)) {
    load_blocks(pipeline, a, b, depth);
  } else if (A_GATHERED && !in_last_warp(pipeline)) {
    gather_blocks(pipeline, a, depth);
  }
}
