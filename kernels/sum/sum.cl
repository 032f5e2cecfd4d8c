// y = carry + sum of scale[i] * x[i], in f32 and in order. The carry is the dense f32 result of the launch before.
//
// Needs INPUTS, and its binary digits INPUTS_1 to INPUTS_64; INPUT_TYPE, or -1 if the types differ; OUTPUT_TYPE;
// HAS_CARRY; PADDED: 1 if the carry may be null and the last inputs, short of half, absent; FLAT: 1 if there is only
// one row; UNIT_STRIDE: 1 if all columns are neighbours; VECTOR_SIZE; WORK_GROUP_SIZE; ITERATIONS: the vectors that a
// work-item takes; ALIGNED: 1 if every row starts on a whole vector; and SPREAD: 1 if a vector's values lie a
// work-group apart. That suits any strides, and keeps unaligned GPU loads coalesced.

#include "arch/generic.cl"
#include "common/base.cl"
#include "common/storage.cl"
#include "sum/arguments.h"

// EACH_INPUT(F) calls F on INPUTS different names, by the binary digits of that count.
#define TIMES_1(F, name) F(name)
#define TIMES_2(F, name) TIMES_1(F, name##0) TIMES_1(F, name##1)
#define TIMES_4(F, name) TIMES_2(F, name##0) TIMES_2(F, name##1)
#define TIMES_8(F, name) TIMES_4(F, name##0) TIMES_4(F, name##1)
#define TIMES_16(F, name) TIMES_8(F, name##0) TIMES_8(F, name##1)
#define TIMES_32(F, name) TIMES_16(F, name##0) TIMES_16(F, name##1)
#define TIMES_64(F, name) TIMES_32(F, name##0) TIMES_32(F, name##1)
#define DIGIT_0(times, F, name)
#define DIGIT_1(times, F, name) times(F, name)
#define DIGIT(value, F, name) PASTE(DIGIT_, INPUTS_##value)(TIMES_##value, F, name)
#define EACH_INPUT(F) \
  DIGIT(64, F, g) DIGIT(32, F, f) DIGIT(16, F, e) DIGIT(8, F, d) DIGIT(4, F, c) DIGIT(2, F, b) DIGIT(1, F, a)

typedef struct {
  SumTerm of[INPUTS];
} SumTerms;

typedef struct {
  long matrix, row, column;
} Place;

// The values of one vector: one place and a count, or with SPREAD a place for each.
typedef struct {
  Place at[SPREAD ? VECTOR_SIZE : 1];
  int count;
} Places;

INLINE Place place_of(SumShape shape, long number, long row_length, int width) {
  const long line = FLAT ? 0 : number / row_length;
  const Place place = {FLAT ? 0 : line / shape.rows, FLAT ? 0 : line % shape.rows,
                       (number - line * row_length) * width};
  return place;
}

INLINE Places find_places(SumShape shape, int iteration) {
  const long block = (long)get_group_id(0) * ITERATIONS + iteration, lines = FLAT ? 1 : shape.matrices * shape.rows;
  Places places;
  if (SPREAD) {
    const long first = block * WORK_GROUP_SIZE * VECTOR_SIZE + item_id();
    places.count = clamp(CEIL_DIV(lines * shape.columns - first, WORK_GROUP_SIZE), 0L, (long)VECTOR_SIZE);
    UNROLL
    for (int i = 0; i < (SPREAD ? VECTOR_SIZE : 1); ++i) {
      places.at[i] = place_of(shape, first + i * WORK_GROUP_SIZE, shape.columns, 1);
    }
  } else {
    const long number = block * WORK_GROUP_SIZE + item_id(), row_vectors = CEIL_DIV(shape.columns, VECTOR_SIZE);
    places.at[0] = place_of(shape, number, row_vectors, VECTOR_SIZE);
    places.count = number < lines * row_vectors ? min(shape.columns - places.at[0].column, (long)VECTOR_SIZE) : 0;
  }
  return places;
}

INLINE long index_of(SumTerm term, Place at) {
  return term.layout.offset + at.matrix * term.layout.matrix_stride + at.row * term.layout.row_stride +
         at.column * (UNIT_STRIDE ? 1 : term.column_stride);
}

INLINE Vector load_term(ConstBytes data, SumTerm term, int type, const Places* places, bool whole) {
  const int count = whole ? VECTOR_SIZE : places->count;
  if (!SPREAD) return load_vector(data, index_of(term, places->at[0]), type, count, ALIGNED && whole);
  VectorValues values;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    values.at[i] = i < count ? load_value(data, index_of(term, places->at[SPREAD ? i : 0]), type) : 0.0f;
  }
  return values.vector;
}

INLINE void store_term(Bytes data, SumTerm term, const Places* places, bool whole, Vector vector) {
  const int count = whole ? VECTOR_SIZE : places->count;
  if (!SPREAD) {
    store_vector(data, index_of(term, places->at[0]), OUTPUT_TYPE, count, ALIGNED && whole, vector);
    return;
  }
  const VectorValues values = {vector};
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) {
    if (i < count) store_value(data, index_of(term, places->at[SPREAD ? i : 0]), OUTPUT_TYPE, values.at[i]);
  }
}

INLINE Vector add_term(Vector total, ConstBytes data, SumTerm term, bool optional, const Places* places, bool whole) {
  if (optional && term.type == SUM_ABSENT) return total;
  return multiply_add((Vector)term.scale, load_term(data, term, INPUT_TYPE < 0 ? term.type : INPUT_TYPE, places, whole),
                      total);
}

#define PARAMETER(name) , ConstBytes x_##name
#define ADD_INPUT(name) \
  total = add_term(total, x_##name, terms.of[next], PADDED && next > INPUTS / 2, &places, whole), ++next;

// Adding to -0 changes no value, not even a zero's sign.
#define SUM_VECTOR(is_whole)                                                                                    \
  {                                                                                                             \
    const bool whole = is_whole;                                                                                \
    Vector total = HAS_CARRY && (!PADDED || carry) ? load_term(carry, carry_term, F32, &places, whole) : -0.0f; \
    int next = 0;                                                                                               \
    EACH_INPUT(ADD_INPUT)                                                                                       \
    store_term(y, y_term, &places, whole, total);                                                               \
  }

kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1))) void sum(SumShape shape, SumTerm y_term, Bytes y,
                                                                             SumTerm carry_term, ConstBytes carry,
                                                                             SumTerms terms EACH_INPUT(PARAMETER)) {
  NO_UNROLL
  for (int iteration = 0; iteration < ITERATIONS; ++iteration) {
    const Places places = find_places(shape, iteration);
    // Whole vectors get code without checks, in which the loads of all inputs can be in flight together.
    if (places.count == VECTOR_SIZE) {
      SUM_VECTOR(true)
    } else if (places.count > 0) {
      SUM_VECTOR(false)
    }
  }
}
