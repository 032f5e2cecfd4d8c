// The local memory of a streamed product: blocks of A's rows while it multiplies, and then the teams' sums.
//
// Needs TILE_K, and B_CHAINED: 1 if the depth runs through several matrices of B, which `gather` lists.

#include MULTIPLIER

#define BLOCK_PACKS (TILE_K / PACK)
#define PARTS_OF_SUM (DEPTH_TEAMS * TEAM_PARTS)
#define MOST_CHAINED 64

// A CPU adds to its sums block by block, so they cannot share the rows' memory.
#if LANES == 1
#define ROWS_AND_SUMS struct
#else
#define ROWS_AND_SUMS union
#endif

typedef struct {
  ROWS_AND_SUMS {
    StagedOctet rows[LANES == 1 ? 1 : 2][TILE_M * TILE_K / OCTET];
    float sums[PARTS_OF_SUM][TILE_M][TILE_N];
  }
  of;
  long chain[B_CHAINED ? MOST_CHAINED : 1];  // Where each matrix starts, or -1 if it does not exist.
} TileMemory;

#include "mainloop/one_role.cl"

// ---- A

// Null for a row of zeros.
INLINE ConstBytes row_start(Operand a, int row) {
  const Line line = find_line(a, TRAITS_A, row);
  return line.remaining > 0 ? a.tensor.data + element_index(a, TRAITS_A, line, 0) * SIZE_OF(A_TYPE) : 0;
}

// Zeros unless it exists.
INLINE uint8 fetch_row_octet(ConstBytes row, bool exists, uint octet) {
  uint8 bits = 0;
  if (row && exists) bits = load_octet(row + (long)octet * OCTET * SIZE_OF(A_TYPE), A_TYPE, A_ALIGNED);
  return bits;
}

// ---- The sums

// The finished sum of a row and a line of the tile. Only a dense B can end within a pack, and that rest is added here.
INLINE float total_at(local const TileMemory* memory, Operand a, Operand b, int depth, int row, int line) {
  float total = 0;
  UNROLL_BY(16)
  for (int part = 0; part < PARTS_OF_SUM; ++part) total += memory->of.sums[part][row][line];
  if (B_IS_QUANTISED || B_CHAINED || depth % PACK == 0) return total;
  ConstBytes values = row_start(a, row), weights = pack_address(nearest_column(b, line), 0);
  NO_UNROLL
  for (int k = depth / PACK * PACK; k < depth; ++k) {
    total += (values ? load_value(values, k, A_TYPE) : 0) * load_value(weights, b.first_k + k, B_TYPE);
  }
  return total;
}
