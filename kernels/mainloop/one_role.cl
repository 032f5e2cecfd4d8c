// The roles of a main loop in which every work-item both loads and multiplies, and a work-group takes one tile.
// The alternative is in warp_specialised.cl.

#include MULTIPLIER
#include "format/operand.cl"

#define WORK_GROUP_SIZE COMPUTING_ITEMS
#define PERSISTENT_TILES 0
#define TILE_KERNEL kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1)))
#define IN_EACH_ROLE(memory, call)    \
  {                                   \
    Pipeline role = {memory, true};   \
    Pipeline* const pipeline = &role; \
    call;                             \
  }

typedef struct {
  local TileMemory* memory;
  bool is_consumer;
} Pipeline;

INLINE void make_tensor_map(Pipeline* pipeline, Tensor tensor, OperandTraits traits) {}
