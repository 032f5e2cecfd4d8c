// From a run of A B to a run of D = row_scale * activation(alpha * A B + beta * C + bias).
//
// Needs OUTPUT_TYPE, BIAS_TYPE, ACTIVATION, HAS_C, HAS_BIAS, HAS_ROW_SCALE, HAS_SCATTER, and OUTPUT_ALIGNED: 1 if every
// run of C, D and the bias is whole and aligned.

typedef struct {
  ConstBytes c;
  Bytes d;
  ConstBytes bias;
  global const float* row_scale;
  global const int* scatter;
} Outputs;

// What a row needs from memory, fetched once for all of its runs.
typedef struct {
  int index;
  int destination;  // Negative if the row is not written.
  Bytes start;
  float scale;
} OutputRow;

INLINE OutputRow find_output_row(GemmLaunch launch, GemmGroup group, Outputs outputs, Tile tile, int row_in_tile) {
  OutputRow row = {tile.first_row + row_in_tile, -1, 0, 1.0f};
  if (row.index >= tile.end_row) return row;
  row.destination = HAS_SCATTER ? outputs.scatter[launch.scatter_offset + row.index] : row.index;
  if (HAS_SCATTER && row.destination >= launch.d_rows) row.destination = -1;
  row.start = outputs.d + (group.d.offset + row.destination * group.d.row_stride) * SIZE_OF(OUTPUT_TYPE);
  if (HAS_ROW_SCALE && !is_tail(launch, tile)) row.scale = outputs.row_scale[launch.row_scale_offset + row.index];
  return row;
}

// `count` values from `column` on exist.
INLINE Run before_activation(GemmLaunch launch, GemmGroup group, Outputs outputs, Tile tile, OutputRow row, int column,
                             int count, Run product) {
  Run value = group.alpha * product;
  if (HAS_C && group.beta != 0) {
    const long index = group.c.offset + row.index * group.c.row_stride + column;
    value += group.beta * load_run(outputs.c, index, OUTPUT_TYPE, count, OUTPUT_ALIGNED);
  }
  if (HAS_BIAS && !is_tail(launch, tile)) {
    const long index = launch.bias.offset + tile.group * launch.bias.row_stride + column;
    value += load_run(outputs.bias, index, BIAS_TYPE, count, OUTPUT_ALIGNED);
  }
  return value;
}

// Where all columns are treated alike, a back end can put them in order after rounding, when they are half as many
// words.
#ifdef ORDERS_WORDS
#define ORDER_LAST (!HAS_C && !HAS_BIAS && OUTPUT_TYPE != F32)
#else
#define ORDER_LAST 0
INLINE RunWords words_in_column_order(RunWords words) { return words; }
#endif

// The runs are as the back end holds them. `partner` is that of the columns' second half, which only swiglu reads.
INLINE void finish_run(GemmLaunch launch, GemmGroup group, Outputs outputs, Tile tile, OutputRow row, int column,
                       Run product, Run partner) {
  const int count = group.n - column;
  const bool stored = row.destination >= 0 && count > 0;
  if (!ORDER_LAST) {
    product = in_column_order(product);
    if (B_PAIRED) partner = in_column_order(partner);
    if (!stored) return;
  }
  Run value =
      activate(ACTIVATION, before_activation(launch, group, outputs, tile, row, column, count, product), 0, false);
  if (B_PAIRED) value *= before_activation(launch, group, outputs, tile, row, group.n + column, count, partner);
  if (HAS_ROW_SCALE) value *= row.scale;
  if (ORDER_LAST) {
    const RunWords words = words_in_column_order(narrow(value, OUTPUT_TYPE));
    if (stored) store_words(row.start, column, count, OUTPUT_ALIGNED, words);
  } else {
    store_run(row.start, column, OUTPUT_TYPE, count, OUTPUT_ALIGNED, value);
  }
}
