// Moves stored weights to their panels, a pack for each work-item.

#define VECTOR_SIZE 2
#include B_FORMAT
#include "gemm/pack_arguments.h"

INLINE ConstBytes row_in(ConstBytes data, Layout layout, long group, int row) {
  return data ? data + layout.offset + group * layout.matrix_stride + row * layout.row_stride : 0;
}

INLINE uint4 stored_octet(StoredRow row, int k) {
  uint pairs[4];
  UNROLL
  for (int i = 0; i < 4; ++i) pairs[i] = stored_code(row, k + 2 * i) | stored_code(row, k + 2 * i + 1) << 16;
  return (uint4)(pairs[0], pairs[1], pairs[2], pairs[3]);
}

kernel void pack(PackLaunch launch, ConstBytes values, ConstBytes scales, ConstBytes zeros, Bytes packed) {
  const long packs = launch.depth / PACK, line = get_global_id(0) / packs, group = line / launch.columns;
  if (group >= launch.groups) return;
  const int index = line - group * launch.columns, k = (get_global_id(0) - line * packs) * PACK;
  const int stored_row = launch.first_row + index * launch.row_step;
  const StoredRow row = {row_in(values, launch.values, group, stored_row),
                         row_in(scales, launch.scales, group, stored_row / launch.rows_to_a_scale),
                         row_in(zeros, launch.zeros, group, stored_row), launch.depth};

  uint4 low = 0, high = 0;
  for (int octet = 0; octet < PACK / OCTET; ++octet) {
    const uint4 codes = stored_octet(row, k + octet * OCTET);
    low |= (codes & BOTH_HALVES((1 << LOW_BITS) - 1)) << (uint)(octet * LOW_BITS);
    high |= (codes >> LOW_BITS & BOTH_HALVES((1 << HIGH_BITS) - 1)) << high_places(octet) % 16;
  }

  const Column column =
      find_column(row_in(packed, launch.packed, group, 0), launch.packed.row_stride, launch.first_column + index);
  const Places at = places_of(column, launch.depth, k / PACK);
  Bytes panel = (Bytes)column.panel;
  *(global uint4*)(panel + at.low) = low;
  if (HIGH_BITS == 1) *(global uint*)(panel + at.high) = high.x | high.y | high.z | high.w;
  if (HIGH_BITS == 2) *(global uint2*)(panel + at.high) = high.even | high.odd;
  if (FINE_BYTES == 1) panel[at.fine] = stored_fine(row, k);
  if (FINE_BYTES == 2 && k % BLOCK_WEIGHTS == 0) *(global ushort*)(panel + at.fine) = stored_fine(row, k);
  if (COARSE_DEPTH > 0 && k % LARGER(COARSE_DEPTH, 1) == 0) *(global uint*)(panel + at.coarse) = stored_coarse(row, k);
}
