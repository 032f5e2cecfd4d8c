// The order of a cell's packed lines: a strip of r units, the same units of z, then of n, then the next strip. So the
// work-item that holds one gate of a unit holds all three.
//
// Needs STRIP, and STRIP_INTERLEAVED: 1 if a work-item's share of a strip is a pair from each 8 columns. Those columns
// then get neighbouring units.

#include "rnn/arguments.h"

#define GATES 3
#define RESET 0
#define UPDATE 1
#define CANDIDATE 2

// The candidate has two sums, since the reset gate scales only the recurrent one.
#define SUMS 4
#define INPUT_CANDIDATE 2
#define RECURRENT_CANDIDATE 3

INLINE int packed_column(int gate, int unit) {
  const int in_strip = unit % STRIP;
  const int place = STRIP_INTERLEAVED ? in_strip % 8 / 2 * 8 + in_strip / 8 * 2 + in_strip % 2 : in_strip;
  return (unit / STRIP * GATES + gate) * STRIP + place;
}

// Where a weight lies among its cell's, unless they are in panels.
INLINE long packed_index(GruPacking packing, bool k_major, long column, long k) {
  return k_major ? column * packing.depth + k : k * packing.columns + column;
}
