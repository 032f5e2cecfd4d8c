// Brings masks and resets to local memory, many steps at a time: a step is shorter than a load from global memory.
// The last work-items fetch one row of one step each, a batch of steps ahead.

#include "rnn/driver/persistent_cell.cl"

#define FLAG_ITEMS 32
#define FLAG_STEPS LARGER(FLAG_ITEMS / TILE_M, 1)
#define STAGES_FLAGS (!BACKWARD && (HAS_MASK || HAS_RESETS) && TILE_M <= FLAG_ITEMS && COMPUTING_ITEMS >= FLAG_ITEMS)

typedef struct {
  uchar of[STAGES_FLAGS ? 2 * FLAG_STEPS * TILE_M : 1];
} FlagRing;

typedef struct {
  int row, length;
  RowStep fetched;
} FlagFeed;

INLINE int flag_number(void) { return COMPUTING_ITEMS - 1 - item_id(); }

INLINE void fetch_flags(FlagFeed* feed, const Rnn* rnn, int direction, Steps steps, int step) {
  const int own_step = min(step + flag_number() / TILE_M, steps.end - 1);
  feed->fetched = fetch_row_step(rnn, direction, rnn->pass.first_step + own_step, feed->row, feed->length);
}

INLINE void start_flags(FlagFeed* feed, const Rnn* rnn, int direction, int first_row, Steps steps) {
  if (!STAGES_FLAGS || steps.first >= steps.end) return;
  feed->row = min(first_row + flag_number() % TILE_M, rnn->pass.batch - 1);
  feed->length = length_of(rnn, feed->row);
  fetch_flags(feed, rnn, direction, steps, steps.first);
}

// Those from `step` until the step that it returns. A barrier must follow before they are read.
INLINE int stage_flags(FlagFeed* feed, local FlagRing* ring, const Rnn* rnn, int direction, Steps steps, int step) {
  if (STAGES_FLAGS && step < steps.end && flag_number() < FLAG_STEPS * TILE_M) {
    ring->of[(uint)(step - steps.first) % (2 * FLAG_STEPS) * TILE_M + flag_number()] =
        (feed->fetched.mask != 0 ? 1 : 0) | (feed->fetched.next_reset != 0 ? 2 : 0);
    fetch_flags(feed, rnn, direction, steps, step + FLAG_STEPS);
  }
  return STAGES_FLAGS ? min(step + FLAG_STEPS, steps.end) : steps.end;
}

INLINE uint read_flags(local const FlagRing* ring, uint row, uint steps_done) {
  return STAGES_FLAGS ? ring->of[steps_done % (2 * FLAG_STEPS) * TILE_M + row % TILE_M] : 0;
}

// The loads that these replace are then never made.
INLINE void apply_flags(StepInput* input, uint flags) {
#if STAGES_FLAGS
  input->mask = HAS_MASK ? flags & 1 : 1;
  input->next_reset = flags & 2;
#endif
}
