// The weights of one work-group's hidden units, held on chip between steps, and their product with a few batch rows.
//
// Weights are the wide fragment (16 units) and batch rows the slim one (8 rows), so a batch of one wastes little.
// The depth goes in blocks of 64 bytes. Of a block's line, lane c of each four holds the cth 16 bytes, whatever k the
// fragment layout would put there: weights and rows agree, which is all that a product needs. Fragment lines g and
// g + 8 are units 2g and 2g + 1, so that a work-item's sums are pairs of neighbouring units.
//
// A warp's weights are slabs: three gates of 16 units, one block deep, recurrent ones first. REGISTER_SLABS stay in
// registers and LOCAL_SLABS in local memory. Any others are read again each step, from the cache.
//
// Splitting f32 weights for the tensor cores costs more than multiplying a few rows by them, so with fewer than 8 rows
// the product is by plain fma.
//
// Needs HIDDEN; PACKED_DEPTH and INPUT_START, as in GruPacking; and INPUT: the widest input of the pass, or 0 if x
// holds the finished input products.

#define BLOCK (4 * CHUNK)

#define ROW_TILES CEIL_DIV(TILE_M, 8)
#define BY_FMA (TILE_M < 8)

// The chunks of a block that a work-item multiplies: its own of each tile of rows, or by fma its lane c of each row.
#define ROW_CHUNKS (BY_FMA ? TILE_M : ROW_TILES)

#define TILE_UNITS (TILE_N / GATES)
#define UNIT_TILES (TILE_UNITS / SUB_GROUPS_N / 16)

#define BLOCKS(depth) CEIL_DIV(depth, BLOCK)
#define WARP_BLOCKS(depth) CEIL_DIV(BLOCKS(depth), K_SLICES)
#define SLABS ((WARP_BLOCKS(HIDDEN) + WARP_BLOCKS(INPUT)) * UNIT_TILES)
#define SLAB_FRAGMENTS (2 * GATES)

typedef struct {
  uint4 fragments[LARGER(LOCAL_SLABS * SLAB_FRAGMENTS * COMPUTING_ITEMS, 1)];
} LocalWeights;

typedef struct {
  uint4 fragments[LARGER(REGISTER_SLABS, 1)][SLAB_FRAGMENTS];
  local uint4* in_local;
  ConstBytes packed[UNIT_TILES];  // This work-item's first chunk. All others lie a constant distance from it.
} Weights;

typedef struct {
  float of[UNIT_TILES][ROW_TILES][SUMS][4];
  Vector by_lane[UNIT_TILES][ROW_CHUNKS][SUMS];  // By fma: this lane's share of the depth, until `collect_lanes`.
} ChipSums;

// A cache that cannot hold all that is read again each step would keep none of it, were it always read in one order. So
// odd steps take those turns of the state in mirrored order. The last turn may be partial, and stays.
#define FIRST_MIRRORED CEIL_DIV(REGISTER_SLABS + LOCAL_SLABS, UNIT_TILES)
#define END_MIRRORED (BLOCKS(HIDDEN) / K_SLICES)

INLINE int mirror(int turn, bool mirrored) {
  return mirrored && turn >= FIRST_MIRRORED && turn < END_MIRRORED ? FIRST_MIRRORED + END_MIRRORED - 1 - turn : turn;
}

// The block that a warp takes in one of its turns.
INLINE int block_of(int turn) { return turn * K_SLICES + k_slice(); }

// Whether a turn's block exists. It is a constant for all but the last turn.
INLINE bool has_block(int turn, int depth) {
  return (turn + 1) * K_SLICES <= BLOCKS(depth) || block_of(turn) < BLOCKS(depth);
}

#define LINE_BYTES (PACKED_DEPTH * OPERAND_SIZE)

// This work-item's chunk of its even unit. That of the odd one is a line further.
INLINE ConstBytes packed_chunk(const Weights* weights, int slab, int gate, bool mirrored) {
  const bool recurrent = slab / UNIT_TILES < WARP_BLOCKS(HIDDEN);
  const int turn = slab / UNIT_TILES - (recurrent ? 0 : WARP_BLOCKS(HIDDEN));
  // A block that does not exist is never used, so the first stands in for it.
  const int blocks_on =
      has_block(turn, recurrent ? HIDDEN : INPUT) ? mirror(turn, recurrent && mirrored) * K_SLICES : -k_slice();
  return weights->packed[slab % UNIT_TILES] + gate * STRIP * LINE_BYTES +
         ((recurrent ? 0 : INPUT_START) + blocks_on * BLOCK) * OPERAND_SIZE;
}

// The two fragments of one gate of a slab.
INLINE void fetch_gate(uint4* fragments, const Weights* weights, int slab, int gate, bool mirrored) {
  ConstBytes chunk = packed_chunk(weights, slab, gate, mirrored);
  const uint4 even = load_read_only(chunk), odd = load_read_only(chunk + LINE_BYTES);
  fragments[0] = (uint4)(even.x, odd.x, even.y, odd.y);
  fragments[1] = (uint4)(even.z, odd.z, even.w, odd.w);
}

INLINE local uint4* local_fragment(const Weights* weights, int slab, int fragment) {
  return weights->in_local + ((slab - REGISTER_SLABS) * SLAB_FRAGMENTS + fragment) * COMPUTING_ITEMS;
}

// Each work-item reads back only what it stored, so this needs no barrier.
INLINE void load_weights(Weights* weights, local LocalWeights* memory, const Gru* gru, int cell, int first_unit) {
  weights->in_local = memory->fragments + item_id();
  UNROLL
  for (int tile = 0; tile < UNIT_TILES; ++tile) {
    // Units past the padding are never used, so the last stand in for them.
    const int unit = min(first_unit + 16 * tile, ROUND_UP(HIDDEN, STRIP) - 2);
    const long line = (long)cell * gru->pass.packing.columns + packed_column(0, unit);
    weights->packed[tile] =
        gru->weights + (line * PACKED_DEPTH + k_slice() * BLOCK + lane() % 4 * CHUNK) * OPERAND_SIZE;
  }
  UNROLL
  for (int i = 0; i < LOCAL_SLABS * GATES; ++i) {
    const int slab = REGISTER_SLABS + i / GATES, gate = i % GATES;
    uint4 pair[2];
    fetch_gate(pair, weights, slab, gate, false);
    *local_fragment(weights, slab, 2 * gate) = pair[0];
    *local_fragment(weights, slab, 2 * gate + 1) = pair[1];
  }
  UNROLL
  for (int i = 0; i < REGISTER_SLABS * GATES; ++i) {
    fetch_gate(&weights->fragments[i / GATES][i % GATES * 2], weights, i / GATES, i % GATES, false);
  }
}

// A fragment must lie in four neighbouring registers, and ptxas would rather copy it there at every step than once.
// An operation that it cannot see through makes it do so here.
INLINE void settle_weights(Weights* weights, const Gru* gru) {
  const uint zero = (uint)gru->pass.steps >> 31;
  UNROLL
  for (int i = 0; i < (BY_FMA ? 0 : REGISTER_SLABS * SLAB_FRAGMENTS); ++i) {
    weights->fragments[i / SLAB_FRAGMENTS][i % SLAB_FRAGMENTS] ^= zero;
  }
}

INLINE void read_gate(uint4* pair, const Weights* weights, int slab, int gate, bool mirrored) {
  if (slab >= REGISTER_SLABS + LOCAL_SLABS) {
    fetch_gate(pair, weights, slab, gate, mirrored);
    return;
  }
  UNROLL
  for (int i = 0; i < 2; ++i) {
    pair[i] = slab < REGISTER_SLABS ? weights->fragments[slab][2 * gate + i]
                                    : load_local(local_fragment(weights, slab, 2 * gate + i));
  }
}

// Which weights a block of rows meets.
typedef struct {
  bool recurrent;
  int first_gate, end_gate;
  bool mirrored;
} Source;

#define INPUT_SOURCE ((Source){false, 0, GATES, false})
#define STATE_SOURCE(phase, step) \
  ((Source){true, (phase) ? CANDIDATE : 0, (phase) < PHASES - 1 ? CANDIDATE : GATES, (step) % 2 != 0})

INLINE int depth_of(Source source) { return source.recurrent ? HIDDEN : INPUT; }

INLINE void multiply_by_fma(Vector* sum, const uint4* pair, uint4 row) {
  const float4 first = as_float4(pair[0]), second = as_float4(pair[1]), values = as_float4(row);
  *sum = fma(first.lo, values.xx, *sum);
  *sum = fma(first.hi, values.yy, *sum);
  *sum = fma(second.lo, values.zz, *sum);
  *sum = fma(second.hi, values.ww, *sum);
}

// Adds a sum over each four lanes, and leaves it where the tensor cores would have.
INLINE void collect_lanes(ChipSums* sums, int sum) {
  UNROLL
  for (int i = 0; i < (BY_FMA ? UNIT_TILES * TILE_M : 0); ++i) {
    const int unit_tile = i / TILE_M, row = i % TILE_M;
    Vector total = sums->by_lane[unit_tile][row][sum];
    UNROLL
    for (int apart = 1; apart <= 2; ++apart) {
      total += as_float2((uint2)(shuffle_xor(as_uint(total.x), apart), shuffle_xor(as_uint(total.y), apart)));
    }
    float* fragment = sums->of[unit_tile][0][sum];
    if (row < 2 || lane() % 4 == row / 2) fragment[row % 2] = total.x, fragment[row % 2 + 2] = total.y;
  }
}

// `rows` is one turn's ROW_CHUNKS.
INLINE void multiply_turn(ChipSums* sums, const Weights* weights, Source source, int turn, const uint4* rows) {
  Fragment slim[ROW_TILES];
  UNROLL
  for (int tile = 0; tile < (BY_FMA ? 0 : ROW_TILES); ++tile) slim[tile] = make_fragment(rows[tile]);
  UNROLL
  for (int i = 0; i < UNIT_TILES * GATES; ++i) {
    const int unit_tile = i / GATES, gate = i % GATES;
    if (gate < source.first_gate || gate >= source.end_gate) continue;
    const int sum = source.recurrent && gate == CANDIDATE ? RECURRENT_CANDIDATE : gate;
    uint4 pair[2];
    const int slab = (turn + (source.recurrent ? 0 : WARP_BLOCKS(HIDDEN))) * UNIT_TILES + unit_tile;
    read_gate(pair, weights, slab, gate, source.mirrored);
    UNROLL
    for (int row = 0; row < (BY_FMA ? TILE_M : 0); ++row)
      multiply_by_fma(&sums->by_lane[unit_tile][row][sum], pair, rows[row]);
    UNROLL
    for (int which = 0; which < (BY_FMA ? 0 : 2); ++which) {
      const Fragment wide = make_fragment(pair[which]);
      UNROLL
      for (int tile = 0; tile < ROW_TILES; ++tile) {
        multiply_fragments(sums->of[unit_tile][tile][sum], wide, slim[tile], which,
                           2 * SLABS / UNIT_TILES <= MOST_IN_PLACE);
      }
    }
  }
}
