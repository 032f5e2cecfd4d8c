// Loads and stores of f32, f16 and bf16 as float. Indices count elements. A constant `type` leaves no branch behind.
//
// Needs a back end's `widen` and `narrow`.

typedef global uchar* Bytes;
typedef global const uchar* ConstBytes;

typedef union {
  RunWords words;
  ushort at[RUN];
} RunBits;

INLINE float load_value(ConstBytes data, long index, int type) {
  if (type == F32) return ((global const float*)data)[index];
  if (type == F16) return vload_half(0, (global const half*)data + index);
  return as_float((uint)((global const ushort*)data)[index] << 16);
}

// The same in two stages, for a load that is to be in flight for a while.
INLINE uint load_bits(ConstBytes data, long index, int type) {
  return type == F32 ? ((global const uint*)data)[index] : ((global const ushort*)data)[index];
}

INLINE float value_of(uint bits, int type) { return type == F32 ? as_float(bits) : widen((RunWords)bits, type).s0; }

INLINE void store_value(Bytes data, long index, int type, float value) {
  if (type == F32) {
    ((global float*)data)[index] = value;
  } else {
    const RunBits bits = {narrow((Run)value, type)};
    ((global ushort*)data)[index] = bits.at[0];
  }
}

// The first `count` (at least one) values of a run, then zeros.
// `aligned` promises a whole run, at an address that is a multiple of its size.
INLINE Run load_run(ConstBytes data, long index, int type, int count, bool aligned) {
  if (type == F32) {
    global const float* from = (global const float*)data + index;
    if (aligned) return *(global const Run*)from;
    if (count >= RUN) return PASTE(vload, RUN)(0, from);
    RunValues values;
    UNROLL
    for (int i = 0; i < RUN; ++i) values.at[i] = i < count ? from[i] : 0.0f;
    return values.run;
  }
  global const ushort* from = (global const ushort*)data + index;
  if (aligned) return widen(*(global const RunWords*)from, type);
  if (count >= RUN) return widen(PASTE(as_, RUN_WORDS)(PASTE(vload, RUN)(0, from)), type);
  RunBits bits;
  UNROLL
  for (int i = 0; i < RUN; ++i) bits.at[i] = i < count ? from[i] : 0;
  return widen(bits.words, type);
}

INLINE void store_words(Bytes data, long index, int count, bool aligned, RunWords words) {
  global ushort* to = (global ushort*)data + index;
  const RunBits bits = {words};
  if (aligned) {
    *(global RunWords*)to = words;
  } else if (count >= RUN) {
    PASTE(vstore, RUN)(PASTE(as_ushort, RUN)(words), 0, to);
  } else {
    UNROLL
    for (int i = 0; i < RUN; ++i) {
      if (i < count) to[i] = bits.at[i];
    }
  }
}

INLINE void store_run(Bytes data, long index, int type, int count, bool aligned, Run run) {
  global float* to = (global float*)data + index;
  const RunValues values = {run};
  if (type != F32) {
    store_words(data, index, count, aligned, narrow(run, type));
  } else if (aligned) {
    *(global Run*)to = run;
  } else if (count >= RUN) {
    PASTE(vstore, RUN)(run, 0, to);
  } else {
    UNROLL
    for (int i = 0; i < RUN; ++i) {
      if (i < count) to[i] = values.at[i];
    }
  }
}
