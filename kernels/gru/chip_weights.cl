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
// Needs HIDDEN, and INPUT: the widest input of the pass, or 0 if x holds the finished input products.

#define OPERAND_SIZE SIZE_OF(OPERAND_TYPE)
#define PIECE (16 / OPERAND_SIZE)
#define BLOCK (4 * PIECE)

#define ROW_TILES (TILE_M / 8)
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
  ConstBytes cell;  // Its packed weights.
  int line_bytes, input_start;
  int first_unit;  // This work-item's.
} Weights;

typedef struct {
  float of[UNIT_TILES][ROW_TILES][SUMS][4];
} ChipSums;

// The block that a warp takes in one of its turns.
INLINE int block_of(int turn) { return turn * K_SLICES + k_slice(); }

// Whether a turn's block exists. It is a constant for all but the last turn.
INLINE bool has_block(int turn, int depth) {
  return (turn + 1) * K_SLICES <= BLOCKS(depth) || block_of(turn) < BLOCKS(depth);
}

// The two fragments of one gate of a slab.
INLINE void fetch_gate(uint4* fragments, const Weights* weights, int slab, int gate) {
  const bool recurrent = slab / UNIT_TILES < WARP_BLOCKS(HIDDEN);
  const int turn = slab / UNIT_TILES - (recurrent ? 0 : WARP_BLOCKS(HIDDEN));
  // What lies outside is never used, so any valid address will do.
  const int block = min(block_of(turn), BLOCKS(recurrent ? HIDDEN : INPUT) - 1);
  const int unit = min(weights->first_unit + slab % UNIT_TILES * 16, ROUND_UP(HIDDEN, STRIP) - 2);
  ConstBytes line = weights->cell + (long)packed_column(gate, unit) * weights->line_bytes +
                    (recurrent ? 0 : weights->input_start) + (block * 4 + lane() % 4) * 16;
  const uint4 even = load_read_only(line), odd = load_read_only(line + weights->line_bytes);
  fragments[0] = (uint4)(even.x, odd.x, even.y, odd.y);
  fragments[1] = (uint4)(even.z, odd.z, even.w, odd.w);
}

INLINE local uint4* local_fragment(const Weights* weights, int slab, int fragment) {
  return weights->in_local + ((slab - REGISTER_SLABS) * SLAB_FRAGMENTS + fragment) * COMPUTING_ITEMS;
}

// Each work-item reads back only what it stored, so this needs no barrier.
INLINE void load_weights(Weights* weights, local LocalWeights* memory, const Gru* gru, int cell, int first_unit) {
  const GruPacking packing = gru->pass.packing;
  weights->in_local = memory->fragments + item_id();
  weights->line_bytes = packing.depth * OPERAND_SIZE;
  weights->cell = gru->weights + (long)cell * packing.columns * weights->line_bytes;
  weights->input_start = packing.hidden_pitch * OPERAND_SIZE;
  weights->first_unit = first_unit;
  UNROLL
  for (int i = 0; i < LOCAL_SLABS * GATES; ++i) {
    const int slab = REGISTER_SLABS + i / GATES, gate = i % GATES;
    uint4 pair[2];
    fetch_gate(pair, weights, slab, gate);
    *local_fragment(weights, slab, 2 * gate) = pair[0];
    *local_fragment(weights, slab, 2 * gate + 1) = pair[1];
  }
  UNROLL
  for (int i = 0; i < REGISTER_SLABS * GATES; ++i) {
    fetch_gate(&weights->fragments[i / GATES][i % GATES * 2], weights, i / GATES, i % GATES);
  }
}

INLINE void read_gate(uint4* pair, const Weights* weights, int slab, int gate) {
  if (slab >= REGISTER_SLABS + LOCAL_SLABS) {
    fetch_gate(pair, weights, slab, gate);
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
} Source;

#define INPUT_SOURCE ((Source){false, 0, GATES})
#define STATE_SOURCE(phase) ((Source){true, (phase) ? CANDIDATE : 0, (phase) < PHASES - 1 ? CANDIDATE : GATES})

INLINE int depth_of(Source source) { return source.recurrent ? HIDDEN : INPUT; }

// `rows` is one turn's block of each tile of rows.
INLINE void multiply_turn(ChipSums* sums, const Weights* weights, Source source, int turn, const uint4* rows) {
  Fragment slim[ROW_TILES];
  UNROLL
  for (int tile = 0; tile < ROW_TILES; ++tile) slim[tile] = make_fragment(rows[tile]);
  UNROLL
  for (int i = 0; i < UNIT_TILES * GATES; ++i) {
    const int unit_tile = i / GATES, gate = i % GATES;
    if (gate < source.first_gate || gate >= source.end_gate) continue;
    const int sum = source.recurrent && gate == CANDIDATE ? RECURRENT_CANDIDATE : gate;
    uint4 pair[2];
    read_gate(pair, weights, (turn + (source.recurrent ? 0 : WARP_BLOCKS(HIDDEN))) * UNIT_TILES + unit_tile, gate);
    UNROLL
    for (int which = 0; which < 2; ++which) {
      const Fragment wide = make_fragment(pair[which]);
      UNROLL
      for (int tile = 0; tile < ROW_TILES; ++tile) {
        multiply_fragments(sums->of[unit_tile][tile][sum], wide, slim[tile], which);
      }
    }
  }
}
