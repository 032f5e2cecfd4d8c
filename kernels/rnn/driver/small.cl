// The driver for the smallest cells, on any device. Each work-item owns one hidden unit of one batch row, with its
// weights in private memory, and the state goes round through local memory. A step then takes little more than the
// latency of its gates.
//
// Needs HIDDEN, STATE_SIZE and INPUT; FIRST_GATES: those that a first phase multiplies h for; TILE_M: the rows of a
// work-group; B_K_MAJOR; and STAGES: the steps of x that are fetched at a time. Of each vector only the first value is
// used.

#define VECTOR_SIZE 2
#include "rnn/phase.cl"

#define WORK_GROUP_SIZE (TILE_M * HIDDEN)
#define QUADS(width) CEIL_DIV(width, 4)
#define FETCHED CEIL_DIV(STAGES* INPUT, HIDDEN)

typedef struct {
  float4 operand[2][TILE_M][QUADS(HIDDEN)];
  float4 input[TILE_M][STAGES + 1][QUADS(INPUT)];  // The last is room to read one step too far.
} SmallMemory;

typedef struct {
  float input[GATES][INPUT], recurrent[FIRST_GATES][STATE_SIZE], second[HIDDEN], terms[TERMS];
} UnitWeights;

typedef struct {
  int direction, cell, unit;
  int row, tile_row;
  bool real;  // Rows past the batch repeat its last, and store nothing.
} Owner;

INLINE float packed_weight(const Rnn* rnn, Owner owner, int gate, int k) {
  const RnnPacking packing = rnn->pass.packing;
  const long in_cell = packed_index(packing, B_K_MAJOR, packed_column(gate, owner.unit), k);
  return load_value(rnn->weights, (long)owner.cell * packing.columns * packing.depth + in_cell, OPERAND_TYPE);
}

INLINE void load_weights(UnitWeights* weights, const Rnn* rnn, Owner owner) {
  UNROLL
  for (int i = 0; i < FIRST_GATES * STATE_SIZE; ++i) {
    weights->recurrent[i / STATE_SIZE][i % STATE_SIZE] = packed_weight(rnn, owner, i / STATE_SIZE, i % STATE_SIZE);
  }
  UNROLL
  for (int k = 0; k < (PHASES - 1) * HIDDEN; ++k) {
    weights->second[k] = packed_weight(rnn, owner, GATES - 1, rnn->pass.packing.second_start + k);
  }
  UNROLL
  for (int i = 0; i < GATES * INPUT; ++i) {
    weights->input[i / INPUT][i % INPUT] =
        packed_weight(rnn, owner, i / INPUT, rnn->pass.packing.input_start + i % INPUT);
  }
  UNROLL
  for (int term = 0; term < TERMS; ++term) {
    const Vector pair = load_term(rnn, owner.cell, term, owner.unit & ~1);
    weights->terms[term] = owner.unit % 2 ? pair.y : pair.x;
  }
}

INLINE float dot_from(float sum, const float* weights, local const float4* values, int width) {
  UNROLL
  for (int quad = 0; quad < QUADS(width); ++quad) {
    const float4 four = values[quad];
    const float each[4] = {four.x, four.y, four.z, four.w};
    UNROLL
    for (int i = 0; i < 4; ++i) {
      if (4 * quad + i < width) sum = multiply_add(weights[4 * quad + i], each[i], sum);
    }
  }
  return sum;
}

// The work-items of a row share out its x for STAGES steps. They hold the bits as loaded, since converting them would
// wait for the loads.
INLINE void fetch_input(uint* fetched, const Rnn* rnn, Owner owner, int first_step) {
  const int time = time_of(rnn, owner.direction, rnn->pass.first_step + first_step);
  const long start = index_in(rnn->pass.x, x_matrix(rnn, owner.direction, time), owner.row);
  const long stride = runs_backward(rnn, owner.direction) ? -rnn->pass.x.matrix_stride : rnn->pass.x.matrix_stride;
  UNROLL
  for (int i = 0; i < FETCHED; ++i) {
    const int ahead = (uint)(i * HIDDEN + owner.unit) / INPUT, k = (uint)(i * HIDDEN + owner.unit) % INPUT;
    const long index = start + ahead * stride + k;
    fetched[i] = 0;
    if (ahead < STAGES && first_step + ahead < rnn->pass.steps && k < rnn->pass.input) {
      fetched[i] = load_bits(rnn->x, index, OPERAND_TYPE);
    }
  }
}

INLINE void stage_input(local SmallMemory* memory, const uint* fetched, Owner owner) {
  UNROLL
  for (int i = 0; i < FETCHED; ++i) {
    const int ahead = (uint)(i * HIDDEN + owner.unit) / INPUT, k = (uint)(i * HIDDEN + owner.unit) % INPUT;
    const float value = value_of(fetched[i], OPERAND_TYPE);
    if (ahead < STAGES) ((local float*)memory->input[owner.tile_row][ahead])[k] = value;
  }
}

INLINE Terms input_terms(local const SmallMemory* memory, const UnitWeights* weights, Owner owner, int ahead) {
  Terms terms;
  UNROLL
  for (int term = 0; term < TERMS; ++term) terms.of[term] = weights->terms[term];
  UNROLL
  for (int gate = 0; gate < GATES; ++gate) {
    terms.of[gate] = dot_from(weights->terms[gate], weights->input[gate], memory->input[owner.tile_row][ahead], INPUT);
  }
  return terms;
}

INLINE local float4* operand_of(local SmallMemory* memory, Owner owner, int phase_index) {
  return memory->operand[phase_index & 1][owner.tile_row];
}

INLINE void publish(local SmallMemory* memory, Owner owner, int phase_index, Vector value) {
  ((local float*)operand_of(memory, owner, phase_index))[owner.unit] = value.x;
}

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void small(RNN_PARAMETERS) {
  local SmallMemory memory;
  const Rnn rnn = RNN_FROM_PARAMETERS;
  const int direction = (int)get_group_id(0) % pass.packing.directions, tile_row = item_id() / HIDDEN;
  const int first_row = (int)get_group_id(0) / pass.packing.directions * TILE_M, row = first_row + tile_row;
  const Owner owner = {direction,          cell_index(&rnn, 0, direction),
                       item_id() % HIDDEN, min(row, pass.batch - 1),
                       tile_row,           row < pass.batch};
  const Steps steps = live_steps(&rnn, direction, first_row, TILE_M);

  uint fetched[FETCHED];
  fetch_input(fetched, &rnn, owner, steps.first);
  UnitWeights own;
  load_weights(&own, &rnn, owner);
  const int length = length_of(&rnn, owner.row);
  const bool writes_y = y && owner.real && has_unit(&rnn, 0, owner.unit);
  const long y_step = runs_backward(&rnn, direction) ? -pass.y.matrix_stride : pass.y.matrix_stride;
  const long y_start = y_index(&rnn, direction, time_of(&rnn, direction, pass.first_step), owner.row, owner.unit);
  long y_at = y_start + steps.first * y_step;
  Values values = initial_values(&rnn, owner.cell, pass.first_step + steps.first, owner.row, owner.unit);
  publish(&memory, owner, steps.first * PHASES, values.of[0]);
  const Site site = {owner.cell, direction, owner.row, owner.unit, 1};
  RowStep next_row_step;
  if (steps.first < steps.end) {
    next_row_step = fetch_row_step(&rnn, direction, pass.first_step + steps.first, owner.row, length);
  }

  for (int first = steps.first; first < steps.end; first += STAGES) {
    stage_input(&memory, fetched, owner);
    fetch_input(fetched, &rnn, owner, first + STAGES);
    barrier(CLK_LOCAL_MEM_FENCE);  // These steps' x is whole, and at first the state.
    Terms terms = input_terms(&memory, &own, owner, 0);
    for (int ahead = 0; ahead < min(steps.end - first, STAGES); ++ahead) {
      const int phase_index = (first + ahead) * PHASES;
      const RowStep row_step = next_row_step;
      const int next_step = min(first + ahead + 1, steps.end - 1);
      next_row_step = fetch_row_step(&rnn, direction, pass.first_step + next_step, owner.row, length);
      UNROLL
      for (int gate = 0; gate < FIRST_GATES; ++gate) {
        Vector* sum = &terms.of[recurrent_sum(gate)];
        *sum = dot_from(sum->x, own.recurrent[gate], operand_of(&memory, owner, phase_index), STATE_SIZE);
      }
      if (PHASES == 2) {
        const PhaseEnd end = end_phase(0, terms, &values, row_step);
        publish(&memory, owner, phase_index + 1, end.operand.of[0]);
        if (owner.real) record_phase(&rnn, site, pass.first_step + first + ahead, 0, &end);
        barrier(CLK_LOCAL_MEM_FENCE);  // The second phase's operand is whole.
        terms.of[SUMS - 1] = dot_from(0.0f, own.second, operand_of(&memory, owner, phase_index + 1), HIDDEN);
      }
      // The next step's input products fill the pauses between this one's gates.
      const Terms next = input_terms(&memory, &own, owner, ahead + 1);
      const PhaseEnd end = end_phase(PHASES - 1, terms, &values, row_step);
      publish(&memory, owner, phase_index + PHASES, end.operand.of[0]);
      if (owner.real) record_phase(&rnn, site, pass.first_step + first + ahead, PHASES - 1, &end);
      if (writes_y) store_value(y, y_at, OPERAND_TYPE, end.output.x);
      barrier(CLK_LOCAL_MEM_FENCE);  // The new state is whole, and this step's x is free.
      terms = next;
      y_at += y_step;
    }
  }
  for (int i = 0; writes_y && i < ended_count(&rnn, steps); ++i) {
    store_value(y, y_start + ended_step(steps, i) * y_step, OPERAND_TYPE, 0.0f);
  }
  barrier(CLK_GLOBAL_MEM_FENCE);  // The final states may be the initial ones, which neighbours have read too.
  if (owner.real) store_final_states(&rnn, owner.cell, owner.row, owner.unit, 1, values);
}
