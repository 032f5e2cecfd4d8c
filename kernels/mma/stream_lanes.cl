// How the work-items share a streamed product, in which B goes from memory straight to registers, once.
//
// A team of LANES work-items takes a step of PACK_LANES packs from each of its columns at a time. Teams lie along the
// columns, and then along the depth.
//
//   lane = 4 * (column of 8) + (pack of 4)      which is also how matrix units want their wide operand
//
// To the operation the work-group is one sub-group, to which `multiply` deals out the finished sums.
//
// Needs LANES (32, or 1 on a CPU), COLUMN_TEAMS, DEPTH_TEAMS, and ITEM_COLUMNS: those that a lane multiplies together.

#include "format/operand.cl"

#define PACK_LANES SMALLER(LANES, 4)
#define COLUMN_LANES (LANES / PACK_LANES)
#define PACK_OCTETS (PACK / OCTET)

INLINE int pack_lane(void) { return item_id() % PACK_LANES; }
INLINE int column_lane(void) { return item_id() % LANES / PACK_LANES; }
INLINE int depth_team(void) { return DEPTH_TEAMS == 1 ? 0 : item_id() / (LANES * COLUMN_TEAMS); }
INLINE int lane_column(int i) {
  return (item_id() / LANES % COLUMN_TEAMS * ITEM_COLUMNS + i) * COLUMN_LANES + column_lane();
}

// A's block lies in local memory in the order in which the lanes read it: by step, octet, row and pack.
INLINE int staged_place(int octet_of_steps, int row, int pack) {
  return (octet_of_steps * TILE_M + row) * PACK_LANES + pack;
}
