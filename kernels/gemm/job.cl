// What a work-group of the GEMM works with.

#define ROW_PARTS (ITEM_VECTORS / PART_VECTORS)
#define PARTS (ITEM_ROWS * ROW_PARTS)

typedef union {
  TileMemory blocks;
  Vector partials[PARTIALS_SIZE(ITEM_ROWS * ITEM_VECTORS)];
} GemmMemory;

typedef struct {
  Groups groups;
  ConstBytes a, b;
  global const int* gather;
  Outputs outputs;
  Bytes scratch;         // Partial tiles, or the back end's maps.
  global int* counters;  // Zero between launches.
  local Vector* partials;
} Job;
