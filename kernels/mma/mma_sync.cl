// The multiplier on NVIDIA's tensor cores from Ampere on. Blocks lie in local memory as they do in global memory, and
// each warp multiplies its part by mma.sync.
//
// Needs TILE_K, STAGES, and A_PITCH and B_PITCH: the bytes between a block's rows. The lanes of a fragment load must
// meet different banks, so rows are either padded, or swizzled: their chunks are XORed with the row's number.

#include "format/operand.cl"
#include "mma/mma_sync_fragments.cl"

#define ITEM_ROWS (SG_TILE_M / 8)
#include "mma/tensor_core_sums.cl"

#define MMA_K (2 * CHUNK)

#define PITCH(traits) ((traits).is_b ? B_PITCH : A_PITCH)
#define BLOCK_STEPS (TILE_K / MMA_K / K_SLICES)

typedef uchar BlockData;
typedef struct __attribute__((aligned(128))) {
  uchar a[STAGES][(A_CHUNKS_K_MAJOR ? TILE_M : TILE_K) * A_PITCH];
  uchar b[STAGES][(B_K_MAJOR ? TILE_N : TILE_K) * B_PITCH];
} TileMemory;

INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + 8 * row + lane() / 4; }

INLINE int chunk_place(OperandTraits traits, int line, int k) {
  const int pitch = PITCH(traits);
  if (pitch > (traits.k_major ? TILE_K : traits.lines) * OPERAND_SIZE) {
    return traits.k_major ? line * pitch + k * OPERAND_SIZE : k * pitch + line * OPERAND_SIZE;
  }
  const int row = traits.k_major ? line : k, byte = (traits.k_major ? k : line) * OPERAND_SIZE;
  // The banks span 128 bytes, which two rows of 64 share.
  return row * pitch + (byte ^ (pitch == 64 ? (row & 6) * 8 : (row & 7) * 16));
}

INLINE void stage_chunk(local uchar* block, OperandTraits traits, int line, int k, uint4 bits) {
  *(local uint4*)(block + chunk_place(traits, line, k)) = bits;
}

// Four matrices of 8 x 8 16-bit values. Lane l points at row l % 8 of matrix l / 8, and gets word l % 4 of row l / 4 of
// each.
INLINE uint4 load_matrices(local const uchar* row, bool transposed) {
  uint x, y, z, w;
  if (transposed) {
    PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
        : "r"(local_address(row))
        : "memory");
  } else {
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
        : "r"(local_address(row))
        : "memory");
  }
  return (uint4)(x, y, z, w);
}

// 16 lines from `line` on, MMA_K deep from `k` on: as one wide fragment, or as two slim ones.
INLINE uint4 load_fragment(local const uchar* block, OperandTraits traits, int line, int k, bool wide) {
  const int odd = lane() / 8 % 2, late = lane() / 16, row = lane() % 8;
  const int matrix_line = line + (wide ? odd : late) * 8, matrix_k = k + (wide ? late : odd) * CHUNK;
  if (traits.k_major) return load_matrices(block + chunk_place(traits, matrix_line + row, matrix_k), false);
  if (OPERAND_SIZE == 2) return load_matrices(block + chunk_place(traits, matrix_line, matrix_k + row), true);
  local const uint* near = (local const uint*)(block + chunk_place(traits, line + lane() / 4, k + lane() % 4));
  local const uint* far = near + CHUNK * PITCH(traits) / 4;
  return (uint4)(near[0], wide ? near[8] : far[0], wide ? far[0] : near[8], far[8]);
}

// Where there are registers for it, an f32 block is summed in place in a second accumulator.
#define SUMS_BY_BLOCK (OPERAND_TYPE == F32 && ITEM_ROWS * ITEM_VECTORS * VECTOR_SIZE <= 64)

// Fragment `i` of a warp's step: its bands of A, then its pairs of fragments of B.
#define BANDS (SG_TILE_M / 16)
#define STEP_FRAGMENTS (BANDS + SG_TILE_N / 16)

INLINE uint4 load_of_step(local const uchar* a_block, local const uchar* b_block, int step, int i) {
  const int k = (step * K_SLICES + k_slice()) * MMA_K;
  if (i < BANDS) return load_fragment(a_block, TRAITS_A, sub_group_m() * SG_TILE_M + 16 * i, k, true);
  return load_fragment(b_block, TRAITS_B, sub_group_n() * SG_TILE_N + 16 * (i - BANDS), k, false);
}

INLINE void multiply_pair(Accumulator* sums, const Fragment* bands, int pair, uint4 bits) {
  const Fragment columns = make_fragment(bits);
  UNROLL
  for (int i = 0; i < 2 * BANDS; ++i) {
    multiply_fragments(sums->at[i / 2][2 * pair + i % 2], bands[i / 2], columns, i % 2, SUMS_BY_BLOCK);
  }
}

// For a main loop that loads a step while it multiplies the one before.
INLINE void load_step(uint4* fragments, local const uchar* a_block, local const uchar* b_block, int step) {
  UNROLL
  for (int i = 0; i < STEP_FRAGMENTS; ++i) fragments[i] = load_of_step(a_block, b_block, step, i);
}

INLINE void multiply_step(Accumulator* sums, const uint4* fragments) {
  Fragment bands[BANDS];
  UNROLL
  for (int band = 0; band < BANDS; ++band) bands[band] = make_fragment(fragments[band]);
  UNROLL
  for (int pair = 0; pair < SG_TILE_N / 16; ++pair) multiply_pair(sums, bands, pair, fragments[BANDS + pair]);
}

INLINE void multiply_block(Accumulator* sums, local const uchar* a_block, local const uchar* b_block) {
  Accumulator block = {{{{0}}}};
  UNROLL
  for (int step = 0; step < BLOCK_STEPS; ++step) {
    Fragment bands[BANDS];
    UNROLL
    for (int band = 0; band < BANDS; ++band) bands[band] = make_fragment(load_of_step(a_block, b_block, step, band));
    UNROLL
    for (int pair = 0; pair < SG_TILE_N / 16; ++pair) {
      multiply_pair(SUMS_BY_BLOCK ? &block : sums, bands, pair, load_of_step(a_block, b_block, step, BANDS + pair));
    }
  }
  if (SUMS_BY_BLOCK) add_sums(sums, &block);
}
