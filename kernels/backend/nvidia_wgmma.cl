// The tile product on Hopper, for aligned 16-bit operands. A sub-group is four warps, which multiply 64 rows by wgmma.
//
// Needs B_BOX_LINES: the columns of B in one tensor copy.

#define VECTOR_SIZE 8
#include "arch/nvidia.cl"
#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "backend/nvidia_hopper.cl"
#include "common/operand.cl"

// The tile's bands of WGMMA_M rows are dealt out to the sub-groups in turn, so that a low tile still occupies them all.
#define SG_BANDS (SG_TILE_M / WGMMA_M)
#define ITEM_ROWS (2 * SG_BANDS)
#define ROW_GRAIN WGMMA_M
#define LINE_BYTES (TILE_K * OPERAND_SIZE)
#include "backend/nvidia_gather.cl"
#include "backend/nvidia_tile.cl"
#include "backend/warp_specialised.cl"

INLINE int band_row(int band) { return (band * SUB_GROUPS_M + sub_group_m()) * WGMMA_M; }
INLINE int item_row(int row) { return band_row(row / 2) + lane() / WARP * 16 + row % 2 * 8 + warp_lane() / 4; }

INLINE int box_lines(OperandTraits side) { return side.is_b ? B_BOX_LINES : BOX_WIDTH; }

// Writing a map takes a microsecond, so the three spare warps take turns.
INLINE void describe(Multiplier* multiplier, Tensor tensor, OperandTraits side) {
  const int which = multiplier->described++;
  multiplier->maps[which] = tensor.map;
  if (!multiplier->computes && item_id() / WARP == COMPUTING_ITEMS / WARP + 1 + which % 3) {
    const int3 sizes = side.k_major ? (int3)(tensor.depth, tensor.lines, tensor.matrices)
                                    : (int3)(tensor.lines, tensor.depth, tensor.matrices);
    write_map(tensor.map, multiplier->memory->map_drafts[which], tensor.data, sizes,
              (long2)(tensor.stride, tensor.matrix_stride) * OPERAND_SIZE, box_lines(side));
    leave(&multiplier->memory->map_written[which]);
  }
}

// Makes way for as many other tensors, once a product has used the maps. Theirs must lie elsewhere until that product
// is over, which is certain MESSAGES + 1 broadcasts later.
INLINE void forget_maps(Multiplier* multiplier) { multiplier->described = multiplier->maps_acquired = 0; }

INLINE void acquire_maps(Multiplier* multiplier) {
  if (multiplier->maps_acquired) return;
  UNROLL
  for (int which = 0; which < MOST_MAPS; ++which) {
    if (which >= multiplier->described) continue;
    await_phase(&multiplier->memory->map_written[which], multiplier->maps_phase);
    acquire_map(multiplier->maps[which]);
  }
  multiplier->maps_acquired = true;
  multiplier->maps_phase ^= 1;
}

// A bit for each box that holds a line of the operand. The others stay away, since filling a box with zeros takes
// longer than loading it.
INLINE uint wanted_boxes(Operand operand, OperandTraits side) {
  uint boxes = 0;
  UNROLL
  for (int box = 0; box < CEIL_DIV(side.lines, box_lines(side)); ++box) {
    if (!side.gathered && find_line(operand, side, box * box_lines(side)).remaining > 0) boxes |= 1 << box;
  }
  return boxes;
}

INLINE void copy_boxes(local uchar* block, Operand operand, OperandTraits side, uint boxes, int k,
                       local Barrier* full) {
  UNROLL
  for (int line = 0; line < side.lines; line += box_lines(side)) {
    if (line > 0 && (boxes >> line / box_lines(side) & 1) == 0) continue;
    const int index = find_line(operand, side, line).index, depth = operand.first_k + k;
    const int3 corner = side.k_major ? (int3)(depth, index, operand.matrix) : (int3)(index, depth, operand.matrix);
    copy_box(block + line * LINE_BYTES, operand.tensor.map, corner, operand.passing, full);
  }
}

// Waits until the leader has only a few blocks of a product left to load: time enough to find the next tile, and not so
// early that another work-group would be free for it sooner. Products count from zero.
#define LAST_BLOCKS 6
INLINE void await_nearly_loaded(const Multiplier* multiplier, int product) {
  await_phase(&multiplier->memory->nearly_loaded, product % 2);
}

INLINE void load_blocks(Multiplier* multiplier, Operand a, Operand b, int depth) {
  local TileMemory* memory = multiplier->memory;
  const uint a_boxes = wanted_boxes(a, TRAITS_A), b_boxes = wanted_boxes(b, TRAITS_B);
  const int block_bytes =
      (popcount(a_boxes) * box_lines(TRAITS_A) + popcount(b_boxes) * box_lines(TRAITS_B)) * LINE_BYTES;
  const int last_blocks_k = max(CEIL_DIV(depth, TILE_K) - LAST_BLOCKS, 0) * TILE_K;
  acquire_maps(multiplier);
  if (multiplier->is_followed && depth == 0 && leads(multiplier)) arrive(&memory->nearly_loaded);
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = multiplier->stage.place;
    local Barrier* full = &memory->stage_full[stage];
    await_phase(&memory->stage_empty[stage], multiplier->stage.phase ^ 1);
    if (leads(multiplier)) {
      if (multiplier->is_followed && k == last_blocks_k) arrive(&memory->nearly_loaded);
      arrive_expecting(full, block_bytes);
      copy_boxes(memory->b[stage], b, TRAITS_B, b_boxes, k, full);
      if (!A_GATHERED) copy_boxes(memory->a[stage], a, TRAITS_A, a_boxes, k, full);
    }
    advance(&multiplier->stage, STAGES);
  }
}

INLINE void gather_blocks(Multiplier* multiplier, Operand a, int depth) {
  GatheredRows rows;
  find_gathered_rows(&rows, a);
  NO_UNROLL
  for (int depth_left = depth; depth_left > 0; depth_left -= TILE_K) {
    const int stage = multiplier->stage.place;
    await_phase(&multiplier->memory->stage_empty[stage], multiplier->stage.phase ^ 1);
    gather_block(multiplier->memory->a[stage], &rows, depth_left);
    arrive_after_copies(&multiplier->memory->stage_full[stage]);
    advance(&multiplier->stage, STAGES);
  }
}

INLINE void hold_sums(Accumulator* sums, int bands) {
  UNROLL
  for (int band = 0; band < bands; ++band) hold(sums->at[band]);
}

INLINE void multiply_blocks(Multiplier* multiplier, Accumulator* sums, int bands, int depth) {
  local TileMemory* memory = multiplier->memory;
  int previous = -1;
  hold_sums(sums, bands);
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = multiplier->stage.place;
    await_phase(&memory->stage_full[stage], multiplier->stage.phase);
    if (A_GATHERED) fence_async_local();
    open_product_group();
    UNROLL
    for (int band = 0; band < bands; ++band) {
      start_product(sums->at[band], matrix_descriptor(memory->a[stage] + band_row(band) * LINE_BYTES),
                    matrix_descriptor(memory->b[stage] + sub_group_n() * SG_TILE_N * LINE_BYTES));
    }
    close_product_group();
    await_all_but_last_product_group();
    if (previous >= 0) leave(&memory->stage_empty[previous]);
    previous = stage;
    advance(&multiplier->stage, STAGES);
  }
  await_product_groups();
  hold_sums(sums, bands);
  if (previous >= 0) leave(&memory->stage_empty[previous]);
}

// A sub-group without rows leaves the tensor cores to the others.
INLINE void skip_blocks(Multiplier* multiplier, int depth) {
  NO_UNROLL
  for (int k = 0; k < depth; k += TILE_K) {
    await_phase(&multiplier->memory->stage_full[multiplier->stage.place], multiplier->stage.phase);
    leave(&multiplier->memory->stage_empty[multiplier->stage.place]);
    advance(&multiplier->stage, STAGES);
  }
}

INLINE void multiply(Multiplier* multiplier, Accumulator* sums, Operand a, Operand b, int depth) {
  if (in_leading_warp(multiplier)) {
    load_blocks(multiplier, a, b, depth);
  } else if (!multiplier->computes) {
    if (A_GATHERED && !in_last_warp(multiplier)) gather_blocks(multiplier, a, depth);
  } else if (band_row(SG_BANDS - 1) < a.end - a.first) {
    multiply_blocks(multiplier, sums, SG_BANDS, depth);
  } else if (SG_BANDS > 1 && band_row(0) < a.end - a.first) {
    multiply_blocks(multiplier, sums, 1, depth);
  } else {
    skip_blocks(multiplier, depth);
  }
}
