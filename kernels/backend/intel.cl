// What Intel's two back ends share: the layout of a tile, and how its operands reach the registers.
//
// Each lane of a sub-group owns whole rows of the sub-group's tile, so a vector is 8 columns at every sub-group size.
// A is shared by the sub-groups along the columns, and passes through local memory. B goes from global memory straight
// to the registers, in fragments of 8 columns that the lanes divide along k:
//
//   component c of lane l holds column c at depths l * LANE_DEPTH, ..., (l + 1) * LANE_DEPTH - 1
//
// Needs LANE_DEPTH: 1, or 2 for pairs of 16-bit values; STEP_FRAGMENTS: the 1 or 2 fragments along k that are
// loaded together; and LARGE_REGISTER_FILE: 1 for half the threads, with 256 registers each.

#define VECTOR_SIZE 8
#define UNIFORM(value) intel_sub_group_shuffle(value, 0)
#define VECTOR_AT vector_at
#include ARCH
#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "common/operand.cl"

#if LARGE_REGISTER_FILE
#define REGISTER_FILE __attribute__((annotate("num-thread-per-eu 4")))
#else
#define REGISTER_FILE
#define HAS_FEW_REGISTERS 1
#endif

// The operations' kernels name no vendor, so the attributes come with the keyword.
#define kernel __kernel __attribute__((intel_reqd_sub_group_size(SUB_GROUP_SIZE))) REGISTER_FILE

#define ITEM_ROWS (SG_TILE_M / SUB_GROUP_SIZE)
#define ITEM_VECTORS (SG_TILE_N / VECTOR_SIZE)
#define UNROLL_TILE UNROLL

#define FRAGMENT_DEPTH (SUB_GROUP_SIZE * LANE_DEPTH)
#define STEP_DEPTH (STEP_FRAGMENTS * FRAGMENT_DEPTH)
#define SLICE_DEPTH (TILE_K / K_SLICES)

// Neighbouring lanes read neighbouring chunks. The padding spreads the stores over the banks.
typedef struct {
  uint4 a[STAGES][TILE_K / CHUNK][TILE_M + 1];
} TileMemory;

#include "backend/one_role.cl"

// Intel's compiler leaves a long epilogue rolled, whatever the pragma says. An index that is then no constant would
// move all the sums to memory, for the main loop too.
INLINE Vector vector_at(const Vector* vectors, int count, int index) {
  Vector found = vectors[0];
  UNROLL
  for (int i = 1; i < count; ++i) found = select(found, vectors[i], (int8)(i == index ? -1 : 0));
  return found;
}

#include "backend/plain_sums.cl"

INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + row * SUB_GROUP_SIZE + lane(); }
INLINE int item_column(void) { return 0; }

// ---- A

// Its chunks run along k however it lies.
#define STAGED_A ((OperandTraits){TILE_M, true, !A_K_MAJOR, A_ALIGNED && A_K_MAJOR, A_GATHERED, false, false})
#define ITEM_CHUNKS CEIL_DIV(BLOCK_CHUNKS(TILE_M), COMPUTING_ITEMS)

INLINE bool has_chunk(int iteration) {
  return BLOCK_CHUNKS(TILE_M) % COMPUTING_ITEMS == 0 || iteration * COMPUTING_ITEMS + item_id() < BLOCK_CHUNKS(TILE_M);
}

// Neighbouring work-items take chunks that are neighbours in memory.
INLINE int item_chunk(int iteration) {
  const int number = (iteration * COMPUTING_ITEMS + item_id()) % BLOCK_CHUNKS(TILE_M);
  return A_K_MAJOR ? number : number % TILE_M * (TILE_K / CHUNK) + number / TILE_M;
}

INLINE void stage_a(local TileMemory* memory, int stage, const Cursor* cursors, Operand a, int k, int depth) {
  UNROLL
  for (int iteration = 0; iteration < ITEM_CHUNKS; ++iteration) {
    if (!has_chunk(iteration)) continue;
    const int chunk = item_chunk(iteration);
    memory->a[stage][chunk_k(STAGED_A, chunk) / CHUNK][chunk_line(STAGED_A, chunk)] =
        load_chunk(chunk_at(cursors[iteration], a, STAGED_A, chunk, k, depth), STAGED_A.aligned);
  }
}

// `step` points at the work-item's first row, at the first depth of a step.
INLINE uint4 staged_chunk(local const uint4* step, int row, int k) {
  return step[k / CHUNK * (TILE_M + 1) + row * SUB_GROUP_SIZE];
}

// ---- B

#if OPERAND_SIZE * LANE_DEPTH == 4
#define WORD uint
#define BLOCK_READ intel_sub_group_block_read
#else
#define WORD ushort
#define BLOCK_READ intel_sub_group_block_read_us
#endif

#if OPERAND_SIZE == 4
#define ELEMENT uint
#else
#define ELEMENT ushort
#endif

typedef PASTE(WORD, 8) Fragment;

// One vector of columns, a step deep. With one fragment to a step, `deeper` is not used.
typedef struct {
  Fragment first, deeper;
} Columns;

// Lane l gets word l, and word l + SUB_GROUP_SIZE. The address must be the same in all lanes, and a multiple of 4
// bytes.
INLINE PASTE(WORD, 2) block_read(global const ELEMENT* from) {
  global const WORD* words = (global const WORD*)from;
  return STEP_FRAGMENTS == 1 ? (PASTE(WORD, 2))BLOCK_READ(words) : PASTE(BLOCK_READ, 2)(words);
}

INLINE Columns read_columns(global const ELEMENT* from, long stride) {
  PASTE(WORD, 2) pairs[VECTOR_SIZE];
  UNROLL
  for (int column = 0; column < VECTOR_SIZE; ++column) pairs[column] = block_read(from + column * stride);
  const PASTE(WORD, 16) all =
      (PASTE(WORD, 16))(pairs[0], pairs[1], pairs[2], pairs[3], pairs[4], pairs[5], pairs[6], pairs[7]);
  const Columns columns = {all.even, all.odd};
  return columns;
}

// An aligned B promises 16 bytes, which is half of a vector in f32.
INLINE Fragment read_row(global const ELEMENT* from) {
  global const PASTE(ELEMENT, 4)* halves = (global const PASTE(ELEMENT, 4)*)from;
  return PASTE(PASTE(convert_, WORD), 8)(B_ALIGNED ? (PASTE(ELEMENT, 8))(halves[0], halves[1]) : vload8(0, from));
}

// For a B whose neighbours in memory are columns, each lane fetches the whole vector at its own depths.
INLINE Fragment read_rows(global const ELEMENT* from, long stride, int first_k) {
  from += (first_k + lane() * LANE_DEPTH) * stride;
  return LANE_DEPTH == 1 ? read_row(from) : read_row(from) | read_row(from + stride) << (WORD)16;
}

INLINE WORD read_word(global const ELEMENT* column, long k_stride, int first_k, int depth) {
  const int k = first_k + lane() * LANE_DEPTH;
  const WORD low = k < depth ? column[k * k_stride] : 0;
  return LANE_DEPTH == 2 && k + 1 < depth ? low | (uint)column[(k + 1) * k_stride] << 16 : low;
}

INLINE Fragment shifted_in(Fragment fragment, WORD word) { return (Fragment)(fragment.s1234, fragment.s567, word); }

// Value by value, with zeros past `count` columns and past `depth`. The columns shift through the fragments, since
// unrolling this loop takes more registers than the sums leave, and indexing by it would move the fragments to memory.
INLINE Columns read_values(global const ELEMENT* from, long stride, int count, int depth) {
  Columns columns = {0, 0};
  const long k_stride = B_K_MAJOR ? 1 : stride;
  NO_UNROLL
  for (int column = 0; column < VECTOR_SIZE; ++column, from += B_K_MAJOR ? stride : 1) {
    const int column_depth = column < count ? depth : 0;
    columns.first = shifted_in(columns.first, read_word(from, k_stride, 0, column_depth));
    columns.deeper =
        shifted_in(columns.deeper, read_word(from, k_stride, FRAGMENT_DEPTH, STEP_FRAGMENTS == 2 ? column_depth : 0));
  }
  return columns;
}

// `vector` counts from the start of the tile.
INLINE Columns load_columns(Operand b, int vector, int k, int depth) {
  const Line line = find_line(b, TRAITS_B, vector * VECTOR_SIZE);
  global const ELEMENT* from = (global const ELEMENT*)b.tensor.data + element_index(b, TRAITS_B, line, k);
  if (line.remaining >= VECTOR_SIZE && depth - k >= STEP_DEPTH) {
    if (!B_K_MAJOR) {
      const Columns columns = {read_rows(from, b.tensor.stride, 0),
                               STEP_FRAGMENTS == 2 ? read_rows(from, b.tensor.stride, FRAGMENT_DEPTH) : (Fragment)0};
      return columns;
    }
    const bool in_words = B_ALIGNED || OPERAND_SIZE == 4 || ((size_t)from | b.tensor.stride * OPERAND_SIZE) % 4 == 0;
    if (in_words) return read_columns(from, b.tensor.stride);
  }
  return read_values(from, b.tensor.stride, line.remaining, depth - k);
}

// ---- The loop

// Adds the product of a step of A and ITEM_VECTORS vectors of columns. The back end defines it.
INLINE void multiply_step(Accumulator* sums, local const uint4* step, const Columns* columns);

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  const int first_vector = sub_group_n() * ITEM_VECTORS, slice_k = k_slice() * SLICE_DEPTH;
  const bool has_rows = a.first + sub_group_m() * SG_TILE_M < a.end;
  Cursor cursors[ITEM_CHUNKS];
  UNROLL
  for (int iteration = 0; iteration < ITEM_CHUNKS; ++iteration)
    cursors[iteration] = start_cursor(a, STAGED_A, item_chunk(iteration));

  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = k / TILE_K % STAGES;
    stage_a(memory, stage, cursors, a, k, depth);
    barrier(CLK_LOCAL_MEM_FENCE);  // The block is whole, and everyone has left the one before.
    const int end_k = has_rows ? min(slice_k + SLICE_DEPTH, depth - k) : 0;
    NO_UNROLL
    for (int step_k = slice_k; step_k < end_k; step_k += STEP_DEPTH) {
      Columns columns[ITEM_VECTORS];
      UNROLL
      for (int vector = 0; vector < ITEM_VECTORS; ++vector)
        columns[vector] = load_columns(b, first_vector + vector, k + step_k, depth);
      multiply_step(sums, &memory->a[stage][step_k / CHUNK][item_row(0)], columns);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
