// The multiplier on AMD's matrix units (WMMA), for RDNA 3 and RDNA 4. They have no f32, which goes through `fma`.
//
// The instruction adds a 16 x 16 product, 16 deep. Here it computes the transposed product, so that lane l gets a
// vector of row l % 16. Its first operand is therefore B. Lane l, in half h = l / 16 of the wave, holds:
//
//                     RDNA 3                                  RDNA 4
//   either operand    line l % 16, all 16 values of k         line l % 16, 8 values of k; the other half has the rest
//   sum v, of 8       line 2v + h of the first operand        line 8h + v of the first operand
//
// Both operands have the same order of k, so any will do, and a lane takes whole chunks. For RDNA 3, B's lines are
// interleaved as they are staged, which gives each lane 8 neighbouring columns there too.
//
// Needs RDNA: 3 or 4; TILE_K and STAGES.

#include "format/operand.cl"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define MMA_LINES 16
#define ITEM_ROWS (SG_TILE_M / MMA_LINES)
#define ITEM_VECTORS (SG_TILE_N / MMA_LINES)
#define UNROLL_TILE UNROLL

// A block lies as [chunk of k][line]. A gap after every 8 lines spreads a transposing store over the banks, and the
// pitch's remainder does that for a plain one.
#define LINE_CHUNKS (TILE_K / CHUNK)
#define PADDED(line) ((line) + (line) / 8)
#define PITCH(lines) (ROUND_UP(PADDED(lines), 8) + CEIL_DIV(8, LINE_CHUNKS))
typedef uint4 BlockData;

typedef struct {
  uint4 b[STAGES][LINE_CHUNKS * PITCH(TILE_N)];
  uint4 a[STAGES][LINE_CHUNKS * PITCH(TILE_M)];
} TileMemory;

#include "mma/plain_sums.cl"

INLINE int wave_half(void) { return lane() / MMA_LINES; }
INLINE int item_row(int row) { return sub_group_m() * SG_TILE_M + row * MMA_LINES + lane() % MMA_LINES; }
INLINE int item_column(void) { return wave_half() * VECTOR_SIZE; }

INLINE local uint4* staged_chunk(local uint4* block, OperandTraits traits, int line, int k) {
  const bool interleaved = RDNA == 3 && traits.is_b && OPERAND_TYPE != F32;
  const uint place = interleaved ? (line & ~15) + (line & 7) * 2 + (line >> 3 & 1) : line;
  return block + (uint)k / CHUNK * PITCH(traits.lines) + PADDED(place);
}

INLINE void stage_chunk(local uint4* block, OperandTraits traits, int line, int k, uint4 bits) {
  if (traits.k_major) {
    *staged_chunk(block, traits, line, k) = bits;
    return;
  }
  const uint words[4] = {bits.x, bits.y, bits.z, bits.w};
  UNROLL
  for (int i = 0; i < CHUNK; ++i) {
    local uint4* chunk = staged_chunk(block, traits, line + i, k);
    if (OPERAND_TYPE == F32) {
      ((local uint*)chunk)[k % CHUNK] = words[i % 4];
    } else {
      ((local ushort*)chunk)[k % CHUNK] = words[i / 2] >> i % 2 * 16;
    }
  }
}

#if OPERAND_TYPE == F32

#define STEP_CHUNKS 1
#define UNROLL_STEPS NO_UNROLL

// `a` and `b` point to the sub-group's first line.
INLINE void multiply_step(Accumulator* sums, local const uint4* a, local const uint4* b) {
  float4 rows[ITEM_ROWS];
  UNROLL
  for (int row = 0; row < ITEM_ROWS; ++row)
    rows[row] = as_float4(a[PADDED(row * MMA_LINES) + PADDED(lane() % MMA_LINES)]);
  UNROLL
  for (int vector = 0; vector < ITEM_VECTORS; ++vector) {
    local const uint4* lines = b + PADDED(vector * MMA_LINES) + PADDED(item_column());
    const float16 low = as_float16((uint16)(lines[0], lines[1], lines[2], lines[3]));
    const float16 high = as_float16((uint16)(lines[4], lines[5], lines[6], lines[7]));
    const Vector at_k[4] = {(Vector)(low.s048c, high.s048c), (Vector)(low.s159d, high.s159d),
                            (Vector)(low.s26ae, high.s26ae), (Vector)(low.s37bf, high.s37bf)};
    UNROLL
    for (int row = 0; row < ITEM_ROWS; ++row) {
      Vector* const sum = &sums->vectors[vector_index(row, vector)];
      *sum = fma(at_k[1], (Vector)rows[row].y, fma(at_k[0], (Vector)rows[row].x, *sum));
      *sum = fma(at_k[3], (Vector)rows[row].w, fma(at_k[2], (Vector)rows[row].z, *sum));
    }
  }
}

#else

#define STEP_CHUNKS 2
#define UNROLL_STEPS UNROLL

#if RDNA == 3
typedef uint8 Fragment;

INLINE Fragment load_fragment(local const uint4* line, int pitch) { return (uint8)(line[0], line[pitch]); }

INLINE Vector wmma(Fragment first, Fragment second, Vector sums) {
  if (OPERAND_TYPE == F16) return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(first), as_half16(second), sums);
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(first), as_short16(second), sums);
}
#else
typedef uint4 Fragment;

INLINE Fragment load_fragment(local const uint4* line, int pitch) { return line[wave_half() * pitch]; }

INLINE Vector wmma(Fragment first, Fragment second, Vector sums) {
  if (OPERAND_TYPE == F16)
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(first), as_half8(second), sums);
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(first), as_short8(second), sums);
}
#endif

// `a` and `b` point to the sub-group's first line.
INLINE void multiply_step(Accumulator* sums, local const uint4* a, local const uint4* b) {
  const int line = PADDED(lane() % MMA_LINES);
  Fragment rows[ITEM_ROWS];
  UNROLL
  for (int row = 0; row < ITEM_ROWS; ++row)
    rows[row] = load_fragment(a + line + PADDED(row * MMA_LINES), PITCH(TILE_M));
  UNROLL
  for (int vector = 0; vector < ITEM_VECTORS; ++vector) {
    const Fragment columns = load_fragment(b + line + PADDED(vector * MMA_LINES), PITCH(TILE_N));
    UNROLL
    for (int row = 0; row < ITEM_ROWS; ++row) {
      Vector* const sum = &sums->vectors[vector_index(row, vector)];
      *sum = wmma(columns, rows[row], *sum);
    }
  }
}

#endif

INLINE void multiply_block(Accumulator* sums, local const uint4* a_block, local const uint4* b_block) {
  enum { slice_chunks = LINE_CHUNKS / K_SLICES };
  a_block += k_slice() * slice_chunks * PITCH(TILE_M) + sub_group_m() * PADDED(SG_TILE_M);
  b_block += k_slice() * slice_chunks * PITCH(TILE_N) + sub_group_n() * PADDED(SG_TILE_N);
  UNROLL_STEPS
  for (int chunk = 0; chunk < slice_chunks; chunk += STEP_CHUNKS) {
    multiply_step(sums, a_block + chunk * PITCH(TILE_M), b_block + chunk * PITCH(TILE_N));
  }
}
