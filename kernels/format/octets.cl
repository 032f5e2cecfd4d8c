// A format gives its weights in octets: eight that are neighbours along the depth.

#include "common/storage.cl"

#define OCTET 8

#if VECTOR_SIZE > OCTET

INLINE float8 widen_octet(uint4 words, int type) { return widen((VectorWords)(words, words), type).lo; }
INLINE uint4 narrow_octet(float8 values, int type) { return narrow((Vector)(values, values), type).lo; }

#else

typedef union {
  float8 whole;
  Vector part[OCTET / VECTOR_SIZE];
} OctetValues;

typedef union {
  uint4 whole;
  VectorWords part[OCTET / VECTOR_SIZE];
} OctetWords;

INLINE float8 widen_octet(uint4 words, int type) {
  const OctetWords narrow_ones = {words};
  OctetValues values;
  UNROLL
  for (int i = 0; i < OCTET / VECTOR_SIZE; ++i) values.part[i] = widen(narrow_ones.part[i], type);
  return values.whole;
}

INLINE uint4 narrow_octet(float8 values, int type) {
  const OctetValues wide_ones = {values};
  OctetWords words;
  UNROLL
  for (int i = 0; i < OCTET / VECTOR_SIZE; ++i) words.part[i] = narrow(wide_ones.part[i], type);
  return words.whole;
}

#endif

#ifndef HAS_STREAMING_LOADS
INLINE uint4 load_streamed(global const uint4* from, bool evict_first) { return *from; }
#endif

// An octet of a dense type as it lies in memory. A 16-bit one fills the lower half.
INLINE uint8 load_octet(ConstBytes from, int type, bool aligned) {
  global const uint4* chunks = (global const uint4*)from;
  if (type == F32) return aligned ? (uint8)(chunks[0], chunks[1]) : vload8(0, (global const uint*)from);
  return (uint8)(aligned ? chunks[0] : as_uint4(vload8(0, (global const ushort*)from)), (uint4)0);
}

INLINE float8 values_of_octet(uint8 bits, int type) {
  return type == F32 ? as_float8(bits) : widen_octet(bits.lo, type);
}
