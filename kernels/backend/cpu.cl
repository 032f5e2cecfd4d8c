// The tile product for CPUs. A work-group is one work-item, which copies blocks into float panels that fit its cache
// and sweeps them with a tile of vector registers.
//
// Needs REGISTER_RUNS: how many runs the vector registers can accumulate.

#define RUN 16
#include "backend/standard.cl"
#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "common/operand.cl"

#define ITEM_ROWS TILE_M
#define ITEM_RUNS (TILE_N / RUN)
#define UNROLL_TILE NO_UNROLL

#define REGISTER_ROWS SMALLER(LARGER(REGISTER_RUNS / ITEM_RUNS, 1), TILE_M)

typedef struct {
  Run a[REGISTER_ROWS][TILE_K / RUN];
  Run b[TILE_K][ITEM_RUNS];
} TileMemory;

#include "backend/one_role.cl"

typedef struct {
  Run runs[ITEM_ROWS][ITEM_RUNS];
} Accumulator;

INLINE int item_row(int row) { return row; }
INLINE int item_column(void) { return 0; }
INLINE Run read_run(const Accumulator* sums, int row, int run) { return sums->runs[row][run]; }
INLINE void write_run(Accumulator* sums, int row, int run, Run value) { sums->runs[row][run] = value; }
INLINE Run in_column_order(Run run) { return run; }

// Up to `count` values that are neighbours in memory, starting at a line and a depth.
INLINE Run load_neighbours(Operand operand, Side side, Line line, int k, int count) {
  if (line.remaining <= 0) return 0.0f;
  return load_run(operand.tensor.data, element_index(operand, side, line, k), OPERAND_TYPE, count, false);
}

INLINE void pack_a(local TileMemory* memory, Operand a, int first_row, int first_k, int depth) {
  for (int row = 0; row < REGISTER_ROWS; ++row) {
    const Line line = find_line(a, SIDE_A, first_row + row);
    if (A_K_MAJOR) {
      for (int k = 0; k < depth; k += RUN) {
        memory->a[row][k / RUN] = load_neighbours(a, SIDE_A, line, first_k + k, depth - k);
      }
    } else {
      for (int k = 0; k < depth; ++k) {
        ((local float*)memory->a[row])[k] = load_neighbours(a, SIDE_A, line, first_k + k, 1).s0;
      }
    }
  }
}

// Four perfect shuffles transpose 16 vectors of 16.
INLINE void transpose(Run* square) {
  UNROLL
  for (int round = 0; round < 4; ++round) {
    Run next[RUN];
    UNROLL
    for (int i = 0; i < RUN / 2; ++i) {
      next[i] = (Run)(square[2 * i].even, square[2 * i + 1].even);
      next[i + RUN / 2] = (Run)(square[2 * i].odd, square[2 * i + 1].odd);
    }
    UNROLL
    for (int i = 0; i < RUN; ++i) square[i] = next[i];
  }
}

INLINE void pack_b(local TileMemory* memory, Operand b, int first_k, int depth) {
  if (!B_K_MAJOR) {
    for (int k = 0; k < depth; ++k) {
      UNROLL
      for (int run = 0; run < ITEM_RUNS; ++run) {
        const Line line = find_line(b, SIDE_B, run * RUN);
        memory->b[k][run] = load_neighbours(b, SIDE_B, line, first_k + k, line.remaining);
      }
    }
    return;
  }
  for (int run = 0; run < ITEM_RUNS; ++run) {
    for (int k = 0; k < depth; k += RUN) {
      Run square[RUN];
      for (int i = 0; i < RUN; ++i) {
        square[i] = load_neighbours(b, SIDE_B, find_line(b, SIDE_B, run * RUN + i), first_k + k, depth - k);
      }
      transpose(square);
      UNROLL
      for (int i = 0; i < RUN; ++i) memory->b[k + i][run] = square[i];
    }
  }
}

INLINE void multiply_panels(Accumulator* sums, local const TileMemory* memory, int first_row, int depth) {
  Run registers[REGISTER_ROWS][ITEM_RUNS];
  UNROLL
  for (int i = 0; i < REGISTER_ROWS * ITEM_RUNS; ++i) {
    registers[i / ITEM_RUNS][i % ITEM_RUNS] = sums->runs[first_row + i / ITEM_RUNS][i % ITEM_RUNS];
  }
  for (int k = 0; k < depth; ++k) {
    UNROLL
    for (int row = 0; row < REGISTER_ROWS; ++row) {
      const Run factor = ((local const float*)memory->a[row])[k];
      UNROLL
      for (int run = 0; run < ITEM_RUNS; ++run) {
        registers[row][run] = fma(factor, memory->b[k][run], registers[row][run]);
      }
    }
  }
  UNROLL
  for (int i = 0; i < REGISTER_ROWS * ITEM_RUNS; ++i) {
    sums->runs[first_row + i / ITEM_RUNS][i % ITEM_RUNS] = registers[i / ITEM_RUNS][i % ITEM_RUNS];
  }
}

INLINE void multiply(Multiplier* multiplier, Accumulator* sums, Operand a, Operand b, int depth) {
  const int rows = min(a.end - a.first, TILE_M);
  for (int k = 0; k < depth; k += TILE_K) {
    const int block_depth = min(depth - k, TILE_K);
    pack_b(multiplier->memory, b, k, block_depth);
    for (int row = 0; row < rows; row += REGISTER_ROWS) {
      pack_a(multiplier->memory, a, row, k, block_depth);
      multiply_panels(sums, multiplier->memory, row, block_depth);
    }
  }
}
