// The tile product for CPUs. A work-group is one work-item, which sweeps each block with a tile of vector registers.
// An operand is read where it lies if its layout suits that sweep, and is otherwise copied into float panels first.
//
// Needs REGISTER_ROWS and REGISTER_RUNS: the size of that tile, which divides the work-group's; and B_IN_PANELS: 1 if B
// lies as [strip][k][column].

#define RUN 16

// PoCL gives its first thread up to half of the work-groups at once, and smaller shares after that. A ragged product's
// empty tiles come last, so counting down puts them in that first share, which the later ones can then even out.
#define WORK_GROUP_NUMBER (get_num_groups(0) - 1 - get_group_id(0))

#define HAS_OWN_SIGMOIDS
#include "backend/standard.cl"

#include "backend/series_sigmoids.cl"
#include "common/storage.cl"
#include "common/sub_groups.cl"

#include "common/operand.cl"

#define ITEM_ROWS TILE_M
#define ITEM_RUNS (TILE_N / RUN)
#define UNROLL_TILE NO_UNROLL

#define A_IN_PLACE (OPERAND_TYPE == F32 && A_K_MAJOR && !A_GATHERED)
// Widening 16-bit panels ahead pays only if they are swept many times.
#define B_IN_PLACE (B_IN_PANELS && (OPERAND_TYPE == F32 || TILE_M <= 4 * REGISTER_ROWS))

typedef struct {
  Run a[REGISTER_ROWS][TILE_K / RUN];
  Run b[TILE_K][ITEM_RUNS];
} TileMemory;

#include "backend/one_role.cl"
#include "backend/plain_sums.cl"

INLINE int item_row(int row) { return row; }
INLINE int item_column(void) { return 0; }

// Part of the product's depth.
typedef struct {
  Operand a, b;
  int first_k, depth;
  ConstBytes panels[ITEM_RUNS];  // With B_IN_PANELS, where each run's panel starts.
} Block;

#define CACHE_LINE 64

// The built-in takes any address. Runtimes that compile by way of SPIR do not have it.
INLINE void prefetch_line(ConstBytes address) {
#if defined(__x86_64__) || defined(__aarch64__)
  __builtin_prefetch(address);
#endif
}

// The hardware follows a row only once it has missed a few times.
INLINE void prefetch_a(const Block* block, int first_row) {
  const int bytes = min(block->depth * OPERAND_SIZE, 8 * CACHE_LINE);
  for (int row = first_row; row < first_row + REGISTER_ROWS; ++row) {
    const long start = element_index(block->a, SIDE_A, find_line(block->a, SIDE_A, row), block->first_k);
    for (int byte = 0; byte < bytes; byte += CACHE_LINE)
      prefetch_line(block->a.tensor.data + start * OPERAND_SIZE + byte);
  }
}

// Up to `count` values that are neighbours in memory, starting at a line and a depth.
INLINE Run load_neighbours(Operand operand, Side side, Line line, int k, int count) {
  if (line.remaining <= 0) return 0.0f;
  return load_run(operand.tensor.data, element_index(operand, side, line, k), OPERAND_TYPE, count, false);
}

INLINE Run load_panel(const Block* block, int run, long k) {
  return load_run(block->panels[run], (block->first_k + k) * RUN, OPERAND_TYPE, RUN, true);
}

INLINE void pack_a(local TileMemory* memory, const Block* block, int first_row) {
  for (int row = 0; row < REGISTER_ROWS; ++row) {
    const Line line = find_line(block->a, SIDE_A, first_row + row);
    if (A_K_MAJOR) {
      for (int k = 0; k < block->depth; k += RUN) {
        memory->a[row][k / RUN] = load_neighbours(block->a, SIDE_A, line, block->first_k + k, block->depth - k);
      }
    } else {
      for (int k = 0; k < block->depth; ++k) {
        ((local float*)memory->a[row])[k] = load_neighbours(block->a, SIDE_A, line, block->first_k + k, 1).s0;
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

INLINE void pack_b_rows(local TileMemory* memory, const Block* block) {
  for (int k = 0; k < block->depth; ++k) {
    UNROLL
    for (int run = 0; run < ITEM_RUNS; ++run) {
      const Line line = find_line(block->b, SIDE_B, run * RUN);
      memory->b[k][run] = B_IN_PANELS ? load_panel(block, run, k)
                                      : load_neighbours(block->b, SIDE_B, line, block->first_k + k, line.remaining);
    }
  }
}

INLINE void pack_b_columns(local TileMemory* memory, const Block* block) {
  const Operand b = block->b;
  for (int run = 0; run < ITEM_RUNS; ++run) {
    const Line first = find_line(b, SIDE_B, run * RUN);
    for (int k = 0; k < block->depth; k += RUN) {
      const long start = element_index(b, SIDE_B, first, block->first_k + k);
      Run square[RUN];
      if (first.remaining >= RUN && block->depth - k >= RUN) {
        UNROLL
        for (int i = 0; i < RUN; ++i) {
          square[i] = load_run(b.tensor.data, start + i * b.tensor.stride, OPERAND_TYPE, RUN, false);
          prefetch_line(b.tensor.data + (start + (i + RUN) * b.tensor.stride) * OPERAND_SIZE);
        }
      } else {
        // The panel holds the edge meanwhile, so that `square` has only constant indices and stays in registers.
        NO_UNROLL
        for (int i = 0; i < RUN; ++i) {
          const Line line = {first.index + i, first.remaining - i};
          memory->b[k + i][run] = load_neighbours(b, SIDE_B, line, block->first_k + k, block->depth - k);
        }
        UNROLL
        for (int i = 0; i < RUN; ++i) square[i] = memory->b[k + i][run];
      }
      transpose(square);
      UNROLL
      for (int i = 0; i < RUN; ++i) memory->b[k + i][run] = square[i];
    }
  }
}

// `rows` and `runs` are constants, up to REGISTER_ROWS and REGISTER_RUNS.
INLINE void sweep(Accumulator* sums, local const TileMemory* memory, const Block* block, int first_row, int first_run,
                  int rows, int runs) {
  const Operand a = block->a;
  global const float* a_rows[REGISTER_ROWS];
  Run registers[REGISTER_ROWS][REGISTER_RUNS];
  UNROLL
  for (int row = 0; row < REGISTER_ROWS; ++row) {
    const Line line = {min(a.first + first_row + row, a.end - 1), 1};
    a_rows[row] = (global const float*)a.tensor.data + element_index(a, SIDE_A, line, block->first_k);
    UNROLL
    for (int run = 0; run < REGISTER_RUNS; ++run)
      registers[row][run] = sums->runs[run_index(first_row + row, first_run + run)];
  }
  for (long k = 0; k < block->depth; ++k) {
    Run columns[REGISTER_RUNS];
    UNROLL
    for (int run = 0; run < REGISTER_RUNS; ++run) {
      columns[run] = B_IN_PLACE ? load_panel(block, first_run + run, k) : memory->b[k][first_run + run];
    }
    UNROLL
    for (int row = 0; row < REGISTER_ROWS; ++row) {
      const Run factor = A_IN_PLACE ? a_rows[row][k] : ((local const float*)memory->a[row])[k];
      UNROLL
      for (int run = 0; run < REGISTER_RUNS; ++run) {
        if (row < rows && run < runs) registers[row][run] = fma(factor, columns[run], registers[row][run]);
      }
    }
  }
  UNROLL
  for (int i = 0; i < REGISTER_ROWS * REGISTER_RUNS; ++i) {
    const int row = i / REGISTER_RUNS, run = i % REGISTER_RUNS;
    if (row < rows && run < runs) sums->runs[run_index(first_row + row, first_run + run)] = registers[row][run];
  }
}

// At an edge, half the width or a third or two thirds of the height may be enough for the rows and runs that are left.
INLINE void sweep_within(Accumulator* sums, local const TileMemory* memory, const Block* block, int row, int run,
                         int rows_left, int runs_left) {
  if (!B_IN_PANELS && runs_left <= REGISTER_RUNS / 2) {
    sweep(sums, memory, block, row, run, REGISTER_ROWS, REGISTER_RUNS / 2);
  } else if (rows_left > 2 * REGISTER_ROWS / 3) {
    sweep(sums, memory, block, row, run, REGISTER_ROWS, REGISTER_RUNS);
  } else if (rows_left > REGISTER_ROWS / 3) {
    sweep(sums, memory, block, row, run, 2 * REGISTER_ROWS / 3, REGISTER_RUNS);
  } else {
    sweep(sums, memory, block, row, run, REGISTER_ROWS / 3, REGISTER_RUNS);
  }
}

INLINE void multiply(Multiplier* multiplier, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = multiplier->memory;
  const int rows = min(a.end - a.first, TILE_M);
  const int runs = B_PAIRED ? ITEM_RUNS : CEIL_DIV(min(b.end - b.first, TILE_N), RUN);
  Block block = {a, b};
  UNROLL
  for (int run = 0; run < ITEM_RUNS; ++run) {
    // Runs past the last panel repeat it.
    const long column = min(b.first + run * RUN, b.end - RUN);
    block.panels[run] = b.tensor.data + (element_index(b, SIDE_B, (Line){0, 1}, 0) + column * depth) * OPERAND_SIZE;
  }
  for (; block.first_k < depth; block.first_k += TILE_K) {
    block.depth = min(depth - block.first_k, TILE_K);
    if (B_K_MAJOR) {
      pack_b_columns(memory, &block);
    } else if (!B_IN_PLACE) {
      pack_b_rows(memory, &block);
    }
    for (int row = 0; row < rows; row += REGISTER_ROWS) {
      if (!A_IN_PLACE) pack_a(memory, &block, row);
      if (A_K_MAJOR && !A_GATHERED && row + REGISTER_ROWS < rows) prefetch_a(&block, row + REGISTER_ROWS);
      for (int run = 0; run < ITEM_RUNS && run < runs; run += REGISTER_RUNS) {
        sweep_within(sums, memory, &block, row, run, rows - row, runs - run);
      }
    }
  }
}
