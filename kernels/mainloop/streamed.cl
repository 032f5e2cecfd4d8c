// The main loop for a few rows, on a GPU. B is read once, in whole cache lines, straight to registers, where STAGES
// steps are in flight for each team. Both operands are k-major, and B is aligned.
//
// Needs STAGES, and DOUBLE_BUFFERED: 1 to ask for all of the next block before this one is multiplied.

#include "mainloop/stream_memory.cl"

// A block gives each team STAGES steps that follow each other.
#define TEAM_PACKS (STAGES * PACK_LANES)

// A strand is one row's share of one pack lane. A work-item stays with one, and brings some of its octets.
#define STRANDS (TILE_M * PACK_LANES)
#define STRAND_ITEMS (COMPUTING_ITEMS / STRANDS)
#define STRAND_OCTETS (TILE_K / OCTET / PACK_LANES)
#define ITEM_OCTETS CEIL_DIV(STRAND_OCTETS, STRAND_ITEMS)

INLINE uint strand_octet(int i) { return i * STRAND_ITEMS + item_id() / STRANDS; }
INLINE bool has_octet(int i) { return STRAND_OCTETS % STRAND_ITEMS == 0 || strand_octet(i) < STRAND_OCTETS; }

INLINE void fetch_row_octets(uint8* octets, ConstBytes row, int first_pack, int packs) {
  UNROLL
  for (int i = 0; i < ITEM_OCTETS; ++i) {
    const uint pack = first_pack + strand_octet(i) / PACK_OCTETS * PACK_LANES + pack_lane();
    octets[i] = fetch_row_octet(row, has_octet(i) && pack < packs, pack * PACK_OCTETS + strand_octet(i) % PACK_OCTETS);
  }
}

// Loads return in order, so a look-up in global memory would wait for all packs in flight.
INLINE void share_chain(local TileMemory* memory, Operand b, int depth) {
  if (!B_CHAINED) return;
  for (int i = item_id(); (long)i * b.tensor.depth < depth; i += COMPUTING_ITEMS) {
    const uint matrix = b.tensor.gather[i];
    memory->chain[i] = matrix < b.tensor.matrices ? matrix * b.tensor.matrix_stride : -1;
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The chain is there.
}

// One pack of each of a lane's columns. Those past the depth, or of a matrix that does not exist, are zero.
INLINE void fetch_packs(Pack* fetched, local const TileMemory* memory, const Column* columns, Operand b, uint pack,
                        uint packs) {
  const uint matrix_packs = b.tensor.depth / PACK, link = B_CHAINED && pack < packs ? pack / matrix_packs : 0;
  const long start = B_CHAINED ? memory->chain[link] : 0;
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) fetched[i] = (Pack){0};
  if (pack >= packs || start < 0) return;
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) {
    fetched[i] = fetch_pack_if(true, shift_column(columns[i], start), b, pack - link * matrix_packs);
  }
}

// Leaves the sums for `total_at`.
INLINE void stream_product(local TileMemory* memory, Operand a, Operand b, int depth) {
  const int packs = depth / PACK, rows = a.end - a.first;
  const int own_pack = depth_team() * TEAM_PACKS + pack_lane();
  Column columns[ITEM_COLUMNS];
  Pack ring[STAGES][ITEM_COLUMNS];
  uint8 octets[ITEM_OCTETS];
  LaneSum sums[LANE_SUMS] = {0};
  share_chain(memory, b, depth);
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) columns[i] = nearest_column(b, lane_column(i));
  UNROLL
  for (int stage = 0; stage < STAGES; ++stage) {
    fetch_packs(ring[stage], memory, columns, b, own_pack + stage * PACK_LANES, packs);
  }
  ConstBytes row = row_start(a, item_id() % STRANDS / PACK_LANES);
  fetch_row_octets(octets, row, 0, packs);

  NO_UNROLL
  for (uint first = 0; first < packs; first += BLOCK_PACKS) {
    local StagedOctet* block = memory->of.rows[first / BLOCK_PACKS % 2];
    UNROLL
    for (int i = 0; i < ITEM_OCTETS; ++i) {
      if (has_octet(i)) block[i * COMPUTING_ITEMS + item_id()] = staged_form(octets[i]);
    }
    const uint next = first + BLOCK_PACKS + own_pack;
    Pack held[STAGES][ITEM_COLUMNS];
    UNROLL
    for (int stage = 0; stage < STAGES; ++stage) {
      UNROLL
      for (int i = 0; i < ITEM_COLUMNS; ++i) held[stage][i] = ring[stage][i];
      if (DOUBLE_BUFFERED) fetch_packs(ring[stage], memory, columns, b, next + stage * PACK_LANES, packs);
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // The rows are there, and everyone has left the block before.
    fetch_row_octets(octets, row, first + BLOCK_PACKS, packs);
    UNROLL
    for (int stage = 0; stage < STAGES; ++stage) {
      const int step = depth_team() * STAGES + stage;
      if (first + step * PACK_LANES < packs) {
        multiply_packs(sums, held[stage], block + staged_place(step * PACK_OCTETS, 0, 0), rows);
      }
      if (!DOUBLE_BUFFERED) fetch_packs(ring[stage], memory, columns, b, next + stage * PACK_LANES, packs);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // Everyone has left the rows.

  UNROLL
  for (int i = 0; i < LANE_SUMS; ++i) {
    if (sum_row(i) < TILE_M)
      memory->of.sums[depth_team() * TEAM_PARTS + sum_part()][sum_row(i)][sum_column(i)] = sums[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The sums are there.
}

#include "mainloop/stream_tile.cl"
