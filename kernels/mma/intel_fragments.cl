// What Intel's two multipliers share: the layout of their sums and operands.
//
// Each lane of a sub-group owns whole rows of the sub-group's tile, so a vector is 8 columns at every sub-group size.
// A is shared by the sub-groups along the columns, and lies in local memory. B comes in registers, in fragments of 8
// columns that the lanes divide along k:
//
//   component c of lane l holds column c at depths l * LANE_DEPTH, ..., (l + 1) * LANE_DEPTH - 1
//
// A B that has to be decoded waits in local memory too, as finished fragments.
//
// Needs TILE_K and STAGES. The multiplier first defines LANE_DEPTH: 1, or 2 for pairs of 16-bit values; and
// STEP_FRAGMENTS: the 1 or 2 that it takes together.

#define UNIFORM(value) intel_sub_group_shuffle(value, 0)
#define VECTOR_AT vector_at
#include ARCH
#include "format/operand.cl"

#define ITEM_ROWS (SG_TILE_M / SUB_GROUP_SIZE)
#define ITEM_VECTORS (SG_TILE_N / VECTOR_SIZE)
#define UNROLL_TILE UNROLL

// The vectors of columns that are multiplied together. Fragments of four would not fit beside their sums.
#define STEP_VECTORS (ITEM_VECTORS == 4 ? 1 + LARGE_REGISTER_FILE : ITEM_VECTORS)
#define FRAGMENT_DEPTH (SUB_GROUP_SIZE * LANE_DEPTH)
#define STEP_DEPTH (STEP_FRAGMENTS * FRAGMENT_DEPTH)

#if OPERAND_SIZE * LANE_DEPTH == 4
#define WORD uint
#else
#define WORD ushort
#endif

typedef PASTE(WORD, 8) Fragment;
typedef Fragment BlockData;
#define B_PITCH (TILE_K / LANE_DEPTH + 1)

// Neighbouring lanes read neighbouring chunks. The padding spreads the stores over the banks.
typedef struct {
#if !B_IS_VERBATIM
  Fragment b[STAGES][TILE_N / VECTOR_SIZE * B_PITCH];
#endif
  uint4 a[STAGES][TILE_K / CHUNK][TILE_M + 1];
} TileMemory;

// For a k-major B.
INLINE void stage_chunk(local Fragment* block, OperandTraits traits, uint line, uint k, uint4 bits) {
  const union {
    uint4 bits;
    WORD at[CHUNK / LANE_DEPTH];
  } words = {bits};
  local WORD* to = (local WORD*)(block + line / VECTOR_SIZE * B_PITCH + k / LANE_DEPTH) + line % VECTOR_SIZE;
  UNROLL
  for (int i = 0; i < CHUNK / LANE_DEPTH; ++i) to[i * VECTOR_SIZE] = words.at[i];
}

// Intel's compiler leaves a long epilogue rolled, whatever the pragma says. An index that is then no constant would
// move all the sums to memory, for the main loop too.
INLINE Vector vector_at(const Vector* vectors, int count, int index) {
  Vector found = vectors[0];
  UNROLL
  for (int i = 1; i < count; ++i) found = select(found, vectors[i], (int8)(i == index ? -1 : 0));
  return found;
}

#include "mma/plain_sums.cl"

INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + row * SUB_GROUP_SIZE + lane(); }
INLINE int item_column(void) { return 0; }

// `step` points at the work-item's first row, at the first depth of a step.
INLINE uint4 staged_chunk(local const uint4* step, int row, int k) {
  return step[k / CHUNK * (TILE_M + 1) + row * SUB_GROUP_SIZE];
}

// One vector of columns, a step deep. With one fragment to a step, `deeper` is not used.
typedef struct {
  Fragment first, deeper;
} Columns;
