// The order of a cell's packed lines: a strip of units of the first gate, the same units of each further gate, then the
// next strip. So the work-item that holds one gate of a unit holds them all.
//
// Needs GATES, STRIP, and STRIP_INTERLEAVED: 1 if a work-item's share of a strip is a pair from each 8 columns. Those
// columns then get neighbouring units.

#include "common/base.cl"
#include "rnn/arguments.h"

INLINE int column_among(int gates, int gate, int unit) {
  const int in_strip = unit % STRIP;
  const int place = STRIP_INTERLEAVED ? in_strip % 8 / 2 * 8 + in_strip / 8 * 2 + in_strip % 2 : in_strip;
  return (unit / STRIP * gates + gate) * STRIP + place;
}

INLINE int packed_column(int gate, int unit) { return column_among(GATES, gate, unit); }

// Where a weight lies among its cell's, unless they are in panels.
INLINE long packed_index(RnnPacking packing, bool k_major, long column, long k) {
  return k_major ? column * packing.depth + k : k * packing.columns + column;
}
