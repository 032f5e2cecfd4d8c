// The main loop for CPUs, which sweeps each block with the multiplier's tile of registers. An operand is read where it
// lies if its layout suits that sweep, and is otherwise packed into float panels first.
//
// Needs TILE_K, B_TYPE and B_IN_PANELS: 1 if a dense B lies as [strip][k][column].

// PoCL gives its first thread up to half of the work-groups at once, and smaller shares after that. A ragged product's
// empty tiles come last, so counting down puts them in that first share, which the later ones can then even out.
#define WORK_GROUP_NUMBER (get_num_groups(0) - 1 - get_group_id(0))

#include MULTIPLIER
#include "format/operand.cl"
#include "mainloop/one_role.cl"

#define A_IN_PLACE (A_TYPE == F32 && A_K_MAJOR && !A_GATHERED)
// Widening 16-bit panels ahead pays only if they are swept many times.
#define B_IN_PLACE (B_IN_PANELS && (B_TYPE == F32 || TILE_M <= 4 * REGISTER_ROWS))

// Where nothing is packed, local memory does not limit a block.
#define BLOCK_DEPTH (A_IN_PLACE && B_IN_PLACE ? 256 : TILE_K)
// A single sweep reads steadily, and then the hardware prefetches better.
#define PREFETCHES_B (B_IN_PLACE && TILE_M > REGISTER_ROWS)

// Part of the product's depth.
typedef struct {
  Operand a, b;
  int first_k, depth;
  int height;                       // Of the sweeps at hand, which may multiply more rows than that.
  ConstBytes panels[ITEM_VECTORS];  // With B_IN_PANELS, where each vector's panel starts.
  // Each sweep down the rows asks for a share of the next block: so many bytes on in a panel, and so many for each k.
  long ahead, ahead_step;
} Block;

// The hardware follows a row only once it has missed a few times.
INLINE void prefetch_a(const Block* block, int first_row) {
  const int bytes = min(block->depth * SIZE_OF(A_TYPE), 8 * CACHE_LINE);
  for (int row = first_row; row < first_row + REGISTER_ROWS; ++row) {
    const long start = element_index(block->a, TRAITS_A, find_line(block->a, TRAITS_A, row), block->first_k);
    for (int byte = 0; byte < bytes; byte += CACHE_LINE)
      prefetch_line(block->a.tensor.data + start * SIZE_OF(A_TYPE) + byte);
  }
}

// Up to `count` values that are neighbours in memory, starting at a line and a depth.
INLINE Vector load_neighbours(Operand operand, OperandTraits traits, Line line, int k, int count) {
  if (line.remaining <= 0) return 0.0f;
  return decode_neighbours(operand.tensor, traits, element_index(operand, traits, line, k), count);
}

INLINE Vector load_panel(const Block* block, int vector, long k) {
  return load_vector(block->panels[vector], (block->first_k + k) * VECTOR_SIZE, B_TYPE, VECTOR_SIZE, true);
}

INLINE void pack_a(local TileMemory* memory, const Block* block, int first_row) {
  for (int row = 0; row < REGISTER_ROWS; ++row) {
    const Line line = find_line(block->a, TRAITS_A, first_row + row);
    if (A_K_MAJOR) {
      for (int k = 0; k < block->depth; k += VECTOR_SIZE) {
        memory->a[row][k / VECTOR_SIZE] =
            load_neighbours(block->a, TRAITS_A, line, block->first_k + k, block->depth - k);
      }
    } else {
      for (int k = 0; k < block->depth; ++k) {
        ((local float*)memory->a[row])[k] = load_neighbours(block->a, TRAITS_A, line, block->first_k + k, 1).s0;
      }
    }
  }
}

// Four perfect shuffles transpose 16 vectors of 16.
INLINE void transpose(Vector* square) {
  UNROLL
  for (int round = 0; round < 4; ++round) {
    Vector next[VECTOR_SIZE];
    UNROLL
    for (int i = 0; i < VECTOR_SIZE / 2; ++i) {
      next[i] = (Vector)(square[2 * i].even, square[2 * i + 1].even);
      next[i + VECTOR_SIZE / 2] = (Vector)(square[2 * i].odd, square[2 * i + 1].odd);
    }
    UNROLL
    for (int i = 0; i < VECTOR_SIZE; ++i) square[i] = next[i];
  }
}

INLINE void pack_b_rows(local TileMemory* memory, const Block* block) {
  for (int k = 0; k < block->depth; ++k) {
    UNROLL
    for (int vector = 0; vector < ITEM_VECTORS; ++vector) {
      const Line line = find_line(block->b, TRAITS_B, vector * VECTOR_SIZE);
      memory->b[k][vector] = B_IN_PANELS
                                 ? load_panel(block, vector, k)
                                 : load_neighbours(block->b, TRAITS_B, line, block->first_k + k, line.remaining);
    }
  }
}

INLINE Vector decode_two_octets(Operand b, int tile_line, uint k) {
  const Pack pack = fetch_pack_if(true, nearest_column(b, tile_line), b, k / PACK);
  return (Vector)(decode_values(pack, k % PACK / OCTET), decode_values(pack, k % PACK / OCTET + 1));
}

INLINE void pack_b_columns(local TileMemory* memory, const Block* block) {
  const Operand b = block->b;
  for (int vector = 0; vector < ITEM_VECTORS; ++vector) {
    const Line first = find_line(b, TRAITS_B, vector * VECTOR_SIZE);
    for (int k = 0; k < block->depth; k += VECTOR_SIZE) {
      const long start = element_index(b, TRAITS_B, first, block->first_k + k);
      Vector square[VECTOR_SIZE];
      if (!B_IS_QUANTISED && first.remaining >= VECTOR_SIZE && block->depth - k >= VECTOR_SIZE) {
        UNROLL
        for (int i = 0; i < VECTOR_SIZE; ++i) {
          square[i] = decode_neighbours(b.tensor, TRAITS_B, start + i * b.tensor.stride, VECTOR_SIZE);
          prefetch_line(b.tensor.data + B_BYTES(start + (i + VECTOR_SIZE) * b.tensor.stride));
        }
      } else {
        // The panel holds them meanwhile, so that `square` has only constant indices and stays in registers.
        NO_UNROLL
        for (int i = 0; i < VECTOR_SIZE; ++i) {
          const Line line = {first.index + i, first.remaining - i};
          memory->b[k + i][vector] = B_IS_QUANTISED
                                         ? decode_two_octets(b, vector * VECTOR_SIZE + i, block->first_k + k)
                                         : load_neighbours(b, TRAITS_B, line, block->first_k + k, block->depth - k);
        }
        UNROLL
        for (int i = 0; i < VECTOR_SIZE; ++i) square[i] = memory->b[k + i][vector];
      }
      transpose(square);
      UNROLL
      for (int i = 0; i < VECTOR_SIZE; ++i) memory->b[k + i][vector] = square[i];
    }
  }
}

// `rows` and `vectors` are constants, up to REGISTER_ROWS and REGISTER_VECTORS.
INLINE void sweep(Accumulator* sums, local const TileMemory* memory, const Block* block, int first_row,
                  int first_vector, int rows, int vectors) {
  const Operand a = block->a;
  global const float* a_rows[REGISTER_ROWS];
  Vector registers[REGISTER_ROWS][REGISTER_VECTORS];
  UNROLL
  for (int row = 0; row < REGISTER_ROWS; ++row) {
    const Line line = {min(a.first + first_row + row, a.end - 1), 1};
    a_rows[row] = (global const float*)a.tensor.data + element_index(a, TRAITS_A, line, block->first_k);
    UNROLL
    for (int vector = 0; vector < REGISTER_VECTORS; ++vector) registers[row][vector] = 0.0f;
  }
  for (long k = 0; k < block->depth; ++k) {
    Vector columns[REGISTER_VECTORS];
    UNROLL
    for (int vector = 0; vector < REGISTER_VECTORS; ++vector) {
      if (vector >= vectors) continue;
      if (PREFETCHES_B) prefetch_line(block->panels[first_vector + vector] + block->ahead + k * block->ahead_step);
      columns[vector] = B_IN_PLACE ? load_panel(block, first_vector + vector, k) : memory->b[k][first_vector + vector];
    }
    UNROLL
    for (int row = 0; row < REGISTER_ROWS; ++row) {
      const float factor = A_IN_PLACE ? a_rows[row][k] : ((local const float*)memory->a[row])[k];
      if (row < rows) multiply_row(registers[row], factor, columns, vectors);
    }
  }
  UNROLL
  for (int row = 0; row < REGISTER_ROWS; ++row) {
    if (row < rows && row < block->height) add_row(sums, first_row + row, first_vector, registers[row], vectors);
  }
}

// At an edge, half the width or a third or two thirds of the height may be enough for the rows and vectors that are
// left.
INLINE void sweep_within(Accumulator* sums, local const TileMemory* memory, const Block* block, int row, int vector,
                         int vectors_left) {
  if (!B_IN_PANELS && vectors_left <= REGISTER_VECTORS / 2) {
    sweep(sums, memory, block, row, vector, REGISTER_ROWS, REGISTER_VECTORS / 2);
  } else if (REGISTER_VECTORS > 1 && block->b.unused_lines > 0) {
    sweep(sums, memory, block, row, vector, REGISTER_ROWS, 1);
  } else if (block->height > 2 * REGISTER_ROWS / 3) {
    sweep(sums, memory, block, row, vector, REGISTER_ROWS, REGISTER_VECTORS);
  } else if (block->height > REGISTER_ROWS / 3) {
    sweep(sums, memory, block, row, vector, 2 * REGISTER_ROWS / 3, REGISTER_VECTORS);
  } else {
    sweep(sums, memory, block, row, vector, REGISTER_ROWS / 3, REGISTER_VECTORS);
  }
}

// A last sweep of a third of the height would have too few sums to hide their latency.
INLINE int sweep_height(int rows_left) {
  if (rows_left <= REGISTER_ROWS) return rows_left;
  return rows_left <= 4 * REGISTER_ROWS / 3 ? 2 * REGISTER_ROWS / 3 : REGISTER_ROWS;
}

INLINE void multiply(Pipeline* pipeline, Accumulator* sums, Operand a, Operand b, int depth) {
  local TileMemory* memory = pipeline->memory;
  const int rows = min(a.end - a.first, TILE_M);
  const int vectors = B_PAIRED ? ITEM_VECTORS : CEIL_DIV(min(b.end - b.first, TILE_N), VECTOR_SIZE);
  Block block = {a, b};
  UNROLL
  for (int vector = 0; vector < ITEM_VECTORS; ++vector) {
    // Runs past the last panel repeat it.
    const long column = min(b.first + vector * VECTOR_SIZE, b.end - VECTOR_SIZE);
    block.panels[vector] = b.tensor.data + B_BYTES(element_index(b, TRAITS_B, (Line){0, 1}, 0) + column * depth);
  }
  const int k_bytes = VECTOR_SIZE * SIZE_OF(B_TYPE), first_vector = b.unused_lines / VECTOR_SIZE;
  const int width = first_vector > 0 ? 1 : REGISTER_VECTORS;
  block.ahead_step = CEIL_DIV(k_bytes, CEIL_DIV(max(rows, 1), REGISTER_ROWS));
  for (; block.first_k < depth; block.first_k += BLOCK_DEPTH) {
    block.depth = min(depth - block.first_k, BLOCK_DEPTH);
    // The next tile's panels follow this one's.
    block.ahead =
        (long)k_bytes * (block.first_k + BLOCK_DEPTH < depth ? block.first_k + BLOCK_DEPTH : ITEM_VECTORS * depth);
    if (B_K_MAJOR) {
      pack_b_columns(memory, &block);
    } else if (!B_IN_PLACE) {
      pack_b_rows(memory, &block);
    }
    for (int row = 0; row < rows; row += block.height, block.ahead += block.ahead_step * block.depth) {
      block.height = sweep_height(rows - row);
      if (!A_IN_PLACE) pack_a(memory, &block, row);
      if (A_K_MAJOR && !A_GATHERED && row + block.height < rows) prefetch_a(&block, row + block.height);
      for (int vector = first_vector; vector < ITEM_VECTORS && vector < vectors; vector += width) {
        sweep_within(sums, memory, &block, row, vector, vectors - vector);
      }
    }
  }
}
