// The step loop of a work-group whose weights are on chip. It owns TILE_N / 3 units of TILE_M batch rows of one cell.
//
// Needs TEAM: 1 if work-groups exchange the state, or 0 if this one owns every unit; and STACKED: 1 if the team holds
// several layers.

// Of each tile of units and rows, a work-item holds two rows of two units.
#define LANE_ROWS SMALLER(TILE_M, 2)
#define PARTS (UNIT_TILES * ROW_TILES * LANE_ROWS)
#define OWNED OWNED_PARTS(PARTS)
#define PROJECTED (INPUT == 0)
#define SHARED_SUMS (PROJECTED ? SUMS - 1 : SUMS)

typedef struct {
  LocalWeights weights;
  Vector partials[PARTIALS_SIZE(PARTS * SHARED_SUMS)];
  uint4 input[STAGES][LARGER(FRAME_CHUNKS(INPUT), 1)];
  uint4 state[2][TEAM ? 1 : FRAME_CHUNKS(HIDDEN)];
} ChipMemory;

// What a work-group is to run.
typedef struct {
  int layer, direction, first_row, first_unit;
  int first_step, end_step;  // Counted from the start of the launch.
  bool stop_at_reset;        // Reset-before: post r * h, and leave the state as it was.
  Bytes history;             // This cell's.
  long history_bytes;        // The layer below lies this far back.
  bool alone;                // Vector by the member that finishes for its team.
  global float* resumable;   // [TILE_M, hidden_pitch]: the state from which that member would go on. At first h0.
} Shift;

// Two neighbouring units of one row, which this work-item carries from step to step.
typedef struct {
  int row, unit;  // The row counts from the tile's first.
  bool posted;    // They lie in a chunk that others read.
  bool real;
  int length;
  uint attention;  // As loaded: converting it would wait for the load.
  Vector state;
  Vector bias[SUMS];
  long y_index;
} Pair;

INLINE int first_unit_of_item(Shift shift) {
  return shift.first_unit + sub_group_n() * UNIT_TILES * 16 + lane() / 4 * 2;
}

INLINE Vector partial_sum(const ChipSums* sums, int part, int sum) {
  const float* fragment = sums->of[part / LANE_ROWS / ROW_TILES][part / LANE_ROWS % ROW_TILES][sum];
  return (Vector)(fragment[part % LANE_ROWS], fragment[part % LANE_ROWS + 2]);
}

// Padding units stay zero, or an infinite input would make NaN of them and then of all others.
INLINE Vector without_padding(const Pair* pair, Vector values) {
  if (HIDDEN % TILE_UNITS == 0) return values;
  return (Vector)(pair->unit < HIDDEN ? values.x : 0.0f, pair->unit + 1 < HIDDEN ? values.y : 0.0f);
}

INLINE global Vector* resumable_of(const Gru* gru, Shift shift, const Pair* pair) {
  return (global Vector*)(shift.resumable + pair->row * gru->pass.packing.hidden_pitch + pair->unit);
}

INLINE void start_pair(Pair* pair, const Gru* gru, Shift shift, int part) {
  const int cell = cell_index(gru, shift.layer, shift.direction);
  pair->row = part / LANE_ROWS % ROW_TILES * 8 + lane() % 4 * 2 + part % LANE_ROWS;
  pair->unit = first_unit_of_item(shift) + part / LANE_ROWS / ROW_TILES * 16;
  const int row = shift.first_row + pair->row;
  pair->posted = part < PARTS && pair->row < TILE_M && row < gru->pass.batch && pair->unit < ROUND_UP(HIDDEN, CHUNK);
  pair->real = pair->posted && pair->unit < HIDDEN;
  pair->length = pair->real ? length_of(gru, row) : 0;
  pair->attention = 0;
  pair->state = 0.0f;
  if (pair->real) {
    pair->state = TEAM && shift.alone ? *resumable_of(gru, shift, pair) : load_h0(gru, cell, row, pair->unit);
  }
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) pair->bias[sum] = load_bias(gru, cell, sum, pair->real ? pair->unit : 0);
  const int time = time_of(gru, shift.direction, gru->pass.first_step + shift.first_step);
  pair->y_index = y_index(gru, shift.direction, time, row, pair->unit);
}

// Makes units the operand of a tick.
INLINE void publish(local ChipMemory* memory, Shift shift, const Pair* pair, int tick, Vector values) {
  if (!pair->posted) return;
  const int place = place_in_frame(pair->row, pair->unit);
  values = without_padding(pair, values);
  if (TEAM) {
    post_units(shift.history + tick * FRAME_BYTES(HIDDEN) + place, values);
  } else if (OPERAND_TYPE == F32) {
    *(local Vector*)((local uchar*)memory->state[tick % 2] + place) = values;
  } else {
    *(local VectorWords*)((local uchar*)memory->state[tick % 2] + place) = narrow(values, OPERAND_TYPE);
  }
}

// What a step reads from global memory. It is asked for first and used last.
INLINE GateSums fetch_step(Pair* pair, const Gru* gru, Shift shift, int time) {
  const int row = shift.first_row + pair->row;
  GateSums projected = {{(Vector)0.0f, (Vector)0.0f, (Vector)0.0f, (Vector)0.0f}};
  if (HAS_ATTENTION && pair->real) pair->attention = attention_bits(gru, time, row);
  if (PROJECTED && pair->real) {
    const long start = index_in(gru->pass.x, x_matrix(gru, shift.direction, time), row);
    UNROLL
    for (int gate = 0; gate < GATES; ++gate) {
      projected.of[gate] = load_vector(gru->x, start + packed_column(gate, pair->unit), F32, VECTOR_SIZE, true);
    }
  }
  return projected;
}

INLINE void finish_pair(Pair* pair, local ChipMemory* memory, const Gru* gru, Shift shift, GateSums sums, int tick,
                        int phase, int time) {
  const Gates gates = gru_gates(sums, pair->state, attention_from(pair->attention));
  if (phase < PHASES - 1) {
    publish(memory, shift, pair, tick + 1, gates.reset * pair->state);
    return;
  }
  const bool live = time < pair->length;
  pair->state = live ? gates.state : pair->state;
  publish(memory, shift, pair, tick + 1, pair->state);
  if (pair->real && gru->y && (!STACKED || shift.layer == gru->pass.layers - 1)) {
    store_vector(gru->y, pair->y_index, OPERAND_TYPE, HIDDEN - pair->unit, OUTPUT_ALIGNED,
                 live ? gates.state : (Vector)0.0f);
  }
  pair->y_index += runs_backward(gru, shift.direction) ? -gru->pass.y.matrix_stride : gru->pass.y.matrix_stride;
}

INLINE bool in_phase(int sum, int phase) { return PHASES == 1 || (sum == RECURRENT_CANDIDATE) == (phase == 1); }
INLINE bool is_multiplied(int sum) { return !PROJECTED || sum != INPUT_CANDIDATE; }
INLINE int shared_run(int part, int sum) { return part * SHARED_SUMS + min(sum, SHARED_SUMS - 1); }

INLINE void share_sums(local ChipMemory* memory, ChipSums* sums, int phase) {
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    if (!in_phase(sum, phase) || !is_multiplied(sum)) continue;
    collect_lanes(sums, sum);
    UNROLL
    for (int part = 0; part < PARTS; ++part) {
      share_partial(memory->partials, shared_run(part, sum), partial_sum(sums, part, sum));
    }
  }
}

// `totals` holds any input products, and gains the bias and the sums of all slices.
INLINE void add_sums(GateSums* totals, local const ChipMemory* memory, const ChipSums* sums, const Pair* pair, int turn,
                     int phase) {
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    if (!in_phase(sum, phase)) continue;
    totals->of[sum] = PROJECTED && sum < GATES ? pair->bias[sum] + totals->of[sum] : pair->bias[sum];
    if (!is_multiplied(sum)) continue;
    totals->of[sum] += total_of(memory->partials, shared_run(owned_part(turn), sum), partial_sum(sums, turn, sum));
  }
}

INLINE ConstBytes frame_of(Shift shift, int tick) { return shift.history + tick * FRAME_BYTES(HIDDEN); }

// The state of the layer below after a step.
INLINE ConstBytes frame_below(Shift shift, int step) {
  return frame_of(shift, (step + 1) * PHASES) - shift.history_bytes;
}

INLINE void end_shift(const Pair* pair, const Gru* gru, Shift shift) {
  if (!pair->real) return;
  if (TEAM && shift.alone) *resumable_of(gru, shift, pair) = pair->state;
  if (shift.end_step == gru->pass.steps) {
    store_h_n(gru, cell_index(gru, shift.layer, shift.direction), shift.first_row + pair->row, pair->unit, VECTOR_SIZE,
              pair->state);
  }
}

// Returns false if a wait ran out. Whatever was stored until then is right.
INLINE bool run_shift(local ChipMemory* memory, const Gru* gru, Shift shift) {
  const bool reads_x = !PROJECTED && (!STACKED || shift.layer == 0);
  const int rows = gru->pass.batch - shift.first_row;
  if (!TEAM) {
    for (int i = item_id(); i < 2 * FRAME_CHUNKS(HIDDEN); i += COMPUTING_ITEMS) ((local uint4*)memory->state)[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);  // Padding is zero before any state is stored beside it.
  }
  InputFeed feed;
  start_feed(&feed, gru, shift.direction, shift.first_row, gru->pass.first_step + shift.first_step,
             shift.end_step - shift.first_step);
  if (reads_x) {
    for (int ahead = 0; ahead < STAGES - 1; ++ahead)
      feed_step(&feed, memory->input[(shift.first_step + ahead) % STAGES]);
  }
  Weights weights;
  load_weights(&weights, &memory->weights, gru, cell_index(gru, shift.layer, shift.direction),
               first_unit_of_item(shift));
  Pair pairs[OWNED];
  UNROLL
  for (int turn = 0; turn < OWNED; ++turn) start_pair(&pairs[turn], gru, shift, owned_part(turn));
  UNROLL
  for (int turn = 0; turn < OWNED; ++turn) {
    if (shift.alone) continue;
    publish(memory, shift, &pairs[turn], 0, pairs[turn].state);
    if (TEAM && pairs[turn].real) *resumable_of(gru, shift, &pairs[turn]) = pairs[turn].state;
  }
  settle_weights(&weights, gru);
  Poll below;
  if (STACKED && !reads_x)
    start_poll(&below, INPUT_SOURCE, frame_below(shift, shift.first_step), 0, shift.end_step > 0 ? rows : 0);

  NO_UNROLL
  for (int step = shift.first_step; step < shift.end_step; ++step) {
    const int time = time_of(gru, shift.direction, gru->pass.first_step + step);
    GateSums totals[OWNED];
    UNROLL
    for (int turn = 0; turn < OWNED; ++turn) totals[turn] = fetch_step(&pairs[turn], gru, shift, time);
    if (reads_x) AWAIT_COPY_GROUPS(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);  // This step's x and a local state are whole; the last step's x and sums are free.

    ChipSums sums = {{{{{0}}}}, {{{(Vector)0.0f}}}};
    int patience = gru->pass.spin_limit;
    if (reads_x) {
      multiply_local_frame(&sums, &weights, INPUT_SOURCE, memory->input[(uint)step % STAGES]);
      if (!TEAM) feed_step(&feed, memory->input[(uint)(step + STAGES - 1) % STAGES]);
    } else if (STACKED) {
      multiply_posted_frame(&sums, &weights, INPUT_SOURCE, frame_below(shift, step), below, rows, &patience);
      // The layer below is usually ahead, so its next frame can come with this layer's own.
      start_poll(&below, INPUT_SOURCE, frame_below(shift, step + 1), 0, step + 1 < shift.end_step ? rows : 0);
    }

    UNROLL
    for (int phase = 0; phase < PHASES; ++phase) {
      const int tick = step * PHASES + phase;
      if (phase == 1 && TEAM && shift.stop_at_reset) return true;
      if (phase == 1) barrier(CLK_LOCAL_MEM_FENCE);  // A local r * h is whole.
      if (TEAM) {
        Poll state;
        start_poll(&state, STATE_SOURCE(phase, step), frame_of(shift, tick), 0, rows);
        multiply_posted_frame(&sums, &weights, STATE_SOURCE(phase, step), frame_of(shift, tick), state, rows,
                              &patience);
        // Loads return in order, so x is asked for only once no poll has to wait behind it.
        if (reads_x && phase == PHASES - 1) feed_step(&feed, memory->input[(uint)(step + STAGES - 1) % STAGES]);
      } else {
        multiply_local_frame(&sums, &weights, STATE_SOURCE(phase, step), memory->state[tick % 2]);
      }

      share_sums(memory, &sums, phase);
      // Every slice's sums are there, and all agree on whether the frames were.
      if ((TEAM || K_SLICES > 1) && barrier_any(TEAM && patience < 0)) return false;

      UNROLL
      for (int turn = 0; turn < OWNED; ++turn) {
        if (PARTS % K_SLICES != 0 && owned_part(turn) >= PARTS) continue;
        add_sums(&totals[turn], memory, &sums, &pairs[turn], turn, phase);
        finish_pair(&pairs[turn], memory, gru, shift, totals[turn], tick, phase, time);
      }
    }
    if (TEAM && reads_x && step % ASKED_STEPS == 0 && is_long(gru)) {
      const int member = shift.first_unit / TILE_UNITS, first = step + STAGES;
      const int steps = clamp(gru->pass.steps - first, 0, ASKED_STEPS);
      ask_for_input(gru, shift.direction, shift.first_row, member, first, steps);
      ask_for_frames(frame_of(shift, first * PHASES), member, steps * PHASES);
    }
  }

  UNROLL
  for (int turn = 0; turn < OWNED; ++turn) end_shift(&pairs[turn], gru, shift);
  return true;
}
