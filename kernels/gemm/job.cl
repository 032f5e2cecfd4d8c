// What a work-group of the GEMM works with.

#define ROW_PARTS (ITEM_RUNS / PART_RUNS)
#define PARTS (ITEM_ROWS * ROW_PARTS)

typedef union {
  TileMemory blocks;
  Run partials[PARTIALS_SIZE(ITEM_ROWS * ITEM_RUNS)];
} GemmMemory;

typedef struct {
  Groups groups;
  ConstBytes a, b;
  global const int* gather;
  Outputs outputs;
  Bytes scratch;         // Partial tiles, or the back end's maps.
  global int* counters;  // Zero between launches.
  local Run* partials;
} Job;
