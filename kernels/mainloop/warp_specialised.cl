// The roles of Hopper's main loop, and how they talk. The alternative is in one_role.cl.
//
// Beside the consumer warps, four producers only load: they fill a ring of local memory, and run ahead into the next
// tile while the others finish this one. Both roles run the operation's code, so a work-group takes tile after tile.
//
// The first producer warp leads: it starts the tensor copies, for which the other three write the maps. A gathered A
// comes by cp.async, from the next two. The last is otherwise the operation's to use.
//
// Needs STAGES, B_BOX_LINES, and CONSUMER_REGISTERS and PRODUCER_REGISTERS: what a work-item of each role keeps, or 0
// if all keep what they start with.

#include MULTIPLIER
#include "arch/hopper.cl"
#include "mainloop/tma_gather.cl"

#define WORK_GROUP_SIZE (COMPUTING_ITEMS + 4 * WARP)
#define PERSISTENT_TILES 1

// ptxas lets registers change hands only if the build options limit them, and a required size overrides that limit.
#if CONSUMER_REGISTERS
#define TILE_KERNEL kernel
#define TAKE_CONSUMER_REGISTERS() TAKE_REGISTERS(CONSUMER_REGISTERS)
#define KEEP_PRODUCER_REGISTERS() GIVE_UP_REGISTERS(PRODUCER_REGISTERS)
#else
#define TILE_KERNEL kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1)))
#define TAKE_CONSUMER_REGISTERS()
#define KEEP_PRODUCER_REGISTERS()
#endif

#define MESSAGES 2
#define MEETINGS (MESSAGES + 1)
#define MOST_MAPS 4
#if B_IS_QUANTISED
#define B_BOXES (2 * B_SLABS)
#else
#define B_BOXES CEIL_DIV(TILE_N, B_BOX_LINES)
#endif

// A place in a ring is `full` once written, and `empty` once every reading warp has left it.
typedef struct __attribute__((aligned(1024))) {
  uchar a[STAGES][TILE_M * LINE_BYTES];
  uchar b[STAGES][B_BOXES * B_BOX_LINES * LINE_BYTES];
  uint map_drafts[MOST_MAPS][MAP_BYTES / 4];
  int8 messages[MESSAGES];
  Barrier stage_full[STAGES], stage_empty[STAGES], message_full[MESSAGES], message_empty[MESSAGES];
  Barrier map_written[MOST_MAPS], tile_stored[MEETINGS], nearly_loaded;
} TileMemory;

typedef struct {
  int place, phase;
} RingPosition;

INLINE void advance(RingPosition* position, int places) {
  if (++position->place == places) position->place = 0, position->phase ^= 1;
}

typedef struct {
  local TileMemory* memory;
  int is_consumer;
  RingPosition stage, message, stored;
  int maps_made, maps_ready, maps_phase;
  int is_followed;    // Some warp calls `await_nearly_loaded` for every product.
  struct Held* held;  // For the operation's chores.
} Pipeline;

INLINE void init_rings(local TileMemory* memory) {
  if (item_id() == 0) {
    for (int i = 0; i < STAGES; ++i) {
      init_barrier(&memory->stage_full[i], 1 + (A_GATHERED ? GATHERING_ITEMS : 0));
      init_barrier(&memory->stage_empty[i], COMPUTING_ITEMS / WARP);
    }
    for (int i = 0; i < MESSAGES; ++i) {
      init_barrier(&memory->message_full[i], 1);
      init_barrier(&memory->message_empty[i], WORK_GROUP_SIZE / WARP);
    }
    for (int i = 0; i < MOST_MAPS; ++i) init_barrier(&memory->map_written[i], 1);
    for (int i = 0; i < MEETINGS; ++i) init_barrier(&memory->tile_stored[i], COMPUTING_ITEMS / WARP);
    init_barrier(&memory->nearly_loaded, 1);
    fence_async_local();
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The barriers exist.
}

// Each role gets its own copy of the code, in which `is_consumer` is a constant.
#define IN_EACH_ROLE(memory, call)                 \
  init_rings(memory);                              \
  if (from_lane(item_id(), 0) < COMPUTING_ITEMS) { \
    TAKE_CONSUMER_REGISTERS();                     \
    Pipeline role = {memory, true};                \
    Pipeline* const pipeline = &role;              \
    call;                                          \
  } else {                                         \
    KEEP_PRODUCER_REGISTERS();                     \
    Pipeline role = {memory, false};               \
    Pipeline* const pipeline = &role;              \
    call;                                          \
    if (A_GATHERED) await_all_copies();            \
  }

INLINE bool in_leading_warp(const Pipeline* pipeline) {
  return !pipeline->is_consumer && item_id() < COMPUTING_ITEMS + WARP;
}

INLINE bool in_last_warp(const Pipeline* pipeline) {
  return !pipeline->is_consumer && item_id() >= WORK_GROUP_SIZE - WARP;
}

// One producer speaks for the work-group. Whole warps ask.
INLINE bool leads(const Pipeline* pipeline) { return in_leading_warp(pipeline) && elect_lane(); }

INLINE void leave(local Barrier* empty) {
  warp_barrier();
  if (warp_lane() == 0) arrive(empty);
}

// Every work-item gets the message of the one that `sends`, each when it is ready for it.
INLINE int8 broadcast(Pipeline* pipeline, int8 message, bool sends) {
  local TileMemory* memory = pipeline->memory;
  const RingPosition at = pipeline->message;
  if (sends) {
    await_phase(&memory->message_empty[at.place], at.phase ^ 1);
    memory->messages[at.place] = message;
    arrive(&memory->message_full[at.place]);
  }
  warp_barrier();
  await_phase(&memory->message_full[at.place], at.phase);
  message = memory->messages[at.place];
  leave(&memory->message_empty[at.place]);
  advance(&pipeline->message, MESSAGES);
  return message;
}

// The consumer warps pass on without waiting, and another warp waits here until they have. Between two calls there is
// a broadcast, which keeps that warp from falling a whole ring behind.
INLINE void meet_after_tile(Pipeline* pipeline) {
  local Barrier* stored = &pipeline->memory->tile_stored[pipeline->stored.place];
  if (pipeline->is_consumer) {
    leave(stored);
  } else {
    await_phase(stored, pipeline->stored.phase);
  }
  advance(&pipeline->stored, MEETINGS);
}
