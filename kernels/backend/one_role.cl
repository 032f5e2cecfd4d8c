// The roles of a back end in which every work-item both loads and multiplies, and a work-group takes one tile.
// The alternative is in warp_specialised.cl.
//
// Needs the type TileMemory.

#define WORK_GROUP_SIZE COMPUTING_ITEMS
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

#define MAP_BYTES 0

INLINE void make_tensor_map(Pipeline* pipeline, Tensor tensor, OperandTraits traits) {}
