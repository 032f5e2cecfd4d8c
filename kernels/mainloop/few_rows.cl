// What the products of a few rows share. The weights are their wide operand: a work-group owns TILE_UNITS units of each
// of GATES sets of columns, and keeps their weights on chip for as long as it runs.
//
// The depth goes in blocks, which K_SLICES slices take in turn, one in each iteration. A slot is what a work-item
// multiplies of one gate in one iteration, for one of UNIT_TILES tiles of units, in eight registers. The first
// REGISTER_SLOTS stay in registers and the next LOCAL_SLOTS in local memory. Any others are read at each use.
//
// The rows come as frames: from local memory, or as other work-groups post them.
//
// Needs GATES; SUMS, which may be one more; B_K_MAJOR; REGISTER_SLOTS and LOCAL_SLOTS; and from the product's file,
// which includes this one, BLOCK, UNIT_TILES, COMPUTING_ITEMS, POLL_CHUNKS and `k_slice`.

#include "common/exchange.cl"

#ifndef KEEP
#define KEEP(value)
#define KEEP_ADDRESS(pointer)
#endif

#define BLOCKS(depth) CEIL_DIV(depth, BLOCK)
#define ITERATIONS(depth) CEIL_DIV(BLOCKS(depth), K_SLICES)
#define SLOTS(depth, gates) (ITERATIONS(depth) * UNIT_TILES * (gates))

// Rows, and the weights that they meet. All but `mirrored` are constants.
typedef struct {
  int depth, frame_depth;
  int first_k;  // In the weights' lines.
  int first_gate, end_gate;
  int last_sum;  // The last gate adds to this, and each other to the sum of its own number.
  int first_slot;
  bool mirrored;
} Source;

// Rows in global memory, for some steps.
typedef struct {
  ConstBytes first;
  long row_bytes, step_bytes;
  int rows, depth, steps;
} Rows;

INLINE int sum_of(Source source, int gate) { return gate == GATES - 1 ? source.last_sum : gate; }
INLINE bool has_gate(Source source, int gate) { return gate >= source.first_gate && gate < source.end_gate; }

// A bit for each sum that a source adds to.
INLINE uint sums_of(Source source) {
  const uint gates = (1 << source.end_gate) - (1 << source.first_gate), last = 1 << (GATES - 1);
  return (gates & ~last) | (gates & last ? 1 << source.last_sum : 0);
}

INLINE int block_of(int iteration) { return iteration * K_SLICES + k_slice(); }

// Whether an iteration's block exists. It is a constant for all but the last.
INLINE bool has_block(Source source, int iteration) {
  if (iteration >= ITERATIONS(source.depth)) return false;
  return (iteration + 1) * K_SLICES <= BLOCKS(source.depth) || block_of(iteration) < BLOCKS(source.depth);
}

// A cache that cannot hold all that is read again at each use would keep none of it, were it always read in one order.
// So every other use takes those iterations in mirrored order. The last may be partial, and stays.
INLINE int mirror(Source source, int iteration) {
  const int held_slots = LARGER(REGISTER_SLOTS + LOCAL_SLOTS - source.first_slot, 0);
  const int first = CEIL_DIV(held_slots, UNIT_TILES * (source.end_gate - source.first_gate));
  const int end = source.depth / (BLOCK * K_SLICES);
  return source.mirrored && iteration >= first && iteration < end ? first + end - 1 - iteration : iteration;
}

// ---- The weights

// For fma it lies as it was loaded: one unit in each half if B_K_MAJOR, and otherwise the two alternating.
typedef struct {
  uint4 low, high;
} Slot;

typedef struct {
  uint4 halves[LARGER(LOCAL_SLOTS * 2 * COMPUTING_ITEMS, 1)];
} LocalWeights;

typedef struct {
  Slot held[LARGER(REGISTER_SLOTS, 1)];
  local uint4* in_local;
  ConstBytes packed[UNIT_TILES];  // This work-item's first weight. All others lie a constant distance from it.
} Weights;

// The slot that starts `k` deeper than a work-item's first weight. The product defines it.
INLINE Slot load_slot(ConstBytes first_weight, int gate, int k);

INLINE int slot_number(Source source, int iteration, int tile, int gate) {
  return source.first_slot + (iteration * UNIT_TILES + tile) * (source.end_gate - source.first_gate) + gate -
         source.first_gate;
}

INLINE Slot fetch_slot(const Weights* weights, Source source, int iteration, int tile, int gate) {
  // A block that does not exist is never used, so the first stands in for it.
  const int blocks_on = has_block(source, iteration) ? mirror(source, iteration) * K_SLICES : -k_slice();
  return load_slot(weights->packed[tile], gate, source.first_k + blocks_on * BLOCK);
}

INLINE local uint4* local_slot(const Weights* weights, int number) {
  return weights->in_local + (number - REGISTER_SLOTS) * 2 * COMPUTING_ITEMS;
}

// Loads those of a source's slots that stay in local memory, or else those that stay in registers. Each work-item reads
// back only what it stored, so this needs no barrier.
INLINE void hold_weights(Weights* weights, Source source, bool in_local) {
  UNROLL
  for (int number = 0; number < REGISTER_SLOTS + LOCAL_SLOTS; ++number) {
    const int own = number - source.first_slot, gates = source.end_gate - source.first_gate;
    if (own < 0 || own >= SLOTS(source.depth, gates) || in_local != (number >= REGISTER_SLOTS)) continue;
    const Slot slot = fetch_slot(weights, source, own / gates / UNIT_TILES, own / gates % UNIT_TILES,
                                 source.first_gate + own % gates);
    if (in_local) {
      local_slot(weights, number)[0] = slot.low;
      local_slot(weights, number)[COMPUTING_ITEMS] = slot.high;
    } else {
      weights->held[number] = slot;
    }
  }
}

INLINE Slot read_slot(const Weights* weights, Source source, int iteration, int tile, int gate) {
  const int number = slot_number(source, iteration, tile, gate);
  if (number < REGISTER_SLOTS) return weights->held[number];
  if (number >= REGISTER_SLOTS + LOCAL_SLOTS) return fetch_slot(weights, source, iteration, tile, gate);
  return (Slot){load_local(local_slot(weights, number)), load_local(local_slot(weights, number) + COMPUTING_ITEMS)};
}

// An f32 slot times four values of a row.
INLINE void multiply_by_fma(Vector* sum, Slot slot, float4 values) {
  const float4 low = as_float4(slot.low), high = as_float4(slot.high);
  *sum = multiply_add(B_K_MAJOR ? (float2)(low.x, high.x) : low.lo, values.xx, *sum);
  *sum = multiply_add(B_K_MAJOR ? (float2)(low.y, high.y) : low.hi, values.yy, *sum);
  *sum = multiply_add(B_K_MAJOR ? (float2)(low.z, high.z) : high.lo, values.zz, *sum);
  *sum = multiply_add(B_K_MAJOR ? (float2)(low.w, high.w) : high.hi, values.ww, *sum);
}

// ---- Posted frames. A work-item reads its share of one in rounds, which the product lays out.

typedef struct {
  uint4 chunks[POLL_CHUNKS];
} Poll;

// Whether any work-item reads this chunk of a round. It is a constant.
INLINE bool is_polled(Source source, int round, int chunk);
// Whether this work-item's is ever posted, if `rows` exist.
INLINE bool is_posted(Source source, int round, int chunk, int rows);
// From `own_frame_byte()`, at which a work-item's `frame` starts.
INLINE int polled_byte(Source source, int round, int chunk);

// Asks for a round's chunks, and does not wait.
INLINE void start_poll(Poll* poll, Source source, ConstBytes frame, int round, int rows) {
  UNROLL
  for (int i = 0; i < POLL_CHUNKS; ++i) {
    if (!is_polled(source, round, i)) continue;
    poll->chunks[i] = peek(0, frame + polled_byte(source, round, i), is_posted(source, round, i, rows));
  }
}

// Asks again until all are written. Each time costs one of `spins`, which is negative if they never came.
INLINE void finish_poll(Poll* poll, Source source, ConstBytes frame, int round, int* spins) {
  while (WAITS) {
    bool missing[POLL_CHUNKS], any_missing = false;
    UNROLL
    for (int i = 0; i < POLL_CHUNKS; ++i) {
      missing[i] = is_polled(source, round, i) && is_unwritten(poll->chunks[i]);
      any_missing |= missing[i];
    }
    if (!any_in_lock_step(any_missing) || --*spins < 0) return;
    UNROLL
    for (int i = 0; i < POLL_CHUNKS; ++i) {
      if (!is_polled(source, round, i)) continue;
      poll->chunks[i] = peek(poll->chunks[i], frame + polled_byte(source, round, i), missing[i]);
    }
  }
}
