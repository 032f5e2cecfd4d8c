// The product of a few rows on NVIDIA's tensor cores. Weights are the wide fragment (16 units) and the rows the slim
// one (8 rows), so a single row wastes little. The weights lie k-major.
//
// A block is 64 bytes deep. Of a block's line, lane c of each four holds the cth chunk, whatever k the fragment layout
// would put there: weights and rows agree, which is all that a product needs. Fragment lines g and g + 8 are units 2g
// and 2g + 1, so that a work-item's sums are pairs of neighbouring units. A frame lies as
// [tile of up to 8 rows][block][row][64 bytes], and a warp reads a block of it as neighbouring bytes.
//
// Fewer than 8 rows are repeated in the slim fragment, so that lane c of each four gets the sums of row c % TILE_M. In
// f32 they are multiplied by plain fma, since splitting the weights for the tensor cores would cost more.
//
// Many rows go through in BANDS, which leaves the registers to the weights. With several bands there is no x.
//
// Needs the macros of sub_groups.cl and few_rows.cl; TILE_UNITS; BANDS; SHARED_SUMS; STRIP and PACKED_DEPTH; the
// frames' depths HIDDEN and INPUT; STAGES: the frames in the ring of x; INPUT_IN_CHUNKS: 1 if a row of x is whole
// chunks; and POLL_ITERATIONS: how many iterations' blocks a warp polls for at once.

#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "common/k_slices.cl"
#include "mma/mma_sync_fragments.cl"

#define BLOCK (4 * CHUNK)
#define FRAME_ROWS SMALLER(TILE_M, 8)
#define BLOCK_CHUNKS (4 * FRAME_ROWS)
#define UNIT_TILES (TILE_UNITS / SUB_GROUPS_N / 16)
#define ROW_TILES CEIL_DIV(TILE_M, 8)
#define BAND_TILES (ROW_TILES / BANDS)
#define BY_FMA (TILE_M < 8 && OPERAND_TYPE == F32)

// The chunks of a block that a work-item multiplies: its own of each tile of rows, or by fma its lane c of each row.
#define ROW_CHUNKS (BY_FMA ? TILE_M : BAND_TILES)
#define POLL_CHUNKS (POLL_ITERATIONS * ROW_CHUNKS)

#include "mainloop/few_rows.cl"

#define FRAME_TYPE OPERAND_TYPE
#define STAGES_POLLS 0
#define FRAME_BYTES(depth) (ROW_TILES * BLOCKS(depth) * BLOCK_CHUNKS * 16)

// Of each tile of units and rows, a work-item holds two units of one or two rows. So many of each four lanes differ.
#define LANE_ROWS (TILE_M < 8 ? 1 : 2)
#define ROW_LANES SMALLER(TILE_M, 4)
#define PARTS (UNIT_TILES * ROW_TILES * LANE_ROWS)

typedef struct {
  LocalWeights weights;
  Vector partials[K_SLICES > 1 ? PARTS* SHARED_SUMS* COMPUTING_ITEMS / 4 * ROW_LANES : 1];
  uint4 input[STAGES][LARGER(FRAME_BYTES(INPUT) / 16, 1)];
} ProductMemory;

typedef struct {
  float of[UNIT_TILES][BAND_TILES][SUMS][4];
  Vector by_lane[UNIT_TILES][ROW_CHUNKS][SUMS];  // By fma: this lane's share of the depth, until `collect_lanes`.
  local Vector *shared, *totalled;               // This work-item's place among the partials, and the first slice's.
  int own_chunk;
} Sums;

INLINE int unit_in_tile(int tile) { return (sub_group_n() * UNIT_TILES + tile) * 16 + lane() / 4 * 2; }
INLINE int unit_of_part(int part) { return unit_in_tile(part / LANE_ROWS / ROW_TILES); }
INLINE int row_of_part(int part) {
  return part / LANE_ROWS % ROW_TILES * 8 + lane() % 4 * LANE_ROWS + part % LANE_ROWS;
}
INLINE int first_k_of_item(void) { return k_slice() * BLOCK + lane() % 4 * CHUNK; }

INLINE int byte_in_frame(int row, int unit) {
  return (row / 8 * BLOCKS(HIDDEN) + unit / BLOCK) * BLOCK_CHUNKS * 16 + row % 8 * 64 + unit % BLOCK * OPERAND_SIZE;
}

INLINE int shared_place(int item) { return item / 4 * ROW_LANES + item % ROW_LANES; }

// The row of one of a work-item's chunks, which are counted through all bands.
INLINE int row_of_chunk(int chunk) {
  return BY_FMA ? chunk : TILE_M < 8 ? lane() / 8 % TILE_M : chunk * 8 + lane() / 4;
}

INLINE int own_frame_byte(void) { return (k_slice() * BLOCK_CHUNKS + row_of_chunk(0) * 4 + lane() % 4) * 16; }

INLINE int shared_vector(int part, int sum) {
  return (part * SHARED_SUMS + min(sum, SHARED_SUMS - 1)) * shared_place(COMPUTING_ITEMS);
}

INLINE Sums no_sums(local ProductMemory* memory) {
  Sums sums = {{{{{0}}}},
               {{{(Vector)0.0f}}},
               memory->partials + shared_place(item_id()),
               memory->partials + shared_place(item_id() % SLICE_ITEMS) + shared_vector(owned_part(0), 0),
               own_frame_byte() / 16};
  KEEP_ADDRESS(sums.shared);
  KEEP_ADDRESS(sums.totalled);
  KEEP(sums.own_chunk);
  return sums;
}

// ---- The product

INLINE Slot load_slot(ConstBytes first_weight, int gate, int k) {
  ConstBytes chunk = first_weight + (gate * STRIP * PACKED_DEPTH + k) * OPERAND_SIZE;
  const uint4 even = load_streamed((global const uint4*)chunk, false);
  const uint4 odd = load_streamed((global const uint4*)(chunk + PACKED_DEPTH * OPERAND_SIZE), false);
  if (BY_FMA) return (Slot){even, odd};
  return (Slot){(uint4)(even.x, odd.x, even.y, odd.y), (uint4)(even.z, odd.z, even.w, odd.w)};
}

// A fragment must lie in four neighbouring registers, and ptxas would rather copy it there at every use than once.
// An operation that it cannot see through makes it do so here.
INLINE void settle_weights(Weights* weights, uint opaque_zero) {
  UNROLL
  for (int i = 0; i < (BY_FMA ? 0 : REGISTER_SLOTS); ++i) {
    weights->held[i].low ^= opaque_zero;
    weights->held[i].high ^= opaque_zero;
  }
}

// `rows` is one iteration's ROW_CHUNKS.
INLINE void multiply_block(Sums* sums, const Weights* weights, Source source, int iteration, const uint4* rows) {
  Fragment slim[BAND_TILES];
  UNROLL
  for (int tile = 0; tile < (BY_FMA ? 0 : BAND_TILES); ++tile) slim[tile] = make_fragment(rows[tile]);
  UNROLL
  for (int i = 0; i < UNIT_TILES * GATES; ++i) {
    const int unit_tile = i / GATES, gate = i % GATES, sum = sum_of(source, gate);
    if (!has_gate(source, gate)) continue;
    const Slot slot = read_slot(weights, source, iteration, unit_tile, gate);
    UNROLL
    for (int row = 0; row < (BY_FMA ? TILE_M : 0); ++row) {
      multiply_by_fma(&sums->by_lane[unit_tile][row][sum], slot, as_float4(rows[row]));
    }
    UNROLL
    for (int which = 0; which < (BY_FMA ? 0 : 2); ++which) {
      const Fragment wide = make_fragment(which ? slot.high : slot.low);
      UNROLL
      for (int tile = 0; tile < BAND_TILES; ++tile) {
        multiply_fragments(sums->of[unit_tile][tile][sum], wide, slim[tile], which,
                           2 * (ITERATIONS(HIDDEN) + ITERATIONS(INPUT)) <= MOST_IN_PLACE);
      }
    }
  }
}

// How far one of a work-item's chunks lies in a frame from its first, counted in chunks.
INLINE int chunk_in_frame(Source source, int iteration, int chunk) {
  return mirror(source, iteration) * K_SLICES * BLOCK_CHUNKS +
         chunk * (BY_FMA ? 4 : BLOCKS(source.frame_depth) * BLOCK_CHUNKS);
}

INLINE void multiply_local_frame(Sums* sums, local ProductMemory* memory, const Weights* weights, Source source,
                                 local const uint4* frame, int rows) {
  UNROLL
  for (int iteration = 0; iteration < ITERATIONS(source.depth); ++iteration) {
    if (!has_block(source, iteration)) continue;
    uint4 chunks[ROW_CHUNKS];
    UNROLL
    for (int chunk = 0; chunk < ROW_CHUNKS; ++chunk)
      chunks[chunk] = frame[sums->own_chunk + chunk_in_frame(source, iteration, chunk)];
    multiply_block(sums, weights, source, iteration, chunks);
  }
}

// ---- The totals

// Adds a sum over each four lanes, and leaves it where the tensor cores would have.
INLINE void collect_lanes(Sums* sums, int sum) {
  UNROLL
  for (int i = 0; i < (BY_FMA ? UNIT_TILES * TILE_M : 0); ++i) {
    const int unit_tile = i / TILE_M, row = i % TILE_M;
    Vector total = sums->by_lane[unit_tile][row][sum];
    UNROLL
    for (int apart = 1; apart <= 2; ++apart) {
      total += as_float2((uint2)(shuffle_xor(as_uint(total.x), apart), shuffle_xor(as_uint(total.y), apart)));
    }
    float* fragment = sums->of[unit_tile][0][sum];
    if (row == 0 || lane() % TILE_M == row) fragment[0] = total.x, fragment[2] = total.y;
  }
}

INLINE Vector partial_sum(const Sums* sums, int part, int sum) {
  const float* fragment = sums->of[part / LANE_ROWS / ROW_TILES][part / LANE_ROWS % BAND_TILES][sum];
  return (Vector)(fragment[part % LANE_ROWS], fragment[part % LANE_ROWS + 2]);
}

INLINE void share_band(Sums* sums, int band, uint wanted_sums) {
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    if ((wanted_sums >> sum & 1) == 0) continue;
    collect_lanes(sums, sum);
    UNROLL
    for (int part = 0; part < PARTS; ++part) {
      if (K_SLICES == 1 || part / LANE_ROWS % ROW_TILES / BAND_TILES != band) continue;
      sums->shared[shared_vector(part, sum)] = partial_sum(sums, part, sum);
    }
  }
}

INLINE void share_sums(Sums* sums, local ProductMemory* memory, uint wanted_sums) {
  share_band(sums, BANDS - 1, wanted_sums);
}

INLINE Vector owned_total(const Sums* sums, local const ProductMemory* memory, int owned, int sum) {
  if (K_SLICES == 1) return partial_sum(sums, owned, sum);
  local const Vector* first = sums->totalled + shared_vector(owned * K_SLICES, sum);
  Vector total = first[0];
  UNROLL
  for (int slice = 1; slice < K_SLICES; ++slice) total += first[slice * shared_place(SLICE_ITEMS)];
  return total;
}

// ---- A round of polls goes straight to the registers of the warp that multiplies it.

INLINE int band_rounds(Source source) { return CEIL_DIV(ITERATIONS(source.depth), POLL_ITERATIONS); }

INLINE int band_of(Source source, int round) { return BANDS > 1 ? round / band_rounds(source) : 0; }

INLINE int polled_iteration(Source source, int round, int chunk) {
  return (round - band_of(source, round) * band_rounds(source)) * POLL_ITERATIONS + chunk / ROW_CHUNKS;
}

INLINE int polled_chunk(Source source, int round, int chunk) {
  return band_of(source, round) * ROW_CHUNKS + chunk % ROW_CHUNKS;
}

INLINE bool is_polled(Source source, int round, int chunk) {
  return round < BANDS * band_rounds(source) && polled_iteration(source, round, chunk) < ITERATIONS(source.depth);
}

INLINE bool is_posted(Source source, int round, int chunk, int rows) {
  const int k = block_of(polled_iteration(source, round, chunk)) * BLOCK + lane() % 4 * CHUNK;
  return row_of_chunk(polled_chunk(source, round, chunk)) < rows &&
         (source.depth % (BLOCK * K_SLICES) == 0 || k < source.depth);
}

INLINE int polled_byte(Source source, int round, int chunk) {
  return chunk_in_frame(source, polled_iteration(source, round, chunk), polled_chunk(source, round, chunk)) * 16;
}

INLINE void multiply_posted_frame(Sums* sums, local ProductMemory* memory, const Weights* weights, Source source,
                                  bool is_input, ConstBytes frame, Poll poll, int rows, int* spins) {
  UNROLL
  for (int round = 0; round < BANDS * CEIL_DIV(ITERATIONS(HIDDEN), POLL_ITERATIONS); ++round) {
    if (!is_polled(source, round, 0)) continue;
    if (band_of(source, round) > 0 && polled_iteration(source, round, 0) == 0) {
      share_band(sums, band_of(source, round) - 1, sums_of(source));
      UNROLL
      for (int i = 0; i < UNIT_TILES * SUMS * 4; ++i) sums->of[i / 4 / SUMS][0][i / 4 % SUMS][i % 4] = 0;
    }
    finish_poll(&poll, source, frame, round, spins);
    const Poll arrived = poll;
    start_poll(&poll, source, frame, round + 1, rows);
    UNROLL
    for (int i = 0; i < POLL_ITERATIONS; ++i) {
      const int iteration = polled_iteration(source, round, i * ROW_CHUNKS);
      if (has_block(source, iteration))
        multiply_block(sums, weights, source, iteration, arrived.chunks + i * ROW_CHUNKS);
    }
  }
}

// ---- x is copied into a ring of frames, some steps ahead of its use.

#define FEED_LEAD LARGER(STAGES - 1, 1)
#define FED_CHUNKS (FRAME_BYTES(INPUT) / 16)
#define FEED_ITERATIONS CEIL_DIV(FED_CHUNKS, COMPUTING_ITEMS)

typedef struct {
  ConstBytes next[LARGER(FEED_ITERATIONS, 1)];
  int bytes[LARGER(FEED_ITERATIONS, 1)];
  long step_bytes;
  int steps_left;
} Feed;

INLINE int fed_chunk(int iteration) { return iteration * COMPUTING_ITEMS + item_id(); }

INLINE void feed_ahead(Feed* feed, local ProductMemory* memory, int step) {
  local uint4* frame = memory->input[(uint)(step + FEED_LEAD) % STAGES];
  UNROLL
  for (int i = 0; i < FEED_ITERATIONS; ++i) {
    if (FED_CHUNKS % COMPUTING_ITEMS == 0 || fed_chunk(i) < FED_CHUNKS) {
      const int bytes = feed->steps_left > 0 ? feed->bytes[i] : 0;
      if (INPUT_IN_CHUNKS) {
        copy_whole_async(frame + fed_chunk(i), feed->next[i], bytes > 0);
      } else {
        copy_async(frame + fed_chunk(i), feed->next[i], bytes);
      }
    }
    feed->next[i] += feed->step_bytes;
  }
  --feed->steps_left;
  close_copy_group();
}

INLINE void start_feed(Feed* feed, local ProductMemory* memory, Rows x, int first_step) {
  UNROLL
  for (int i = 0; i < FEED_ITERATIONS; ++i) {
    const int chunk = fed_chunk(i), block = chunk / BLOCK_CHUNKS, blocks = LARGER(BLOCKS(INPUT), 1);
    const int row = block / blocks * 8 + chunk % BLOCK_CHUNKS / 4, k = block % blocks * BLOCK + chunk % 4 * CHUNK;
    feed->bytes[i] = row < x.rows ? clamp(x.depth - k, 0, CHUNK) * OPERAND_SIZE : 0;
    feed->next[i] = x.first + row * x.row_bytes + k * OPERAND_SIZE;
  }
  feed->step_bytes = x.step_bytes;
  feed->steps_left = x.steps;
  for (int behind = FEED_LEAD; behind > 0; --behind) feed_ahead(feed, memory, first_step - behind);
}

INLINE local const uint4* await_input(Feed* feed, local ProductMemory* memory, int step) {
  AWAIT_COPY_GROUPS(FEED_LEAD - 1);
  return memory->input[(uint)step % STAGES];
}

INLINE void end_feed(void) { AWAIT_COPY_GROUPS(0); }
