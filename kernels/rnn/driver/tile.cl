// One phase of one tile of a cell: two passes of the tile product, over the input and over the state, and then the
// phase's end. A tile is TILE_M batch rows by TILE_UNITS hidden units.
//
// Needs the macros of scratch_state.cl; PROJECTED: 1 if x holds the products with the input weights, in f32 and packed
// order; WEIGHTS_EXCEED_CACHE; and SMALL_TILE.
//
// A SMALL_TILE has the registers to read h0 where it lies, and to fetch its biases and old states all at once, after
// the products. A larger one starts its sums at their biases, and waits for those before each pass.

#include MAINLOOP

#include "common/k_slices.cl"
#include "rnn/driver/tile_order.cl"
#include "rnn/driver/tile_tensors.cl"

#define ROW_PARTS (ITEM_VECTORS / GATES)
#define PARTS (ITEM_ROWS * ROW_PARTS)
#define LAST_GATE (GATES - 1)
#define KEEPS_APART (SUMS > GATES)

#ifndef HAS_FEW_REGISTERS
#define HAS_FEW_REGISTERS 0
#endif

typedef union {
  TileMemory blocks;
  Vector partials[PARTIALS_SIZE(PARTS * SUMS)];
} CellMemory;

// ---- The products

INLINE void multiply_source(Pipeline* pipeline, Accumulator* sums, const Rnn* rnn, Bytes maps, CellTile tile,
                            bool recurrent) {
  const Moment at = tile.at;
  const RnnPacking packing = rnn->pass.packing;
  const int cell = cell_index(rnn, at.layer, at.direction), step = step_of(at);
  Operand a = {state_tensor(rnn, maps), 0, tile.first_row, rnn->pass.batch, 0};
  int first_k = packing.input_start, depth = packing.state_size;
  if (recurrent && phase_of(at) == 1) {
    a.matrix = scratch_matrix(rnn, SECOND_COPY, cell);
    first_k = packing.second_start;
    if (!BACKWARD) depth = has_unit(rnn, 0, tile.first_unit) ? packing.hidden : 0;
  } else if (recurrent) {
    a.matrix = scratch_matrix(rnn, copy_before(step), cell);
    first_k = 0;
    if (BACKWARD) depth = has_unit(rnn, 0, tile.first_unit) ? OPERANDS * units_of(rnn) : 0;
    if (SMALL_TILE && at.phase_index == 0) a.tensor = first_state_tensor(rnn, maps);
  } else if (at.layer > 0) {
    a.matrix = scratch_matrix(rnn, output_copy(step), cell - 1);
  } else {
    a.tensor = input_tensor(rnn, maps);
    a.matrix = x_matrix(rnn, at.direction, time_of(rnn, at.direction, step));
    depth = rnn->pass.input;
  }
  if (!recurrent && (PROJECTED || BACKWARD || phase_of(at) == 1)) depth = 0;
  Operand b = {weight_tensor(rnn, maps), cell, tile.first_unit * GATES, packing.columns, first_k};
  // Where the weights exceed the cache, it is kept for the recurrent ones, since the next step waits for their product.
  b.evict_first = WEIGHTS_EXCEED_CACHE && !recurrent && row_tiles(rnn) == 1;
  // A second phase uses only the last gate's product.
  b.unused_lines = phase_of(at) == 1 ? LAST_GATE * STRIP : 0;
  multiply(pipeline, sums, a, b, depth);
}

// Returns once the input, or the state, that a tile reads is there. The driver defines it.
typedef struct Waiter Waiter;
INLINE void await_source(Waiter* waiter, const Pipeline* pipeline, const Rnn* rnn, CellTile tile, bool recurrent);

typedef struct {
  Accumulator gates;
  Vector first_pass[PARTS];  // With KEEPS_APART, the last gate's sums of the first pass. `gates` has the second's.
  bool recurrent_first;
} CellSums;

INLINE int unit_of(CellTile tile, int part) {
  return tile.first_unit + (sub_group_n() * ROW_PARTS + part % ROW_PARTS) * STRIP + item_column();
}

INLINE Vector bias_of(const Rnn* rnn, CellTile tile, int part, int sum) {
  const int unit = min(unit_of(tile, part), rnn->pass.packing.hidden_pitch - VECTOR_SIZE);
  const Vector bias = load_term(rnn, cell_index(rnn, tile.at.layer, tile.at.direction), sum, unit);
  return phase_of(tile.at) == 0 ? bias : (Vector)0.0f;
}

INLINE void start_sum(CellSums* sums, const Rnn* rnn, CellTile tile, int gate, int sum) {
  UNROLL_TILE
  for (int strip = 0; strip < ROW_PARTS; ++strip) {
    // With few registers every slice loads, since the compiler spills if the load has a condition.
    Vector start = !SMALL_TILE && (k_slice() == 0 || HAS_FEW_REGISTERS) ? bias_of(rnn, tile, strip, sum) : (Vector)0.0f;
    if (HAS_FEW_REGISTERS && k_slice() != 0) start = 0.0f;
    UNROLL_TILE
    for (int row = 0; row < ITEM_ROWS; ++row) write_vector(&sums->gates, row, strip * GATES + gate, start);
  }
}

INLINE Vector gate_sum(const CellSums* sums, int part, int gate) {
  return read_vector(&sums->gates, part / ROW_PARTS, part % ROW_PARTS * GATES + gate);
}

INLINE void multiply_cell(Pipeline* pipeline, Waiter* waiter, CellSums* sums, const Rnn* rnn, Bytes maps, CellTile tile,
                          bool recurrent_first) {
  sums->recurrent_first = recurrent_first;
  UNROLL
  for (int gate = 0; gate < GATES - KEEPS_APART; ++gate) start_sum(sums, rnn, tile, gate, gate);
  UNROLL_TILE
  for (int part = 0; part < KEEPS_APART * PARTS; ++part) {
    write_vector(&sums->gates, part / ROW_PARTS, part % ROW_PARTS * GATES + LAST_GATE, 0.0f);
  }
  NO_UNROLL
  for (int pass = 0; pass < 2; ++pass) {
    const bool recurrent = (pass == 0) == sums->recurrent_first;
    if (KEEPS_APART) {
      UNROLL_TILE
      for (int part = 0; part < PARTS; ++part) sums->first_pass[part] = gate_sum(sums, part, LAST_GATE);
      start_sum(sums, rnn, tile, LAST_GATE, recurrent ? SUMS - 1 : LAST_GATE);
    }
    await_source(waiter, pipeline, rnn, tile, recurrent);
    multiply_source(pipeline, &sums->gates, rnn, maps, tile, recurrent);
  }
}

// ---- The phase's end

INLINE Vector partial_sum(const CellSums* sums, int part, int sum) {
  const Vector last = gate_sum(sums, part, min(sum, LAST_GATE));
  if (!KEEPS_APART || sum < LAST_GATE) return last;
  return (sum == SUMS - 1) == sums->recurrent_first ? VECTOR_AT(sums->first_pass, PARTS, part) : last;
}

INLINE int row_of(CellTile tile, int part) { return tile.first_row + item_row(part / ROW_PARTS); }

INLINE bool exists(const Rnn* rnn, CellTile tile, int part) {
  return part < PARTS && row_of(tile, part) < rnn->pass.batch && unit_of(tile, part) < units_of(rnn);
}

INLINE Values old_values(const Rnn* rnn, CellTile tile, int part) {
  if (!exists(rnn, tile, part)) return (Values){{(Vector)0.0f}};
  const int row = row_of(tile, part), unit = unit_of(tile, part);
  if (SMALL_TILE && tile.at.phase_index == 0) {
    return initial_values(rnn, cell_index(rnn, tile.at.layer, tile.at.direction), 0, row, unit);
  }
  return load_values(rnn, tile.at, row, unit);
}

// Old values are asked for an iteration before their use, once there are registers to spare.
INLINE bool is_fetched_ahead(int iteration) { return iteration > (SMALL_TILE ? 0 : 1); }

INLINE void finish_cell(const CellSums* sums, local Vector* partials, const Rnn* rnn, CellTile tile) {
  if (K_SLICES > 1) {
    UNROLL_TILE
    for (int i = 0; i < PARTS * SUMS; ++i) share_partial(partials, i, partial_sum(sums, i / SUMS, i % SUMS));
    barrier(CLK_LOCAL_MEM_FENCE);  // Every slice's sums are there.
  }
  Values next_values = {{(Vector)0.0f}};
  Terms biases;
  UNROLL_TILE
  for (int iteration = 0; iteration < OWNED_PARTS(PARTS); ++iteration) {
    const int part = owned_part(iteration);
    const Values values = is_fetched_ahead(iteration) ? next_values : old_values(rnn, tile, part);
    if (is_fetched_ahead(iteration + 1)) next_values = old_values(rnn, tile, owned_part(iteration + 1));
    UNROLL
    for (int sum = 0; sum < SUMS; ++sum) {
      if (SMALL_TILE && (iteration == 0 || ROW_PARTS > 1)) biases.of[sum] = bias_of(rnn, tile, part, sum);
    }
    if (!exists(rnn, tile, part)) continue;
    Terms totals;
    UNROLL
    for (int sum = 0; sum < SUMS; ++sum) {
      totals.of[sum] = total_of(partials, part * SUMS + sum, partial_sum(sums, iteration, sum));
      if (SMALL_TILE) totals.of[sum] += biases.of[sum];
      if (PROJECTED && sum < GATES && phase_of(tile.at) == 0) {
        totals.of[sum] +=
            projected_input(rnn, tile.at.direction, step_of(tile.at), row_of(tile, part), sum, unit_of(tile, part));
      }
    }
    advance_state(rnn, tile.at, row_of(tile, part), unit_of(tile, part), totals, values);
  }
}
