// One tick of one tile of a cell: two passes of the back end's product, over the input and over the state, and then the
// gates. A tile is TILE_M batch rows by TILE_N / 3 hidden units.
//
// Needs a back end, the macros of scratch_state.cl and gates.cl, SMALL_TILE, and PROJECTED: 1 if x holds the products
// with the input weights, in f32 and packed order.
//
// A SMALL_TILE has the registers to read h0 where it lies, and to fetch its biases and old states all at once, after
// the products. A larger one starts its sums at their biases, and waits for those before each pass.

#include MAINLOOP
#include "common/k_slices.cl"
#include "rnn/scratch_state.cl"

#include "rnn/cell_order.cl"
#include "rnn/cell_tensors.cl"

#define ROW_PARTS (ITEM_VECTORS / GATES)
#define PARTS (ITEM_ROWS * ROW_PARTS)

#ifndef HAS_FEW_REGISTERS
#define HAS_FEW_REGISTERS 0
#endif

typedef union {
  TileMemory blocks;
  Vector partials[PARTIALS_SIZE(PARTS * SUMS)];
} CellMemory;

// ---- The products

INLINE void multiply_source(Pipeline* pipeline, Accumulator* sums, const Gru* gru, Bytes maps, CellTile tile,
                            bool recurrent) {
  const Moment at = tile.at;
  const int cell = cell_index(gru, at.layer, at.direction), step = step_of(at);
  Operand a = {state_tensor(gru, maps), 0, tile.first_row, gru->pass.batch, 0};
  if (recurrent) {
    a.matrix = scratch_matrix(gru, phase_of(at) ? RESET_COPY : copy_before(step), cell);
    if (SMALL_TILE && at.tick == 0) a.tensor = first_state_tensor(gru, maps);
  } else if (at.layer > 0) {
    a.matrix = scratch_matrix(gru, copy_before(step + 1), cell - 1);
  } else {
    a.tensor = input_tensor(gru, maps);
    a.matrix = x_matrix(gru, at.direction, time_of(gru, at.direction, step));
  }
  const Operand b = {weight_tensor(gru, maps), cell, tile.first_unit * GATES, gru->pass.packing.columns,
                     recurrent ? 0 : gru->pass.packing.hidden_pitch};
  multiply(pipeline, sums, a, b, recurrent || (!PROJECTED && phase_of(at) == 0) ? a.tensor.depth : 0);
}

// Returns once the input, or the state, that a tile reads is there. The strategy defines it.
typedef struct Waiter Waiter;
INLINE void await_source(Waiter* waiter, const Pipeline* pipeline, const Gru* gru, CellTile tile, bool recurrent);

typedef struct {
  Accumulator gates;              // Its candidate is that of the second pass.
  Vector first_candidate[PARTS];  // That of the first.
  bool recurrent_first;
} CellSums;

INLINE int unit_of(CellTile tile, int part) {
  return tile.first_unit + (sub_group_n() * ROW_PARTS + part % ROW_PARTS) * STRIP + item_column();
}

INLINE Vector bias_of(const Gru* gru, CellTile tile, int part, int sum) {
  const int unit = min(unit_of(tile, part), gru->pass.packing.hidden_pitch - VECTOR_SIZE);
  return load_bias(gru, cell_index(gru, tile.at.layer, tile.at.direction), sum, unit);
}

INLINE void start_sum(CellSums* sums, const Gru* gru, CellTile tile, int gate, int sum) {
  UNROLL_TILE
  for (int strip = 0; strip < ROW_PARTS; ++strip) {
    // With few registers every slice loads, since Intel's compiler spills if the load has a condition.
    Vector start = !SMALL_TILE && (k_slice() == 0 || HAS_FEW_REGISTERS) ? bias_of(gru, tile, strip, sum) : (Vector)0.0f;
    if (HAS_FEW_REGISTERS && k_slice() != 0) start = 0.0f;
    UNROLL_TILE
    for (int row = 0; row < ITEM_ROWS; ++row) write_vector(&sums->gates, row, strip * GATES + gate, start);
  }
}

INLINE void multiply_cell(Pipeline* pipeline, Waiter* waiter, CellSums* sums, const Gru* gru, Bytes maps, CellTile tile,
                          bool recurrent_first) {
  sums->recurrent_first = recurrent_first;
  start_sum(sums, gru, tile, RESET, RESET);
  start_sum(sums, gru, tile, UPDATE, UPDATE);
  UNROLL_TILE
  for (int part = 0; part < PARTS; ++part) {
    write_vector(&sums->gates, part / ROW_PARTS, part % ROW_PARTS * GATES + CANDIDATE, 0.0f);
  }
  NO_UNROLL
  for (int pass = 0; pass < 2; ++pass) {
    const bool recurrent = (pass == 0) == sums->recurrent_first;
    UNROLL_TILE
    for (int part = 0; part < PARTS; ++part) {
      sums->first_candidate[part] = read_vector(&sums->gates, part / ROW_PARTS, part % ROW_PARTS * GATES + CANDIDATE);
    }
    start_sum(sums, gru, tile, CANDIDATE, recurrent ? RECURRENT_CANDIDATE : INPUT_CANDIDATE);
    await_source(waiter, pipeline, gru, tile, recurrent);
    multiply_source(pipeline, &sums->gates, gru, maps, tile, recurrent);
  }
}

// ---- The gates

INLINE Vector partial_sum(const CellSums* sums, int part, int sum) {
  const Vector last = read_vector(&sums->gates, part / ROW_PARTS, part % ROW_PARTS * GATES + min(sum, CANDIDATE));
  if (sum < INPUT_CANDIDATE) return last;
  return (sum == RECURRENT_CANDIDATE) == sums->recurrent_first ? VECTOR_AT(sums->first_candidate, PARTS, part) : last;
}

INLINE int row_of(CellTile tile, int part) { return tile.first_row + item_row(part / ROW_PARTS); }

INLINE bool exists(const Gru* gru, CellTile tile, int part) {
  return part < PARTS && row_of(tile, part) < gru->pass.batch && unit_of(tile, part) < gru->pass.packing.hidden;
}

INLINE Vector old_state(const Gru* gru, CellTile tile, int part) {
  if (!exists(gru, tile, part)) return 0.0f;
  const int row = row_of(tile, part), unit = unit_of(tile, part);
  if (SMALL_TILE && step_of(tile.at) == 0)
    return load_h0(gru, cell_index(gru, tile.at.layer, tile.at.direction), row, unit);
  return load_state(gru, tile.at, row, unit);
}

INLINE Vector projected_input(const Gru* gru, CellTile tile, int part, int gate) {
  const int matrix = x_matrix(gru, tile.at.direction, time_of(gru, tile.at.direction, step_of(tile.at)));
  const long index = index_in(gru->pass.x, matrix, row_of(tile, part)) + packed_column(gate, unit_of(tile, part));
  return load_vector(gru->x, index, F32, VECTOR_SIZE, true);
}

// An old state is asked for a turn before its use, once there are registers to spare.
INLINE bool is_fetched_ahead(int turn) { return turn > (SMALL_TILE ? 0 : 1); }

INLINE void finish_cell(const CellSums* sums, local Vector* partials, const Gru* gru, CellTile tile) {
  if (K_SLICES > 1) {
    UNROLL_TILE
    for (int i = 0; i < PARTS * SUMS; ++i) share_partial(partials, i, partial_sum(sums, i / SUMS, i % SUMS));
    barrier(CLK_LOCAL_MEM_FENCE);  // Every slice's sums are there.
  }
  Vector next_state = 0.0f;
  GateSums biases;
  UNROLL_TILE
  for (int turn = 0; turn < OWNED_PARTS(PARTS); ++turn) {
    const int part = owned_part(turn);
    const Vector state = is_fetched_ahead(turn) ? next_state : old_state(gru, tile, part);
    if (is_fetched_ahead(turn + 1)) next_state = old_state(gru, tile, owned_part(turn + 1));
    UNROLL
    for (int sum = 0; sum < SUMS; ++sum) {
      if (SMALL_TILE && (turn == 0 || ROW_PARTS > 1)) biases.of[sum] = bias_of(gru, tile, part, sum);
    }
    if (!exists(gru, tile, part)) continue;
    GateSums totals;
    UNROLL
    for (int sum = 0; sum < SUMS; ++sum) {
      totals.of[sum] = total_of(partials, part * SUMS + sum, partial_sum(sums, turn, sum));
      if (SMALL_TILE) totals.of[sum] += biases.of[sum];
      if (PROJECTED && sum != RECURRENT_CANDIDATE) totals.of[sum] += projected_input(gru, tile, part, sum);
    }
    advance_state(gru, tile.at, row_of(tile, part), unit_of(tile, part), totals, state);
  }
}
