// The roles of a back end in which every work-item both loads and multiplies, and a work-group takes one tile.
// The alternative is in warp_specialised.cl.
//
// Needs the type TileMemory.

#define WORK_GROUP_SIZE COMPUTING_ITEMS
#define TILE_KERNEL kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1)))
#define IN_EACH_ROLE(memory, call)        \
  {                                       \
    Multiplier role = {memory, true};     \
    Multiplier* const multiplier = &role; \
    call;                                 \
  }

typedef struct {
  local TileMemory* memory;
  bool computes;
} Multiplier;

#define MAP_BYTES 0

INLINE void describe(Multiplier* multiplier, Tensor tensor, OperandTraits side) {}
