// The sequence strategy for the smallest cells, on any device. Each work-item owns one hidden unit of one batch row,
// with its weights in private memory, and the state goes round through local memory. A step then takes little more than
// the latency of its gates.
//
// Needs HIDDEN, INPUT, TILE_M: the rows of a work-group, B_K_MAJOR, a back end's arithmetic for runs of 2 (of which
// only the first is used), and STAGES: the steps of x that are fetched at a time.

#include ARCH
#include "common/storage.cl"
#include "rnn/pass.cl"

#include "rnn/gates.cl"

#define WORK_GROUP_SIZE (TILE_M * HIDDEN)
#define QUADS(width) CEIL_DIV(width, 4)
#define FETCHED CEIL_DIV(STAGES* INPUT, HIDDEN)

typedef struct {
  float4 state[2][TILE_M][QUADS(HIDDEN)];
  float4 input[TILE_M][STAGES + 1][QUADS(INPUT)];  // The last is room to read one step too far.
} SmallMemory;

typedef struct {
  float input[GATES][INPUT], recurrent[GATES][HIDDEN], bias[SUMS];
} UnitWeights;

typedef struct {
  int direction, cell, unit;
  int row, tile_row;
  bool real;  // Rows past the batch repeat its last, and store nothing.
} Owner;

INLINE float packed_weight(const Gru* gru, Owner owner, int gate, int k) {
  const GruPacking packing = gru->pass.packing;
  const long in_cell = packed_index(packing, B_K_MAJOR, packed_column(gate, owner.unit), k);
  return load_value(gru->weights, (long)owner.cell * packing.columns * packing.depth + in_cell, OPERAND_TYPE);
}

INLINE void load_weights(UnitWeights* weights, const Gru* gru, Owner owner) {
  UNROLL
  for (int gate = 0; gate < GATES; ++gate) {
    UNROLL
    for (int k = 0; k < HIDDEN; ++k) weights->recurrent[gate][k] = packed_weight(gru, owner, gate, k);
    UNROLL
    for (int k = 0; k < INPUT; ++k)
      weights->input[gate][k] = packed_weight(gru, owner, gate, gru->pass.packing.hidden_pitch + k);
  }
  UNROLL
  for (int sum = 0; sum < SUMS; ++sum) {
    const Vector pair = load_bias(gru, owner.cell, sum, owner.unit & ~1);
    weights->bias[sum] = owner.unit % 2 ? pair.y : pair.x;
  }
}

INLINE float dot_from(float sum, const float* weights, local const float4* values, int width) {
  UNROLL
  for (int quad = 0; quad < QUADS(width); ++quad) {
    const float4 four = values[quad];
    const float each[4] = {four.x, four.y, four.z, four.w};
    UNROLL
    for (int i = 0; i < 4; ++i) {
      if (4 * quad + i < width) sum = fma(weights[4 * quad + i], each[i], sum);
    }
  }
  return sum;
}

// The work-items of a row share out its x for STAGES steps. They hold the bits as loaded, since converting them would
// wait for the loads.
INLINE void fetch_input(uint* fetched, const Gru* gru, Owner owner, int first_step) {
  const int time = time_of(gru, owner.direction, gru->pass.first_step + first_step);
  const long start = index_in(gru->pass.x, x_matrix(gru, owner.direction, time), owner.row);
  const long stride = runs_backward(gru, owner.direction) ? -gru->pass.x.matrix_stride : gru->pass.x.matrix_stride;
  UNROLL
  for (int i = 0; i < FETCHED; ++i) {
    const int ahead = (uint)(i * HIDDEN + owner.unit) / INPUT, k = (uint)(i * HIDDEN + owner.unit) % INPUT;
    const long index = start + ahead * stride + k;
    fetched[i] = 0;
    if (ahead < STAGES && first_step + ahead < gru->pass.steps && k < gru->pass.input) {
      fetched[i] = load_bits(gru->x, index, OPERAND_TYPE);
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

INLINE GateSums input_sums(local const SmallMemory* memory, const UnitWeights* weights, Owner owner, int ahead) {
  GateSums sums;
  UNROLL
  for (int gate = 0; gate < GATES; ++gate) {
    sums.of[gate] = dot_from(weights->bias[gate], weights->input[gate], memory->input[owner.tile_row][ahead], INPUT);
  }
  sums.of[RECURRENT_CANDIDATE] = weights->bias[RECURRENT_CANDIDATE];
  return sums;
}

INLINE void publish(local SmallMemory* memory, Owner owner, int tick, float value) {
  ((local float*)memory->state[tick & 1][owner.tile_row])[owner.unit] = value;
}

INLINE void add_recurrent(GateSums* sums, local const SmallMemory* memory, const UnitWeights* weights, Owner owner,
                          int tick, int gate) {
  Vector* sum = &sums->of[gate == CANDIDATE ? RECURRENT_CANDIDATE : gate];
  *sum = dot_from(sum->x, weights->recurrent[gate], memory->state[tick & 1][owner.tile_row], HIDDEN);
}

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void small(GRU_PARAMETERS) {
  local SmallMemory memory;
  const Gru gru = GRU_FROM_PARAMETERS;
  const int direction = (int)get_group_id(0) % pass.packing.directions, tile_row = item_id() / HIDDEN;
  const int row = (int)get_group_id(0) / pass.packing.directions * TILE_M + tile_row;
  const Owner owner = {direction,          cell_index(&gru, 0, direction),
                       item_id() % HIDDEN, min(row, pass.batch - 1),
                       tile_row,           row < pass.batch};

  uint fetched[FETCHED];
  fetch_input(fetched, &gru, owner, 0);
  UnitWeights own;
  load_weights(&own, &gru, owner);
  const int length = length_of(&gru, owner.row), onward = runs_backward(&gru, direction) ? -1 : 1;
  const bool writes_y = y && owner.real;
  int time = time_of(&gru, direction, pass.first_step);
  long y_at = y_index(&gru, direction, time, owner.row, owner.unit);
  float state = load_h0(&gru, owner.cell, owner.row, owner.unit).x;
  publish(&memory, owner, 0, state);

  for (int first = 0; first < pass.steps; first += STAGES) {
    stage_input(&memory, fetched, owner);
    fetch_input(fetched, &gru, owner, first + STAGES);
    barrier(CLK_LOCAL_MEM_FENCE);  // These steps' x is whole, and at first the state.
    GateSums sums = input_sums(&memory, &own, owner, 0);
    for (int ahead = 0; ahead < min(pass.steps - first, STAGES); ++ahead) {
      const int tick = (first + ahead) * PHASES;
      const float attention = attention_at(&gru, time, owner.row);
      add_recurrent(&sums, &memory, &own, owner, tick, RESET);
      add_recurrent(&sums, &memory, &own, owner, tick, UPDATE);
      if (PHASES == 2) {
        publish(&memory, owner, tick + 1, gru_gates(sums, state, attention).reset.x * state);
        barrier(CLK_LOCAL_MEM_FENCE);  // r * h is whole.
      }
      add_recurrent(&sums, &memory, &own, owner, tick + PHASES - 1, CANDIDATE);
      // The next step's input products fill the pauses between this one's gates.
      const GateSums next = input_sums(&memory, &own, owner, ahead + 1);
      const float stepped = gru_gates(sums, state, attention).state.x;
      state = time < length ? stepped : state;
      publish(&memory, owner, tick + PHASES, state);
      if (writes_y) store_value(y, y_at, OPERAND_TYPE, time < length ? stepped : 0.0f);
      barrier(CLK_LOCAL_MEM_FENCE);  // The new state is whole, and this step's x is free.
      sums = next;
      time += onward;
      y_at += onward * pass.y.matrix_stride;
    }
  }
  barrier(CLK_GLOBAL_MEM_FENCE);  // h_n may be h0, which neighbours have read too.
  if (owner.real) store_h_n(&gru, owner.cell, owner.row, owner.unit, 1, state);
}
