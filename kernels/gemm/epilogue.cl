// From a vector of A B to a vector of D = row_scale * activation(alpha * A B + beta * C + bias).
//
// Needs OUTPUT_TYPE, BIAS_TYPE, ACTIVATION, HAS_C, HAS_BIAS, HAS_ROW_SCALE, HAS_SCATTER, and OUTPUT_ALIGNED: 1 if every
// vector of C, D and the bias is whole and aligned.

#include "common/activation.cl"
#include "gemm/tiles.cl"

typedef struct {
  ConstBytes c;
  Bytes d;
  ConstBytes bias;
  global const float* row_scale;
  global const int* scatter;
} Outputs;

// What a row needs from memory, fetched once for all of its vectors.
typedef struct {
  int destination;  // Negative if the row is not written.
  float scale;
} OutputRow;

// Here and below, what lies outside the tile is loaded from inside instead. A load under a condition would be waited
// for before the next is asked for.
INLINE int nearest_row(Tile tile, int row_in_tile) {
  return tile.first_row + min(row_in_tile, tile.end_row - tile.first_row - 1);
}

INLINE OutputRow find_output_row(GemmLaunch launch, Outputs outputs, Tile tile, int row_in_tile) {
  const int index = nearest_row(tile, row_in_tile);
  const int destination = HAS_SCATTER ? outputs.scatter[launch.scatter_offset + index] : index;
  const float scale = HAS_ROW_SCALE ? outputs.row_scale[launch.row_scale_offset + index] : 1.0f;
  const bool written = row_in_tile < tile.end_row - tile.first_row && (!HAS_SCATTER || destination < launch.d_rows);
  const OutputRow row = {written ? destination : -1, is_tail(launch, tile) ? 0.0f : scale};
  return row;
}

// A vector of C or of the bias.
INLINE long addend_index(Layout layout, GemmGroup group, int row, int column, int member) {
  return layout.offset + row * layout.row_stride + member * group.n + (column < group.n ? column : 0);
}

INLINE Vector load_addend(ConstBytes data, Layout layout, int type, GemmGroup group, int row, int column, int member) {
  const int count = column < group.n ? group.n - column : group.n;
  return load_vector(data, addend_index(layout, group, row, column, member), type, count, OUTPUT_ALIGNED);
}

#ifdef HAS_WARPS
// C is on its way to the cache before it is needed.
INLINE void prefetch_c(GemmGroup group, Outputs outputs, Tile tile, int item, int items) {
  enum { line_columns = CACHE_LINE / SIZE_OF(OUTPUT_TYPE), row_lines = CEIL_DIV(TILE_COLUMNS, line_columns) };
  if (!HAS_C || group.beta == 0) return;
  for (int line = item; line < (tile.end_row - tile.first_row) * row_lines; line += items) {
    const int row = tile.first_row + line / row_lines, column = tile.first_column + line % row_lines * line_columns;
    if (column < group.n)
      prefetch_line(outputs.c + (group.c.offset + row * group.c.row_stride + column) * SIZE_OF(OUTPUT_TYPE));
  }
}
#else
INLINE void prefetch_c(GemmGroup group, Outputs outputs, Tile tile, int item, int items) {}
#endif

// Where all columns are treated alike, a multiplier can put them in order after rounding, when they are half as many
// words.
#ifdef ORDERS_WORDS
#define ORDER_LAST (!HAS_C && !HAS_BIAS && OUTPUT_TYPE != F32)
#else
#define ORDER_LAST 0
INLINE VectorWords words_in_column_order(VectorWords words) { return words; }
#endif

// What becomes one vector of D: one vector, or with swiglu also its partner in the columns' second half.
#define PART_VECTORS (B_PAIRED ? 2 : 1)
typedef struct {
  Vector of[PART_VECTORS];
} Part;

// The products are as the multiplier holds them, and the addends, beta * C + bias, in column order. So is the result,
// unless ORDER_LAST.
INLINE Vector finish_part(float alpha, Clamp clamp, OutputRow row, Part products, Part addends) {
  UNROLL
  for (int member = 0; member < PART_VECTORS; ++member) {
    products.of[member] = alpha * (ORDER_LAST ? products.of[member] : in_column_order(products.of[member]));
    if (HAS_C || HAS_BIAS) products.of[member] += addends.of[member];
  }
  const Vector value = B_PAIRED ? gated(ACTIVATION, products.of[0], products.of[PART_VECTORS - 1], clamp)
                                : activate(ACTIVATION, products.of[0], 0, false);
  return HAS_ROW_SCALE || !KEEPS_ZERO(ACTIVATION) ? value * row.scale : value;
}

INLINE Bytes row_of_d(GemmGroup group, Bytes d, OutputRow row) {
  return d + (group.d.offset + row.destination * group.d.row_stride) * SIZE_OF(OUTPUT_TYPE);
}

INLINE void store_part(GemmGroup group, Bytes d, OutputRow row, int column, Vector value) {
  const int count = group.n - column;
  const bool stored = row.destination >= 0 && count > 0;
  if (ORDER_LAST) {
    const VectorWords words = words_in_column_order(narrow(value, OUTPUT_TYPE));
    if (stored) store_words(row_of_d(group, d, row), column, count, OUTPUT_ALIGNED, words);
  } else if (stored) {
    store_vector(row_of_d(group, d, row), column, OUTPUT_TYPE, count, OUTPUT_ALIGNED, value);
  }
}
