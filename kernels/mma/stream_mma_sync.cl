// The streamed product's multiplier on NVIDIA's tensor cores, for 16-bit rows. Two of a lane's columns make the wide
// fragment, and 8 rows the slim one. Each lane brings depths of its own pack, in the same order on both sides.

#define SHORT_SUMS 0
#include "mma/mma_sync_fragments.cl"
#include "mma/stream_lanes.cl"

typedef uint4 StagedOctet;
INLINE StagedOctet staged_form(uint8 bits) { return bits.lo; }

typedef float LaneSum;
INLINE float lane_total(LaneSum sum) { return sum; }

// With fewer than 8 rows, the slim fragment repeats them.
#define BANDS CEIL_DIV(TILE_M, 8)

// By band of 8 rows, column, and row of a pair.
#define LANE_SUMS (BANDS * ITEM_COLUMNS * 2)
#define TEAM_PARTS 1

INLINE int sum_row(int i) { return i / (2 * ITEM_COLUMNS) * 8 + 2 * pack_lane() + i % 2; }
INLINE int sum_column(int i) { return lane_column(i / 2 % ITEM_COLUMNS); }
INLINE int sum_part(void) { return 0; }

INLINE void multiply_packs(LaneSum* sums, const Pack* packs, local const StagedOctet* step, int rows) {
  UNROLL
  for (int octet = 0; octet < PACK_OCTETS; ++octet) {
    uint4 bands[BANDS];
    UNROLL
    for (int band = 0; band < BANDS; ++band) {
      bands[band] = step[staged_place(octet, (8 * band + column_lane()) % TILE_M, pack_lane())];
    }
    UNROLL
    for (int i = 0; i < ITEM_COLUMNS; i += 2) {
      const uint4 first = operand_words(packs[i], octet), second = operand_words(packs[i + 1], octet);
      UNROLL
      for (int band = 0; band < BANDS; ++band) {
        float* fragment = sums + 2 * (band * ITEM_COLUMNS + i);
        multiply_parts(fragment, (uint4)(first.x, second.x, first.y, second.y), bands[band].lo);
        multiply_parts(fragment, (uint4)(first.z, second.z, first.w, second.w), bands[band].hi);
      }
    }
  }
}
