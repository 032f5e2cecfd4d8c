// The main loop for Intel's multipliers. A passes through local memory. A verbatim B goes from global memory straight
// to their fragments. Any other must be k-major, and is decoded into local memory.

#include MULTIPLIER
#include "mainloop/chunks.cl"
#include "mainloop/decoder.cl"
#include "mainloop/one_role.cl"

#define SLICE_DEPTH (TILE_K / K_SLICES)

// ---- A

// Its chunks run along k however it lies.
#define STAGED_A ((OperandTraits){TILE_M, true, !A_K_MAJOR, A_ALIGNED && A_K_MAJOR, A_GATHERED, false, false})

// Neighbouring work-items take chunks that are neighbours in memory.
INLINE int staged_number(int i) {
  const int number = item_chunk(i) % BLOCK_CHUNKS(TILE_M);
  return A_K_MAJOR ? number : number % TILE_M * (TILE_K / CHUNK) + number / TILE_M;
}

INLINE void stage_a(local TileMemory* memory, int stage, const Cursor* cursors, Operand a, int k, int depth) {
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(TILE_M); ++i) {
    if (!has_chunk(STAGED_A, i)) continue;
    const int chunk = staged_number(i);
    const Chunk found = chunk_at(cursors[i], a, STAGED_A, chunk, k, depth);
    memory->a[stage][chunk_k(STAGED_A, chunk) / CHUNK][chunk_line(STAGED_A, chunk)] =
        IS_VERBATIM(STAGED_A) ? load_chunk(found, STAGED_A.aligned) : decode_chunk(a, STAGED_A, chunk, k, found.count);
  }
}

// ---- B

#if OPERAND_SIZE * LANE_DEPTH == 4
#define BLOCK_READ intel_sub_group_block_read
#else
#define BLOCK_READ intel_sub_group_block_read_us
#endif

#if OPERAND_SIZE == 4
#define ELEMENT uint
#else
#define ELEMENT ushort
#endif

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

#if B_IS_VERBATIM
#define STAGED_B(memory, stage) 0
#else
#define STAGED_B(memory, stage) (memory)->b[stage]
#endif

// For a dense B of another type.
INLINE void convert_block(local Fragment* block, Operand b, int k, int depth) {
  if (B_IS_VERBATIM || B_IS_QUANTISED) return;
  NO_UNROLL
  for (int chunk = item_id(); chunk < BLOCK_CHUNKS(TILE_N); chunk += COMPUTING_ITEMS) {
    const int count = chunk_at(start_cursor(b, TRAITS_B, chunk), b, TRAITS_B, chunk, k, depth).count;
    stage_chunk(block, TRAITS_B, chunk_line(TRAITS_B, chunk), chunk_k(TRAITS_B, chunk),
                decode_chunk(b, TRAITS_B, chunk, k, count));
  }
}

INLINE Columns staged_columns(local const Fragment* block, int vector, uint k) {
  local const Fragment* first = block + vector * B_PITCH + k % TILE_K / LANE_DEPTH + lane();
  return (Columns){first[0], first[(STEP_FRAGMENTS - 1) * SUB_GROUP_SIZE]};
}

// ---- The loop

// One step of STEP_VECTORS vectors from `first` on, if the work-item has them. It has four at most.
INLINE void multiply_vectors(Accumulator* sums, int first, local const uint4* step, local const Fragment* b_block,
                             Operand b, int k, int depth) {
  if (first >= ITEM_VECTORS) return;
  Columns columns[STEP_VECTORS];
  UNROLL
  for (int i = 0; i < STEP_VECTORS; ++i) {
    const int vector = sub_group_n() * ITEM_VECTORS + first + i;
    columns[i] = B_IS_VERBATIM ? load_columns(b, vector, k, depth) : staged_columns(b_block, vector, k);
  }
  multiply_step(sums, first, step, columns);
}

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  const int slice_k = k_slice() * SLICE_DEPTH;
  const bool has_rows = a.first + sub_group_m() * SG_TILE_M < a.end;
  Cursor cursors[ITEM_CHUNKS(TILE_M)];
  UNROLL
  for (int i = 0; i < ITEM_CHUNKS(TILE_M); ++i) cursors[i] = start_cursor(a, STAGED_A, staged_number(i));
  Decoder decoder;
  start_decoder(&decoder, b, depth);

  for (int k = 0; k < depth; k += TILE_K) {
    const int stage = k / TILE_K % STAGES;
    local Fragment* b_block = STAGED_B(memory, stage);
    stage_a(memory, stage, cursors, a, k, depth);
    decode_block(&decoder, b_block, b, k, depth);
    convert_block(b_block, b, k, depth);
    barrier(CLK_LOCAL_MEM_FENCE);  // The block is whole, and everyone has left the one before.
    const int end_k = has_rows ? min(slice_k + SLICE_DEPTH, depth - k) : 0;
    NO_UNROLL
    for (int step_k = slice_k; step_k < end_k; step_k += STEP_DEPTH) {
      local const uint4* step = &memory->a[stage][step_k / CHUNK][item_row(0)];
      // As a loop this is too long to be unrolled, and its index would move the sums to memory.
      multiply_vectors(sums, 0, step, b_block, b, k + step_k, depth);
      multiply_vectors(sums, STEP_VECTORS, step, b_block, b, k + step_k, depth);
      multiply_vectors(sums, 2 * STEP_VECTORS, step, b_block, b, k + step_k, depth);
      multiply_vectors(sums, 3 * STEP_VECTORS, step, b_block, b, k + step_k, depth);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);  // The memory is free.
}
