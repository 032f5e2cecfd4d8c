// The product of a few rows that pass through local memory, but for its multiplier, which includes this file. A
// work-item holds a pair of units for one slice of the depth. Neighbours hold neighbouring pairs, and so meet the same
// values of a row.
//
// A frame lies as [row][block], and a block is whole chunks of 16 bytes. The rows go through in bands of BAND_ROWS. The
// slices' sums meet in local memory, and if there are many, are first added in SLICE_GROUPS groups by all work-items.
// Before that, SHUFFLED_SLICES of them, which lie in one warp, are added by shuffles.
//
// Needs the macros of few_rows.cl; TILE_M, TILE_UNITS, K_SLICES, SHUFFLED_SLICES, BAND_ROWS, SLICE_GROUPS and
// SLICES_AT_ONCE; SHARED_SUMS; TEAM and STACKED: whether state and input are posted; STRIP, PACKED_DEPTH and
// PACKED_COLUMNS; the frames' depths HIDDEN and INPUT; and STAGES: the steps of x that are fetched at a time. With
// several bands there is no x. From the multiplier it needs BLOCK, UNIT_TILES and FRAME_TYPE.

#include "common/storage.cl"

#define CHUNK_VALUES (16 / SIZE_OF(FRAME_TYPE))
#define BLOCK_CHUNKS (BLOCK / CHUNK_VALUES)
#define CHUNKS(depth) (CEIL_DIV(depth, BLOCK) * BLOCK_CHUNKS)
#define PAIRS (TILE_UNITS / 2)
#define COMPUTING_ITEMS (PAIRS * K_SLICES)
#define POLL_CHUNKS CEIL_DIV(BAND_ROWS* CHUNKS(HIDDEN), COMPUTING_ITEMS)

INLINE int k_slice(void) { return item_id() / PAIRS; }
INLINE int item_pair(void) { return item_id() % PAIRS; }

#include "mainloop/few_rows.cl"

#define STAGES_POLLS 1  // They pass through local memory, which frees their registers early.
#define FRAME_BYTES(depth) (TILE_M * CHUNKS(depth) * 16)

// A part is a row, and the slices take them in turn.
#define PARTS TILE_M
#define OWNED_PARTS(parts) CEIL_DIV(parts, K_SLICES)
#define BANDS (TILE_M / BAND_ROWS)
#define BAND_SUMS (BAND_ROWS * SHARED_SUMS)
#define SHARED_SLICES (K_SLICES / SHUFFLED_SLICES)
#define IN_GROUPS (SLICE_GROUPS < SHARED_SLICES)

typedef struct {
  LocalWeights weights;
  uint4 input[LARGER(STAGES * FRAME_BYTES(INPUT), STACKED ? FRAME_BYTES(HIDDEN) : 16) / 16];
  uint4 band[TEAM ? BAND_ROWS * CHUNKS(HIDDEN) : 1];
  Vector partials[SHARED_SLICES][(BAND_SUMS | 1) * PAIRS];  // An odd pitch spreads the slices over the banks.
  Vector groups[IN_GROUPS ? SLICE_GROUPS : 1][IN_GROUPS ? BANDS * BAND_SUMS * PAIRS : 1];
} ProductMemory;

typedef struct {
  Vector of[BAND_ROWS][SUMS];
} Sums;

INLINE Sums no_sums(local ProductMemory* memory) { return (Sums){{{(Vector)0.0f}}}; }

INLINE int owned_part(int owned) { return owned * K_SLICES + k_slice(); }
INLINE int unit_in_tile(int tile) { return 2 * item_pair() + tile; }
INLINE int unit_of_part(int part) { return 2 * item_pair(); }
INLINE int row_of_part(int part) { return part; }
INLINE int first_k_of_item(void) { return k_slice() * BLOCK; }
INLINE int byte_in_frame(int row, int unit) { return row * CHUNKS(HIDDEN) * 16 + unit * SIZE_OF(FRAME_TYPE); }

// ---- The product

// Adds one iteration's block of each of a band's rows, which lie `pitch` chunks apart. The multiplier defines it.
INLINE void multiply_block(Sums* sums, const Weights* weights, Source source, int iteration, local const uint4* block,
                           int pitch);

INLINE void settle_weights(Weights* weights, uint opaque_zero) {}

INLINE void multiply_band(Sums* sums, const Weights* weights, Source source, local const uint4* band) {
  // With the source's own count as its bound, a compiler may unroll this loop in part before it knows that count.
  UNROLL
  for (int iteration = 0; iteration < ITERATIONS(LARGER(HIDDEN, INPUT)); ++iteration) {
    if (!has_block(source, iteration)) continue;
    multiply_block(sums, weights, source, iteration, band + block_of(mirror(source, iteration)) * BLOCK_CHUNKS,
                   CHUNKS(source.frame_depth));
  }
}

// ---- The totals

INLINE int shared_vector(int row, int sum) {
  return (row * SHARED_SUMS + min(sum, SHARED_SUMS - 1)) * PAIRS + item_pair();
}

INLINE Vector shuffled_total(Vector sum) {
#ifdef HAS_WARPS
  UNROLL
  for (int apart = PAIRS; apart < SHUFFLED_SLICES * PAIRS; apart *= 2) {
    sum += as_float2((uint2)(shuffle_xor(as_uint(sum.x), apart), shuffle_xor(as_uint(sum.y), apart)));
  }
#endif
  return sum;
}

// Leaves the sums at zero, for the next band.
INLINE void share_band(Sums* sums, local ProductMemory* memory, int band) {
  UNROLL
  for (int i = 0; i < BAND_SUMS; ++i) {
    const int row = i / SHARED_SUMS, sum = i % SHARED_SUMS == SHARED_SUMS - 1 ? SUMS - 1 : i % SHARED_SUMS;
    const Vector total = shuffled_total(sums->of[row][sum]);
    if (k_slice() % SHUFFLED_SLICES == 0)
      memory->partials[k_slice() / SHUFFLED_SLICES][shared_vector(row, sum)] = total;
    sums->of[row][sum] = 0.0f;
  }
  if (!IN_GROUPS) return;
  barrier(CLK_LOCAL_MEM_FENCE);  // Every slice's sums are there, and the band's rows are free.
  enum {
    band_vectors = BAND_SUMS * PAIRS,
    tasks = SLICE_GROUPS * band_vectors,
    group_slices = SHARED_SLICES / SLICE_GROUPS
  };
  UNROLL
  for (int first = 0; first < tasks; first += COMPUTING_ITEMS) {
    const int group = (first + item_id()) / band_vectors, vector = (first + item_id()) % band_vectors;
    if (group >= SLICE_GROUPS) continue;
    Vector totals[2] = {(Vector)0.0f, (Vector)0.0f};  // Two chains, since each addition waits for the last.
    UNROLL_BY(SLICES_AT_ONCE)
    for (int slice = 0; slice < group_slices; slice += 2) {
      totals[0] += memory->partials[group * group_slices + slice][vector];
      totals[1] += memory->partials[group * group_slices + slice + 1][vector];
    }
    memory->groups[group][band * band_vectors + vector] = totals[0] + totals[1];
  }
}

INLINE void share_sums(Sums* sums, local ProductMemory* memory, uint wanted_sums) {
  if (BANDS == 1) share_band(sums, memory, 0);
}

INLINE Vector owned_total(const Sums* sums, local const ProductMemory* memory, int owned, int sum) {
  const int vector = shared_vector(owned_part(owned), sum);
  Vector total = IN_GROUPS ? memory->groups[0][vector] : memory->partials[0][vector];
  UNROLL
  for (int i = 1; i < SLICE_GROUPS; ++i) total += IN_GROUPS ? memory->groups[i][vector] : memory->partials[i][vector];
  return total;
}

// ---- Frames

INLINE int bands_of(int rows) { return BANDS == 1 ? 1 : CEIL_DIV(min(rows, TILE_M), BAND_ROWS); }

INLINE void multiply_local_frame(Sums* sums, local ProductMemory* memory, const Weights* weights, Source source,
                                 local const uint4* frame, int rows) {
  NO_UNROLL
  for (int band = 0; band < bands_of(rows); ++band) {
    multiply_band(sums, weights, source, frame + band * BAND_ROWS * CHUNKS(source.frame_depth));
    if (BANDS == 1) continue;
    barrier(CLK_LOCAL_MEM_FENCE);  // The band before has been added up.
    share_band(sums, memory, band);
  }
}

// A round of polls is a band, which the work-items fetch together.
INLINE int polled_row(int chunk) { return (chunk * COMPUTING_ITEMS + item_id()) / CHUNKS(HIDDEN); }
INLINE int place_in_row(int chunk) { return (chunk * COMPUTING_ITEMS + item_id()) % CHUNKS(HIDDEN); }
INLINE bool is_polled(Source source, int round, int chunk) { return true; }

INLINE bool is_in_band(Source source, int chunk) {
  return ((chunk + 1) * COMPUTING_ITEMS <= BAND_ROWS * CHUNKS(HIDDEN) || polled_row(chunk) < BAND_ROWS) &&
         (source.depth == HIDDEN || place_in_row(chunk) < CHUNKS(source.depth));
}

INLINE bool is_posted(Source source, int round, int chunk, int rows) {
  return is_in_band(source, chunk) && round * BAND_ROWS + polled_row(chunk) < min(rows, TILE_M) &&
         (BLOCK_CHUNKS == 1 || place_in_row(chunk) * CHUNK_VALUES < source.depth);
}

INLINE int own_frame_byte(void) { return item_id() * 16; }

INLINE int polled_byte(Source source, int round, int chunk) {
  return (round * BAND_ROWS * CHUNKS(HIDDEN) + chunk * COMPUTING_ITEMS) * 16;
}

INLINE void multiply_posted_frame(Sums* sums, local ProductMemory* memory, const Weights* weights, Source source,
                                  bool is_input, ConstBytes frame, Poll poll, int rows, int* spins) {
  local uint4* staged = is_input ? memory->input : memory->band;
  NO_UNROLL
  for (int band = 0; band < bands_of(rows); ++band) {
    finish_poll(&poll, source, frame, band, spins);
    UNROLL
    for (int chunk = 0; chunk < POLL_CHUNKS; ++chunk) {
      if (is_in_band(source, chunk)) staged[chunk * COMPUTING_ITEMS + item_id()] = poll.chunks[chunk];
    }
    if (BANDS > 1) start_poll(&poll, source, frame, band + 1, rows);
    barrier(CLK_LOCAL_MEM_FENCE);  // The band is whole, and the one before has been added up.
    multiply_band(sums, weights, source, staged);
    if (BANDS > 1) share_band(sums, memory, band);
  }
}

// ---- x waits in registers, STAGES steps at a time, as it was loaded: converting it would wait for the loads.

#define FED_DEPTH LARGER(ROUND_UP(INPUT, BLOCK), 1)
#define FED_VALUES (STAGES * TILE_M * FED_DEPTH)
#define FETCHED CEIL_DIV(FED_VALUES, COMPUTING_ITEMS)

typedef struct {
  uint bits[FETCHED];
  Rows x;  // From the next step to fetch.
  int stage;
} Feed;

INLINE void fetch_steps(Feed* feed) {
  const Rows x = feed->x;
  UNROLL
  for (int i = 0; i < FETCHED; ++i) {
    const uint number = i * COMPUTING_ITEMS + item_id();
    const int step = number / FED_DEPTH / TILE_M, row = number / FED_DEPTH % TILE_M, k = number % FED_DEPTH;
    feed->bits[i] = 0;
    if (step < min(x.steps, STAGES) && row < x.rows && k < x.depth) {
      feed->bits[i] = load_bits(x.first + step * x.step_bytes + row * x.row_bytes, k, OPERAND_TYPE);
    }
  }
  feed->x.first += STAGES * x.step_bytes;
  feed->x.steps -= STAGES;
}

INLINE void start_feed(Feed* feed, local ProductMemory* memory, Rows x, int first_step) {
  feed->x = x;
  feed->stage = 0;
  fetch_steps(feed);
}

INLINE local const uint4* await_input(Feed* feed, local ProductMemory* memory, int step) {
  if (feed->stage == 0) {
    UNROLL
    for (int i = 0; i < FETCHED; ++i) {
      const int number = i * COMPUTING_ITEMS + item_id();
      if (number >= FED_VALUES) continue;
      if (FRAME_TYPE == F32) ((local float*)memory->input)[number] = value_of(feed->bits[i], OPERAND_TYPE);
      if (FRAME_TYPE != F32) ((local ushort*)memory->input)[number] = feed->bits[i];
    }
  }
  return memory->input + feed->stage * (FRAME_BYTES(INPUT) / 16);
}

INLINE void feed_ahead(Feed* feed, local ProductMemory* memory, int step) {
  if (feed->stage == 0) fetch_steps(feed);
  feed->stage = (feed->stage + 1u) % STAGES;
}

INLINE void end_feed(void) {}
