// The sums of a back end that holds them run by run, in column order.
//
// Needs ITEM_ROWS and ITEM_RUNS.

typedef struct {
  Run runs[ITEM_ROWS][ITEM_RUNS];
} Accumulator;

INLINE Run read_run(const Accumulator* sums, int row, int run) {
  return RUN_AT((const Run*)sums->runs, ITEM_ROWS * ITEM_RUNS, row * ITEM_RUNS + run);
}

INLINE void write_run(Accumulator* sums, int row, int run, Run value) { sums->runs[row][run] = value; }
INLINE Run in_column_order(Run run) { return run; }
