// How work-groups pass values to each other within a launch. The memory starts out as all ones. No value has those
// bits, so a word is its own flag: readers poll the data itself, and nothing needs a fence.
//
// Needs WAITS: 0 if whatever is read was posted by an earlier launch, so that plain loads and stores will do.

#include "common/storage.cl"

#define UNWRITTEN 0xFFFFFFFFu

INLINE void post(Bytes to, uint word) {
  if (WAITS) {
    post_word(to, word);
  } else {
    *(global uint*)to = word;
  }
}

// The first two values of a vector.
INLINE void post_pair(Bytes to, int type, Vector values) {
  // Rounding to bf16 never gives all ones. Otherwise the next NaN down stands in for them.
  if (type == F32) {
    post(to, min(as_uint(values.x), UNWRITTEN - 1));
    post(to + 4, min(as_uint(values.y), UNWRITTEN - 1));
  } else {
    post(to, min(narrow(values, type), type == F16 ? UNWRITTEN - 1 : UNWRITTEN));
  }
}

// Loads a chunk anew if `wanted`.
INLINE uint4 peek(uint4 old, ConstBytes from, bool wanted) {
  if (WAITS) return peek_words(old, from, wanted);
  return wanted ? *(global const uint4*)from : old;
}

// Two f32 values that are known to have been posted.
INLINE float2 peek_pair(ConstBytes from) {
  if (!WAITS) return *(global const float2*)from;
  const uint skipped = (size_t)from % 16;
  const float4 chunk = as_float4(peek_words(0, from - skipped, true));
  return skipped == 0 ? chunk.lo : chunk.hi;
}

INLINE bool is_unwritten(uint4 chunk) { return max(max(chunk.x, chunk.y), max(chunk.z, chunk.w)) == UNWRITTEN; }

// Makes memory ready for another launch. All work-items of this one take part.
INLINE void wipe(Bytes start, long bytes) {
  for (long at = get_global_id(0) * 16; at < bytes; at += get_global_size(0) * 16) {
    *(global uint4*)(start + at) = (uint4)UNWRITTEN;
  }
}
