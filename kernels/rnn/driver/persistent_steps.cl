// The step loop of a work-group whose weights are on chip. It owns TILE_UNITS units of TILE_M batch rows of one cell.
//
// A team's members post each operand to a history, which has its frames for every step of the launch, or without WAITS
// for two steps in turn. A work-group that owns every unit passes them through local memory instead.
//
// Needs the macros of persistent_cell.cl; TEAM: 1 if work-groups share a cell; STACKED: 1 if the team holds several
// layers; and STEP_FRAMES: one for each phase's operand, and for a stack with resets one more for the output.
//
// A step is a chain of dependent instructions, so the addresses that it needs are kept in registers.

#include "rnn/driver/persistent_cell.cl"
#include "rnn/driver/persistent_flags.cl"
#include "rnn/driver/persistent_prefetch.cl"

#define OWNED OWNED_PARTS(PARTS)

typedef struct {
  ProductMemory product;
  uint4 operands[2][TEAM ? 1 : FRAME_BYTES(HIDDEN) / 16];
  FlagRing flags;
  int gave_up;
} StepMemory;

// What a work-group is to run.
typedef struct {
  int layer, direction, first_row, first_unit;
  Steps steps;         // Counted from the start of the launch.
  Steps live;          // All that the team runs.
  int phases;          // If fewer than PHASES, it only posts their operands, and leaves the states as they were.
  int resumes;         // From `saved`, and not from the initial states.
  Bytes history;       // This cell's.
  long history_bytes;  // The layer below lies this far back.
  Bytes saved;         // [STATES, TILE_M, hidden_pitch] in f32. At first the initial states.
} WorkRange;

// Two neighbouring units of one row, which this work-item carries from step to step.
typedef struct {
  int row, unit;  // The row counts from the tile's first.
  int posted;     // They lie in a chunk that others read.
  int real, writes_y;
  int length;
  Values values;
  Terms terms;
  int bytes[OPERANDS];  // Into a frame.
  Bytes history;        // Its first word there.
  Bytes y;
} Pair;

// Frame 0 is the state before a step, and frame 1 its second phase's operand.
INLINE long frame_byte(int step, int frame) {
  return (long)(WAITS ? step : step % 2) * (STEP_FRAMES * FRAME_BYTES(HIDDEN)) + frame * FRAME_BYTES(HIDDEN);
}

#define OUTPUT_FRAME (STEP_FRAMES > PHASES ? PHASES : 0)

INLINE void publish_plane(local StepMemory* memory, const Pair* pair, int step, int frame, int plane, Vector values) {
  // Padding units stay zero, or an infinite input would make NaN of them and then of all others.
  const int width = PHASES == 2 && frame == 1 ? HIDDEN : STATE_SIZE;
  if (!BACKWARD && (width < HIDDEN || HIDDEN % TILE_UNITS != 0)) {
    values = (Vector)(pair->unit < width ? values.x : 0.0f, pair->unit + 1 < width ? values.y : 0.0f);
  }
  VectorWords words = FRAME_TYPE == F32 ? 0 : narrow(values, FRAME_TYPE);
  if (!TEAM && FRAME_TYPE != F32) KEEP(words);  // Or all that leads to them would move behind a branch.
  if (!pair->posted) return;
  local uchar* to = (local uchar*)memory->operands[(step * PHASES + frame) & 1] + pair->bytes[plane];
  if (TEAM) {
    post_pair(pair->history + frame_byte(step, frame) + (pair->bytes[plane] - pair->bytes[0]), FRAME_TYPE, values);
  } else if (FRAME_TYPE == F32) {
    *(local Vector*)to = values;
  } else {
    *(local VectorWords*)to = words;
  }
}

INLINE void publish(local StepMemory* memory, const Pair* pair, int step, int frame, PhaseOperand operand) {
  UNROLL
  for (int plane = 0; plane < OPERANDS; ++plane) {
    if (plane == 0 || frame == 0) publish_plane(memory, pair, step, frame, plane, operand.of[plane]);
  }
}

INLINE Site site_of(const Pair* pair, const Rnn* rnn, WorkRange range) {
  const Site site = {cell_index(rnn, range.layer, range.direction), range.direction,
                     range.first_row + (pair->real ? pair->row : 0), pair->unit, pair->real ? VECTOR_SIZE : 0};
  return site;
}

// ---- The ends of a range

INLINE Bytes saved_pair(const Rnn* rnn, WorkRange range, const Pair* pair, int state) {
  return range.saved + ((state * TILE_M + pair->row) * rnn->pass.packing.hidden_pitch + pair->unit) * 4;
}

INLINE void save_states(const Pair* pair, const Rnn* rnn, WorkRange range) {
  UNROLL
  for (int state = 0; state < STATES; ++state) {
    if (pair->real) post_pair(saved_pair(rnn, range, pair, state), F32, pair->values.of[state]);
  }
}

INLINE void start_pair(Pair* pair, const Rnn* rnn, WorkRange range, int part) {
  const int cell = cell_index(rnn, range.layer, range.direction), step = rnn->pass.first_step + range.steps.first;
  pair->row = row_of_part(part);
  pair->unit = range.first_unit + unit_of_part(part);
  const int row = range.first_row + pair->row;
  pair->posted = part < PARTS && pair->row < TILE_M && row < rnn->pass.batch &&
                 pair->unit < ROUND_UP(UNITS, 16 / SIZE_OF(FRAME_TYPE));
  pair->real = pair->posted && pair->unit < UNITS;
  pair->length = pair->real ? length_of(rnn, row) : 0;
  pair->values = (Values){{(Vector)0.0f}};
  if (pair->real && !(TEAM && range.resumes)) pair->values = initial_values(rnn, cell, step, row, pair->unit);
  UNROLL
  for (int state = 0; state < STATES; ++state) {
    if (!TEAM || !range.resumes || !pair->real) continue;
    pair->values.of[state] = peek_pair(saved_pair(rnn, range, pair, state));
  }
  UNROLL
  for (int term = 0; term < TERMS; ++term)
    pair->terms.of[term] = load_term(rnn, cell, term, pair->unit < UNITS ? pair->unit : 0);
  UNROLL
  for (int plane = 0; plane < OPERANDS; ++plane) {
    pair->bytes[plane] = byte_in_frame(pair->row, plane * UNITS + pair->unit);
    if (!TEAM) KEEP(pair->bytes[plane]);
  }
  pair->history = range.history + pair->bytes[0];
  if (TEAM) KEEP_ADDRESS(pair->history);
  if (!BACKWARD && HIDDEN % TILE_UNITS != 0) KEEP(pair->unit);
  const long index = y_index(rnn, range.direction, time_of(rnn, range.direction, step), row, pair->unit);
  pair->writes_y = !BACKWARD && pair->real && has_unit(rnn, 0, pair->unit) && rnn->y &&
                   (!STACKED || range.layer == rnn->pass.layers - 1);
  if (!BACKWARD) KEEP(pair->writes_y);
  pair->y = rnn->y + index * OPERAND_SIZE;
}

INLINE void start_pairs(Pair* pairs, local StepMemory* memory, const Rnn* rnn, WorkRange range) {
  UNROLL
  for (int i = 0; i < OWNED; ++i) start_pair(&pairs[i], rnn, range, owned_part(i));
  UNROLL
  for (int i = 0; i < OWNED; ++i) {
    if (range.resumes) continue;
    const Site site = site_of(&pairs[i], rnn, range);
    publish(memory, &pairs[i], range.steps.first, 0,
            first_operand(rnn, site, rnn->pass.first_step + range.steps.first, pairs[i].values));
    if (TEAM) save_states(&pairs[i], rnn, range);
  }
}

INLINE void end_pairs(const Pair* pairs, const Rnn* rnn, WorkRange range, long y_step) {
  UNROLL
  for (int i = 0; i < OWNED; ++i) {
    const Pair* pair = &pairs[i];
    const int row = range.first_row + pair->row;
    if (TEAM && range.resumes) save_states(pair, rnn, range);
    if (!pair->real || range.steps.end != range.live.end) continue;
    store_final_states(rnn, cell_index(rnn, range.layer, range.direction), row, pair->unit, VECTOR_SIZE, pair->values);
    if (ended_count(rnn, range.live) == 0 || !pair->writes_y) continue;
    // Their times follow each other.
    const int time = time_of(rnn, range.direction, rnn->pass.first_step + ended_step(range.live, 0));
    Bytes y = rnn->y + y_index(rnn, range.direction, time, row, pair->unit) * OPERAND_SIZE;
    UNROLL_BY(4)
    for (int ended = 0; ended < ended_count(rnn, range.live); ++ended, y += y_step) {
      store_vector(y, 0, OPERAND_TYPE, STATE_SIZE - pair->unit, OUTPUT_ALIGNED, 0.0f);
    }
  }
}

// ---- A step

// What a step reads from global memory.
typedef struct {
  StepInput input;
  Vector projected[GATES];
} Fetched;

// A team asks for it at the start of the step, and has it by the time the state has come; backward it is so much that
// the poll goes first. A lone work-group waits for nothing else, and so asks a step ahead if it has the registers.
#define FETCHES_AHEAD (!TEAM && OWNED == 1)

INLINE Fetched fetch_step(const Pair* pair, const Rnn* rnn, WorkRange range, int step) {
  const Site site = site_of(pair, rnn, range);
  const int total_step = rnn->pass.first_step + step;
  Fetched fetched = {fetch_step_input(rnn, site, total_step, pair->length, PREFETCH_LEAD), {(Vector)0.0f}};
  if (PROJECTED && !BACKWARD && pair->real) {
    UNROLL
    for (int gate = 0; gate < GATES; ++gate) {
      fetched.projected[gate] = projected_input(rnn, range.direction, total_step, site.row, gate, pair->unit);
    }
  }
  return fetched;
}

INLINE void finish_pair(Pair* pair, local StepMemory* memory, const Rnn* rnn, WorkRange range, const Sums* sums,
                        int owned, Fetched fetched, long y_step, int step, int phase) {
  Terms terms = pair->terms;
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    if (PROJECTED && !BACKWARD && sum < GATES) terms.of[sum] += fetched.projected[sum];
    if ((multiplied_sums(phase) >> sum & 1) == 0) continue;
    const Vector total = owned_total(sums, &memory->product, owned, sum);
    terms.of[sum] = phase == 0 && !BACKWARD ? terms.of[sum] + total : total;
  }
  const PhaseEnd end = end_phase(phase, terms, &pair->values, fetched.input);
  if (phase == PHASES - 1) {
    publish(memory, pair, step + 1, 0, end.operand);
    if (OUTPUT_FRAME > 0) publish(memory, pair, step + 1, OUTPUT_FRAME, (PhaseOperand){{end.output}});
  } else if (!TEAM || !range.resumes || range.phases < PHASES) {
    // A range that resumes has been preceded by one that only posted this.
    publish(memory, pair, step, 1, end.operand);
  }
  if (pair->real) record_phase(rnn, site_of(pair, rnn, range), rnn->pass.first_step + step, phase, &end);
  if (phase < PHASES - 1) return;
  if (pair->writes_y) store_vector(pair->y, 0, OPERAND_TYPE, STATE_SIZE - pair->unit, OUTPUT_ALIGNED, end.output);
  pair->y += y_step;
}

// What a work-item keeps from step to step. The large parts lie apart, since NVIDIA's compiler leaves a struct of 1 KB
// in memory.
typedef struct {
  Weights* weights;
  Sums* no_sums;
  Pair* pairs;
  Fetched* fetched;
  Fetched next;
  FlagFeed flags;
  Feed feed;
  Poll below;
  ConstBytes history, history_below;  // From this work-item's first chunk on.
  long y_step;
  int reads_x;
  int rows;  // That exist, from the tile's first on.
  int spins;
} Member;

INLINE void fetch_pairs(Member* member, const Rnn* rnn, WorkRange range, int step) {
  if (FETCHES_AHEAD) {
    member->fetched[0] = member->next;
    member->next = fetch_step(member->pairs, rnn, range, min(step + 1, range.steps.end - 1));
    return;
  }
  UNROLL
  for (int i = 0; i < OWNED; ++i) member->fetched[i] = fetch_step(&member->pairs[i], rnn, range, step);
}

INLINE ConstBytes frame_below(const Member* member, int step) {
  return member->history_below + frame_byte(step + 1, OUTPUT_FRAME);
}

INLINE void poll_below(Member* member, WorkRange range, int step) {
  start_poll(&member->below, BELOW_SOURCE, frame_below(member, step), 0, step < range.steps.end ? member->rows : 0);
}

INLINE void multiply_input(Sums* sums, Member* member, local ProductMemory* product, WorkRange range, int step,
                           local const uint4* x) {
  if (member->reads_x) {
    multiply_local_frame(sums, product, member->weights, INPUT_SOURCE, x, member->rows);
  } else if (STACKED) {
    if (INPUT_LAST) poll_below(member, range, step);
    multiply_posted_frame(sums, product, member->weights, BELOW_SOURCE, true, frame_below(member, step), member->below,
                          member->rows, &member->spins);
    if (STAGES_POLLS) poll_below(member, range, step + 1);
  }
}

// A single stage is free only once the step is over, and a lone work-group has no wait in which to ask.
#define ASKS_LATE (INPUT_LAST || !TEAM)

// Loads return in order, so this comes only once no poll has to wait behind it. The layer below is usually ahead.
INLINE void ask_for_input(Member* member, local ProductMemory* product, WorkRange range, int step) {
  if (member->reads_x) {
    feed_ahead(&member->feed, product, step);
  } else if (STACKED && !INPUT_LAST && !STAGES_POLLS) {
    poll_below(member, range, step + 1);
  }
}

// Returns false if a wait ran out. A loop over the phases would let the compiler lift the first use of what was
// fetched above the polls.
INLINE bool run_phase(Member* member, local StepMemory* memory, const Rnn* rnn, WorkRange range, int step, int phase,
                      local const uint4* x) {
  local ProductMemory* product = &memory->product;
  const Source source = recurrent_source(phase, step);
  uint flags[OWNED];
  UNROLL
  for (int i = 0; i < OWNED; ++i) flags[i] = read_flags(&memory->flags, member->pairs[i].row, step - range.steps.first);
  Sums sums = *member->no_sums;
  if (phase == 0 && !INPUT_LAST) multiply_input(&sums, member, product, range, step, x);
  if (TEAM) {
    ConstBytes frame = member->history + frame_byte(step, phase);
    Poll poll;
    start_poll(&poll, source, frame, 0, member->rows);
    if (phase == 0 && BACKWARD) fetch_pairs(member, rnn, range, step);
    multiply_posted_frame(&sums, product, member->weights, source, false, frame, poll, member->rows, &member->spins);
  } else {
    multiply_local_frame(&sums, product, member->weights, source, memory->operands[(step * PHASES + phase) & 1],
                         member->rows);
    if (phase == 0) fetch_pairs(member, rnn, range, step);
  }
  if (phase == 0 && INPUT_LAST) multiply_input(&sums, member, product, range, step, x);
  if (phase == PHASES - 1 && !ASKS_LATE) ask_for_input(member, product, range, step);

  share_sums(&sums, product, multiplied_sums(phase));
  // Every slice's sums are there, and all agree on whether the frames were.
  if (WAITS && barrier_vote(&memory->gave_up, member->spins < 0)) return false;
  if (!WAITS && K_SLICES > 1) barrier(CLK_LOCAL_MEM_FENCE);

  UNROLL
  for (int i = 0; i < OWNED; ++i) {
    if (PARTS % K_SLICES != 0 && owned_part(i) >= PARTS) continue;
    apply_flags(&member->fetched[i].input, flags[i]);
    finish_pair(&member->pairs[i], memory, rnn, range, &sums, i, member->fetched[i], member->y_step, step, phase);
  }
  return true;
}

INLINE void start_member(Member* member, local StepMemory* memory, const Rnn* rnn, WorkRange range) {
  *member->no_sums = no_sums(&memory->product);
  member->history = range.history + own_frame_byte();
  member->history_below = member->history - range.history_bytes;
  member->reads_x = !PROJECTED && (!STACKED || range.layer == 0);
  member->rows = rnn->pass.batch - range.first_row;
  member->spins = rnn->pass.spin_limit;
  member->y_step = (runs_backward(rnn, range.direction) ? -OPERAND_SIZE : OPERAND_SIZE) * rnn->pass.y.matrix_stride;
  if (!BACKWARD) KEEP_ADDRESS(member->y_step);
  if (TEAM) KEEP_ADDRESS(member->history);
  if (STACKED) KEEP_ADDRESS(member->history_below);
  if (!TEAM) {
    for (int i = item_id(); i < FRAME_BYTES(HIDDEN) / 16; i += COMPUTING_ITEMS) {
      memory->operands[0][i] = memory->operands[1][i] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // Padding is zero before any state is stored beside it.
  }
  if (WAITS && item_id() == 0) memory->gave_up = 0;
  start_flags(&member->flags, rnn, range.direction, range.first_row, range.steps);
  if (member->reads_x) {
    const Rows x = input_rows(rnn, range.direction, range.first_row, range.steps);
    start_feed(&member->feed, &memory->product, x, range.steps.first);
  }
  if (INPUT_LAST) start_pairs(member->pairs, memory, rnn, range);  // The states travel while the weights do.
  if (WAITS || !TEAM || range.steps.first < range.steps.end) {
    const int cell = cell_index(rnn, range.layer, range.direction);
    load_weights(member->weights, &memory->product, rnn, cell, range.first_unit);
  }
  if (!INPUT_LAST) start_pairs(member->pairs, memory, rnn, range);
  settle_weights(member->weights, (uint)rnn->pass.steps >> 31);
  if (TEAM && range.steps.first < range.steps.end) prefetch_next_layer(rnn);
}

// Returns false if a wait ran out.
INLINE bool run_step(Member* member, local StepMemory* memory, const Rnn* rnn, WorkRange range, int step) {
  if (TEAM && !BACKWARD) fetch_pairs(member, rnn, range, step);
  local const uint4* x = member->reads_x ? await_input(&member->feed, &memory->product, step) : 0;
  // This step's x, its flags and a local state are whole; the last step's x and sums are free.
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!run_phase(member, memory, rnn, range, step, 0, x)) return false;
  if (PHASES == 2) {
    if (TEAM && range.phases == 1) return true;
    barrier(CLK_LOCAL_MEM_FENCE);  // A local operand is whole, and the first phase's sums are free.
    if (!run_phase(member, memory, rnn, range, step, 1, x)) return false;
  }
  if (ASKS_LATE) ask_for_input(member, &memory->product, range, step);
  if (WAITS)
    prefetch_steps(rnn, range.direction, range.first_row, range.first_unit, member->reads_x, range.history, step);
  return true;
}

// Returns false if a wait ran out. Whatever was stored until then is right.
INLINE bool run_range(local StepMemory* memory, const Rnn* rnn, WorkRange range) {
  const Steps steps = range.steps;
  Weights weights;
  Sums sums;
  Pair pairs[OWNED];
  Fetched fetched[OWNED];
  Member member = {&weights, &sums, pairs, fetched};
  start_member(&member, memory, rnn, range);
  if (STACKED && !INPUT_LAST && !member.reads_x) poll_below(&member, range, steps.first);
  if (FETCHES_AHEAD && steps.first < steps.end) member.next = fetch_step(member.pairs, rnn, range, steps.first);

  int step = steps.first;
  NO_UNROLL
  do {
    const int end = stage_flags(&member.flags, &memory->flags, rnn, range.direction, steps, step);
    NO_UNROLL
    for (; step < end; ++step) {
      if (!run_step(&member, memory, rnn, range, step)) return false;
      // PoCL 3.1 writes out of bounds if `end_pairs` is under this condition instead.
      if (PHASES == 2 && TEAM && range.phases == 1) return true;
    }
  } while (STAGES_FLAGS && step < steps.end);
  end_pairs(member.pairs, rnn, range, member.y_step);
  return true;
}
