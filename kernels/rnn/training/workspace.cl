// What training keeps in memory: the workspace, and the gradients of the sums.
//
// For each time, row and cell the workspace has a record, in the operand type and without padding: the first phase's
// sums, and the states before the step. Everything else follows from those. A sum also loses
// less by rounding than a gate near saturation would. Records of skipped steps may hold anything.
//
// For each time and row of a layer, the gradients have a plane for each direction and sum, and then one for each
// direction's second phase. A sum that is kept apart comes first, so that the planes of the recurrent product are
// neighbours, and those of the input's too.
//
// A driver that is compiled for one size gives KNOWN_HIDDEN and KNOWN_STATE_SIZE.

#include "rnn/pass.cl"

#ifndef KNOWN_HIDDEN
#define KNOWN_HIDDEN rnn->pass.packing.hidden
#define KNOWN_STATE_SIZE rnn->pass.packing.state_size
#endif

// A record's fields start with the terms.
#define OLD_STATE TERMS
#define FIELDS (TERMS + STATES)

// Some units of one row and cell.
typedef struct {
  int cell, direction, row, unit;
  int units;  // At most so many of a vector are this work-item's.
} Site;

INLINE int field_width(const Rnn* rnn, int field) { return field == OLD_STATE ? KNOWN_STATE_SIZE : KNOWN_HIDDEN; }

INLINE int field_start(const Rnn* rnn, int field) {
  return field > OLD_STATE ? (field - 1) * KNOWN_HIDDEN + KNOWN_STATE_SIZE : field * KNOWN_HIDDEN;
}

// A site's place in a record's first field. Others then lie a constant distance from it.
INLINE Bytes record_of(const Rnn* rnn, Site at, int time) {
  const int in_row = at.cell * field_start(rnn, FIELDS) + at.unit;
  return rnn->workspace + (index_in(rnn->pass.workspace, 0, at.row) + in_row) * OPERAND_SIZE +
         time * (rnn->pass.workspace.matrix_stride * OPERAND_SIZE);
}

INLINE void store_field(const Rnn* rnn, Site at, int time, int field, Vector values) {
  const int count = min(field_width(rnn, field) - at.unit, at.units);
  if (PHASES == 2 && count <= 0) return;
  store_vector(record_of(rnn, at, time), field_start(rnn, field), OPERAND_TYPE, count, OUTPUT_ALIGNED, values);
}

// A vector of the operand type as it was loaded, since converting it, or even joining its halves, would wait for that.
#if OUTPUT_ALIGNED

#if OPERAND_TYPE == F32
typedef Vector Loaded;
INLINE Vector widened(Loaded loaded) { return loaded; }
#else
typedef VectorWords Loaded;
INLINE Vector widened(Loaded loaded) { return widen(loaded, OPERAND_TYPE); }
#endif

// The first `count` values, then zeros.
INLINE Loaded load_verbatim(ConstBytes from, int count) { return count > 0 ? *(global const Loaded*)from : (Loaded)0; }

#else

typedef struct {
  uint at[VECTOR_SIZE];
} Loaded;

INLINE Vector widened(Loaded loaded) {
  VectorValues values;
  VectorBits halves;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) values.at[i] = as_float(loaded.at[i]), halves.at[i] = loaded.at[i];
  return OPERAND_TYPE == F32 ? values.vector : widen(halves.words, OPERAND_TYPE);
}

INLINE Loaded load_verbatim(ConstBytes from, int count) {
  Loaded loaded;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) loaded.at[i] = i < count ? load_bits(from, i, OPERAND_TYPE) : 0;
  return loaded;
}

#endif

INLINE Loaded load_field(const Rnn* rnn, Site at, int time, int field) {
  return load_verbatim(record_of(rnn, at, time) + field_start(rnn, field) * OPERAND_SIZE,
                       field_width(rnn, field) - at.unit);
}

// What a step's first phase started from.
typedef struct {
  Loaded fields[FIELDS];
} Record;

INLINE Record load_record(const Rnn* rnn, Site at, int time) {
  Record record;
  UNROLL
  for (int field = 0; field < FIELDS; ++field) record.fields[field] = load_field(rnn, at, time, field);
  return record;
}

INLINE Terms recorded_terms(const Record* record) {
  Terms terms;
  UNROLL
  for (int term = 0; term < TERMS; ++term) terms.of[term] = widened(record->fields[term]);
  return terms;
}

INLINE Values recorded_states(const Record* record) {
  Values values = {{(Vector)0.0f}};
  UNROLL
  for (int state = 0; state < STATES; ++state) values.of[state] = widened(record->fields[OLD_STATE + state]);
  return values;
}

// ---- The gradients of the sums

#define SUMS_APART (TERMS - (BACKWARD ? OPERANDS : GATES))

INLINE int plane_width(const Rnn* rnn) { return ROUND_UP(KNOWN_HIDDEN, RNN_PLANE_GRAIN); }
INLINE int plane_of_sum(int sum) { return (sum + SUMS_APART) % TERMS; }
INLINE int sum_in_plane(int plane) { return (plane + TERMS - SUMS_APART) % TERMS; }
