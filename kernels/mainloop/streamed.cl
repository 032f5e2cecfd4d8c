// The main loop for a few rows, on a GPU. B is read once, in whole cache lines, straight to registers, where STAGES
// steps are in flight for each team. Both operands are k-major, and B is aligned.
//
// Needs STAGES.

#include "mainloop/stream_memory.cl"

// A team takes its STAGES steps from one place, and then leaves as many to each of the others.
#define TURN_PACKS (STAGES * PACK_LANES)
#define ROUND_PACKS (DEPTH_TEAMS * TURN_PACKS)

#if BLOCK_PACKS % ROUND_PACKS != 0
#error "A block is whole rounds."
#endif

// Leaves the sums for `total_at`.
INLINE void stream_product(local TileMemory* memory, Operand a, Operand b, int depth) {
  const int packs = depth / PACK, rows = a.end - a.first;
  ConstBytes starts[ITEM_STRANDS];
  Column columns[ITEM_COLUMNS];
  Pack ring[STAGES][ITEM_COLUMNS];
  LaneSum sums[LANE_SUMS] = {0};
  find_strands(starts, a);
  share_chain(memory, b, depth);
  UNROLL
  for (int i = 0; i < ITEM_COLUMNS; ++i) columns[i] = nearest_column(b, lane_column(i));
  int turn = depth_team() * TURN_PACKS;
  UNROLL
  for (int stage = 0; stage < STAGES; ++stage) {
    fetch_packs(ring[stage], memory, columns, b, turn + stage * PACK_LANES + pack_lane(), packs);
  }

  NO_UNROLL
  for (int first = 0; first < packs; first += BLOCK_PACKS) {
    const int end = min(first + BLOCK_PACKS, ROUND_UP(packs, TURN_PACKS));
    stage_rows(memory, starts, first, packs, end);
    barrier(CLK_LOCAL_MEM_FENCE);  // The rows are there.
    NO_UNROLL
    for (; turn < end; turn += ROUND_PACKS) {
      UNROLL
      for (int stage = 0; stage < STAGES; ++stage) {
        const int step = (uint)(turn - first) / PACK_LANES + stage;
        multiply_packs(sums, ring[stage], memory->of.rows + staged_place(step * PACK_OCTETS, 0, 0), rows);
        fetch_packs(ring[stage], memory, columns, b, turn + ROUND_PACKS + stage * PACK_LANES + pack_lane(), packs);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // Everyone has left the rows.
  }

  UNROLL
  for (int i = 0; i < LANE_SUMS; ++i) {
    memory->of.sums[depth_team() * TEAM_PARTS + sum_part()][sum_row(i)][sum_column(i)] = sums[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The sums are there.
}

#include "mainloop/stream_tile.cl"
