// The sums of a back end that holds them run by run, in column order.
//
// Needs ITEM_ROWS and ITEM_RUNS.

typedef struct {
  Run runs[ITEM_ROWS * ITEM_RUNS];
} Accumulator;

INLINE int run_index(int row, int run) { return row * ITEM_RUNS + run; }

INLINE Run read_run(const Accumulator* sums, int row, int run) {
  return RUN_AT(sums->runs, ITEM_ROWS * ITEM_RUNS, run_index(row, run));
}

INLINE void write_run(Accumulator* sums, int row, int run, Run value) { sums->runs[run_index(row, run)] = value; }
INLINE Run in_column_order(Run run) { return run; }
