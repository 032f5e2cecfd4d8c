// Copies gathered rows of A to a block laid out as boxes are. Eight lanes copy a row, and each warp takes four of every
// eight rows. A pointer for every row would not fit in a producer warp's registers, so a lane keeps the place of one of
// its rows in each band of 64, and the eight pass those round.

#include MULTIPLIER
#include "format/operand.cl"

#define GATHERING_ITEMS (2 * WARP)
#define GATHERED_BANDS CEIL_DIV(TILE_M, WGMMA_M)
#define ROW_OF_ZEROS UINT_MAX

typedef struct {
  uint starts[GATHERED_BANDS];  // In chunks, which the host has seen to fit.
  int bands;                    // That hold a row.
  ConstBytes next;              // This lane's chunk of the next block, in a row that starts at zero.
} GatheredRows;

INLINE int gathered_row(int band, int i) { return band * WGMMA_M + i * 8 + item_id() % GATHERING_ITEMS / 8; }
INLINE int gathered_chunk(void) { return warp_lane() % 8; }

INLINE void find_gathered_rows(GatheredRows* rows, Operand a) {
  UNROLL
  for (int band = 0; band < GATHERED_BANDS; ++band) {
    const Line line = find_line(a, TRAITS_A, gathered_row(band, gathered_chunk()));
    rows->starts[band] = line.remaining > 0 ? line.index * (uint)(a.tensor.stride / CHUNK) : ROW_OF_ZEROS;
  }
  rows->bands = CEIL_DIV(a.end - a.first, WGMMA_M);
  rows->next = a.tensor.data + (long)(a.first_k + gathered_chunk() * CHUNK) * OPERAND_SIZE;
}

INLINE void gather_chunks(local uchar* block, const GatheredRows* rows, bool whole, int bytes) {
  local uchar* to = block + gathered_row(0, 0) * LINE_BYTES + (gathered_chunk() ^ gathered_row(0, 0)) * 16;
  UNROLL
  for (int band = 0; band < GATHERED_BANDS; ++band) {
    if (band >= rows->bands) break;
    uint starts[8];
    UNROLL
    for (int i = 0; i < 8; ++i) starts[i] = from_lane_of_eight(rows->starts[band], i);
    UNROLL
    for (int i = 0; i < 8; ++i) {
      if (band * WGMMA_M + i * 8 >= TILE_M) break;
      local uchar* place = to + (band * WGMMA_M + i * 8) * LINE_BYTES;
      ConstBytes from = rows->next + 16ul * starts[i];
      if (whole) {
        copy_whole_async(place, from, starts[i] != ROW_OF_ZEROS);
      } else {
        copy_async(place, from, starts[i] != ROW_OF_ZEROS ? bytes : 0);
      }
    }
  }
}

INLINE void gather_block(local uchar* block, GatheredRows* rows, int depth_left) {
  if (depth_left >= TILE_K) {
    gather_chunks(block, rows, true, 16);
  } else {
    gather_chunks(block, rows, false, clamp(depth_left - gathered_chunk() * CHUNK, 0, CHUNK) * OPERAND_SIZE);
  }
  rows->next += LINE_BYTES;
}
