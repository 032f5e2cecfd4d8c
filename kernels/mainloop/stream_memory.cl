// The local memory of a streamed product: a block of A's rows while it multiplies, and then the teams' sums.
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
    StagedOctet rows[TILE_M * TILE_K / OCTET];
    float sums[PARTS_OF_SUM][TILE_M][TILE_N];
  }
  of;
  int chain[B_CHAINED ? MOST_CHAINED : 1];
} TileMemory;

#include "mainloop/one_role.cl"

// ---- A

// A strand is one row's share of one pack lane. A work-item stays with its strands, so it finds their rows once.
#define STRANDS (TILE_M * PACK_LANES)
#define ITEM_STRANDS CEIL_DIV(STRANDS, COMPUTING_ITEMS)
#define STRAND_ITEMS LARGER(COMPUTING_ITEMS / STRANDS, 1)
#define STRAND_OCTETS (TILE_K / OCTET / PACK_LANES / STRAND_ITEMS)
#define OCTETS_IN_FLIGHT (LANES == 1 ? 1 : SMALLER(STRAND_OCTETS, A_TYPE == F32 ? 4 : 8))

// Null for a row of zeros.
INLINE ConstBytes row_start(Operand a, int row) {
  const Line line = find_line(a, TRAITS_A, row);
  return line.remaining > 0 ? a.tensor.data + element_index(a, TRAITS_A, line, 0) * SIZE_OF(A_TYPE) : 0;
}

INLINE int strand_of(int i) { return i * COMPUTING_ITEMS + item_id() % STRANDS; }

INLINE void find_strands(ConstBytes* starts, Operand a) {
  UNROLL
  for (int i = 0; i < ITEM_STRANDS; ++i) starts[i] = row_start(a, strand_of(i) / PACK_LANES);
}

// The block from `first_pack` on, with zeros from `packs` on as far as `end_pack`.
INLINE void stage_rows(local TileMemory* memory, const ConstBytes* starts, int first_pack, int packs, int end_pack) {
  const int end = (end_pack - first_pack) / PACK_LANES * PACK_OCTETS;
  for (int i = 0; i < ITEM_STRANDS; ++i) {
    NO_UNROLL
    for (int first = item_id() / STRANDS; first < end; first += OCTETS_IN_FLIGHT * STRAND_ITEMS) {
      uint8 bits[OCTETS_IN_FLIGHT];
      UNROLL
      for (int j = 0; j < OCTETS_IN_FLIGHT; ++j) {
        const uint octet = first + j * STRAND_ITEMS, pack = first_pack + octet / PACK_OCTETS * PACK_LANES + pack_lane();
        const long k = (long)pack * PACK + octet % PACK_OCTETS * OCTET;
        bits[j] = 0;
        if (starts[i] && pack < packs) bits[j] = load_octet(starts[i] + k * SIZE_OF(A_TYPE), A_TYPE, A_ALIGNED);
      }
      UNROLL
      for (int j = 0; j < OCTETS_IN_FLIGHT; ++j) {
        memory->of.rows[(first + j * STRAND_ITEMS) * STRANDS + strand_of(i)] = staged_form(bits[j]);
      }
    }
  }
}

// ---- B

// Loads return in order, so a look-up in global memory would wait for all packs in flight.
INLINE void share_chain(local TileMemory* memory, Operand b, int depth) {
  if (!B_CHAINED) return;
  for (int i = item_id(); i * b.tensor.depth < depth; i += COMPUTING_ITEMS) memory->chain[i] = b.tensor.gather[i];
  if (LANES > 1) barrier(CLK_LOCAL_MEM_FENCE);  // The chain is there.
}

// One pack of each of a lane's columns. Those past the depth, or of a matrix that does not exist, are zero.
INLINE void fetch_packs(Pack* fetched, local const TileMemory* memory, const Column* columns, Operand b, uint pack,
                        uint packs) {
  const uint matrix_packs = b.tensor.depth / PACK, link = B_CHAINED && pack < packs ? pack / matrix_packs : 0;
  const int matrix = B_CHAINED ? memory->chain[link] : 0;
  const bool wanted = pack < packs && (!B_CHAINED || (uint)matrix < (uint)b.tensor.matrices);
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) {
    fetched[i] =
        fetch_pack_if(wanted, shift_column(columns[i], matrix * b.tensor.matrix_stride), b, pack - link * matrix_packs);
  }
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
