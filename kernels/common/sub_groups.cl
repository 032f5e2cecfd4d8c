// How a work-group divides a tile: sub-groups lie along its rows, then its columns, then slices of the depth.
// A sub-group here is a range of local ids; only a vendor's back end may assume that it runs in lock-step.
//
// Needs TILE_M, TILE_N, SUB_GROUP_SIZE, SUB_GROUPS_M, SUB_GROUPS_N and K_SLICES.

#include "common/base.cl"

#define SG_TILE_M (TILE_M / SUB_GROUPS_M)
#define SG_TILE_N (TILE_N / SUB_GROUPS_N)
#define SLICE_ITEMS (SUB_GROUP_SIZE * SUB_GROUPS_M * SUB_GROUPS_N)
#define COMPUTING_ITEMS (SLICE_ITEMS * K_SLICES)

// A back end may define this as one lane's value, so that its compiler keeps what follows from it once a sub-group.
// No lane may then ask for its place unless lane 0 does too.
#ifdef UNIFORM
#define PLACE_IS_SHUFFLED 1
#else
#define PLACE_IS_SHUFFLED 0
#define UNIFORM(value) (value)
#endif

INLINE int lane(void) { return item_id() % SUB_GROUP_SIZE; }
INLINE int sub_group_m(void) { return UNIFORM(item_id()) / SUB_GROUP_SIZE % SUB_GROUPS_M; }
INLINE int sub_group_n(void) { return UNIFORM(item_id()) / (SUB_GROUP_SIZE * SUB_GROUPS_M) % SUB_GROUPS_N; }
INLINE int k_slice(void) { return K_SLICES == 1 ? 0 : UNIFORM(item_id()) / SLICE_ITEMS; }
