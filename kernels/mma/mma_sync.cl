// The multiplier on NVIDIA's tensor cores from Ampere on. Blocks lie in local memory as they do in global memory, and
// each warp multiplies its part by mma.sync.
//
// Needs TILE_K and STAGES.

#include "format/operand.cl"
#include "mma/mma_sync_fragments.cl"

#define ITEM_ROWS (SG_TILE_M / 8)
#include "mma/tensor_core_sums.cl"

#define MMA_K (2 * CHUNK)

// Bytes between the rows of a block. The padding gives the lanes of a fragment load different banks.
#define PITCH(lines, k_major) ((k_major) ? TILE_K * OPERAND_SIZE + 16 : ((lines) + 8) * OPERAND_SIZE)
#define BLOCK_BYTES(lines, k_major) (((k_major) ? (lines) : TILE_K) * PITCH(lines, k_major))

typedef uchar BlockData;
typedef struct __attribute__((aligned(128))) {
  uchar a[STAGES][BLOCK_BYTES(TILE_M, A_CHUNKS_K_MAJOR)];
  uchar b[STAGES][BLOCK_BYTES(TILE_N, B_K_MAJOR)];
} TileMemory;

INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + 8 * row + lane() / 4; }

INLINE int chunk_place(OperandTraits traits, int line, int k) {
  const int pitch = PITCH(traits.lines, traits.k_major);
  return traits.k_major ? line * pitch + k * OPERAND_SIZE : k * pitch + line * OPERAND_SIZE;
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
  local const uint* far = near + CHUNK * PITCH(traits.lines, false) / 4;
  return (uint4)(near[0], wide ? near[8] : far[0], wide ? far[0] : near[8], far[8]);
}

// Where there are registers for it, an f32 block is summed in place in a second accumulator.
#define SUMS_BY_BLOCK (OPERAND_TYPE == F32 && ITEM_ROWS * ITEM_VECTORS * VECTOR_SIZE <= 64)

INLINE void multiply_steps(Accumulator* sums, local const uchar* a_block, local const uchar* b_block) {
  UNROLL
  for (int step = 0; step < TILE_K / MMA_K / K_SLICES; ++step) {
    const int k = (step * K_SLICES + k_slice()) * MMA_K;
    Fragment bands[SG_TILE_M / 16];
    UNROLL
    for (int band = 0; band < SG_TILE_M / 16; ++band) {
      bands[band] = make_fragment(load_fragment(a_block, TRAITS_A, sub_group_m() * SG_TILE_M + 16 * band, k, true));
    }
    UNROLL
    for (int pair = 0; pair < SG_TILE_N / 16; ++pair) {
      const Fragment columns =
          make_fragment(load_fragment(b_block, TRAITS_B, sub_group_n() * SG_TILE_N + 16 * pair, k, false));
      UNROLL
      for (int i = 0; i < SG_TILE_M / 8; ++i) {
        multiply_fragments(sums->at[i / 2][2 * pair + i % 2], bands[i / 2], columns, i % 2, SUMS_BY_BLOCK);
      }
    }
  }
}

INLINE void multiply_block(Accumulator* sums, local const uchar* a_block, local const uchar* b_block) {
  Accumulator block = {{{{0}}}};
  multiply_steps(SUMS_BY_BLOCK ? &block : sums, a_block, b_block);
  if (SUMS_BY_BLOCK) add_sums(sums, &block);
}
