// Loads and stores of f32, f16 and bf16 as float. Indices count elements. A constant `type` leaves no branch behind.

#include ARCH

typedef global uchar* Bytes;
typedef global const uchar* ConstBytes;

typedef union {
  VectorWords words;
  ushort at[VECTOR_SIZE];
} VectorBits;

INLINE float load_value(ConstBytes data, long index, int type) {
  if (type == F32) return ((global const float*)data)[index];
  if (type == F16) return vload_half(0, (global const half*)data + index);
  return as_float((uint)((global const ushort*)data)[index] << 16);
}

// The same in two stages, for a load that is to be in flight for a while.
INLINE uint load_bits(ConstBytes data, long index, int type) {
  return type == F32 ? ((global const uint*)data)[index] : ((global const ushort*)data)[index];
}

INLINE float value_of(uint bits, int type) { return type == F32 ? as_float(bits) : widen((VectorWords)bits, type).s0; }

INLINE void store_value(Bytes data, long index, int type, float value) {
  if (type == F32) {
    ((global float*)data)[index] = value;
  } else {
    const VectorBits bits = {narrow((Vector)value, type)};
    ((global ushort*)data)[index] = bits.at[0];
  }
}

// The first `count` (at least one) values of a vector, then zeros.
// `aligned` promises a whole vector, at an address that is a multiple of its size.
INLINE Vector load_vector(ConstBytes data, long index, int type, int count, bool aligned) {
  if (type == F32) {
    global const float* from = (global const float*)data + index;
    if (aligned) return *(global const Vector*)from;
    if (count >= VECTOR_SIZE) return PASTE(vload, VECTOR_SIZE)(0, from);
    VectorValues values;
    UNROLL
    for (int i = 0; i < VECTOR_SIZE; ++i) values.at[i] = i < count ? from[i] : 0.0f;
    return values.vector;
  }
  global const ushort* from = (global const ushort*)data + index;
  if (aligned) return widen(*(global const VectorWords*)from, type);
  if (count >= VECTOR_SIZE) return widen(PASTE(as_, VECTOR_WORDS)(PASTE(vload, VECTOR_SIZE)(0, from)), type);
  VectorBits bits;
  UNROLL
  for (int i = 0; i < VECTOR_SIZE; ++i) bits.at[i] = i < count ? from[i] : 0;
  return widen(bits.words, type);
}

INLINE void store_words(Bytes data, long index, int count, bool aligned, VectorWords words) {
  global ushort* to = (global ushort*)data + index;
  const VectorBits bits = {words};
  if (aligned) {
    *(global VectorWords*)to = words;
  } else if (count >= VECTOR_SIZE) {
    PASTE(vstore, VECTOR_SIZE)(PASTE(as_ushort, VECTOR_SIZE)(words), 0, to);
  } else {
    UNROLL
    for (int i = 0; i < VECTOR_SIZE; ++i) {
      if (i < count) to[i] = bits.at[i];
    }
  }
}

INLINE void store_vector(Bytes data, long index, int type, int count, bool aligned, Vector vector) {
  global float* to = (global float*)data + index;
  const VectorValues values = {vector};
  if (type != F32) {
    store_words(data, index, count, aligned, narrow(vector, type));
  } else if (aligned) {
    *(global Vector*)to = vector;
  } else if (count >= VECTOR_SIZE) {
    PASTE(vstore, VECTOR_SIZE)(vector, 0, to);
  } else {
    UNROLL
    for (int i = 0; i < VECTOR_SIZE; ++i) {
      if (i < count) to[i] = values.at[i];
    }
  }
}
