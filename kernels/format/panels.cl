// What the quantised formats share: where their bits lie once packed.
//
// A panel holds 8 columns, whole in depth, in up to four planes. Within a plane the columns' entries lie side by side,
// so that neighbouring work-items read whole cache lines. Each plane starts at a multiple of 16 bytes.
//
//   low     16 bytes for each pack: the low LOW_BITS of each code
//   high    one word for each pack and each of the HIGH_BITS
//   fine    FINE_BYTES for each block of 32 weights
//   coarse  one word for each COARSE_DEPTH weights
//
// Weight i of a pack lies in word i % 8 / 2 of `low`, in its half i % 2, and there at place i / 8. So one shift and one
// mask leave an octet's codes in eight halves, which read as f16 are the codes times 2^-24. Strides count bytes.
//
// Needs LOW_BITS, HIGH_BITS, FINE_BYTES and COARSE_DEPTH, of which the last three may be 0.

#include "format/octets.cl"

#define B_IS_QUANTISED 1
#define B_IS_VERBATIM 0
#define B_BYTES(elements) (elements)
#define PACK (128 / LOW_BITS)

#define PANEL_COLUMNS 8
#define BLOCK_WEIGHTS 32
#define BOTH_HALVES(bits) ((uint)(bits)*0x10001u)

typedef struct {
  ConstBytes panel;
  uint place;
} Column;

typedef struct {
  uint4 low;
  uint2 high;
  uint fine, coarse;
} Pack;

// Where a pack's entries lie in their panel.
typedef struct {
  uint low, high, fine, coarse;
} Places;

INLINE Column find_column(ConstBytes matrix, long stride, int column) {
  return (Column){matrix + (uint)column / PANEL_COLUMNS * stride, (uint)column % PANEL_COLUMNS};
}

INLINE Column shift_column(Column column, long bytes) { return (Column){column.panel + bytes, column.place}; }

INLINE Places places_of(Column column, uint depth, uint pack) {
  const uint entries = depth / PACK * PANEL_COLUMNS, entry = pack * PANEL_COLUMNS + column.place;
  const uint fine_plane = entries * (16 + 4 * HIGH_BITS);
  const uint coarse_plane = fine_plane + ROUND_UP(depth / BLOCK_WEIGHTS * FINE_BYTES, 2) * PANEL_COLUMNS;
  const uint block = pack / (BLOCK_WEIGHTS / PACK), coarse_block = pack / LARGER(COARSE_DEPTH / PACK, 1);
  return (Places){16 * entry, 16 * entries + 4 * HIGH_BITS * entry,
                  fine_plane + FINE_BYTES * (block * PANEL_COLUMNS + column.place),
                  coarse_plane + 4 * (coarse_block * PANEL_COLUMNS + column.place)};
}

INLINE ConstBytes pack_address(Column column, int pack) { return column.panel + places_of(column, 0, pack).low; }

INLINE Pack fetch_pack(Column column, int depth, int pack, bool evict_first) {
  const Places at = places_of(column, depth, pack);
  Pack fetched = {load_streamed((global const uint4*)(column.panel + at.low), evict_first)};
  if (HIGH_BITS == 1) fetched.high.x = *(global const uint*)(column.panel + at.high);
  if (HIGH_BITS == 2) fetched.high = *(global const uint2*)(column.panel + at.high);
  if (FINE_BYTES == 1) fetched.fine = column.panel[at.fine];
  if (FINE_BYTES == 2) fetched.fine = *(global const ushort*)(column.panel + at.fine);
  if (COARSE_DEPTH > 0) fetched.coarse = *(global const uint*)(column.panel + at.coarse);
  return fetched;
}

#ifdef CACHE_LINE
INLINE void prefetch_pack(Column column, int depth, int pack) {
  const Places at = places_of(column, depth, pack);
  prefetch_line(column.panel + at.low);
  if (HIGH_BITS > 0) prefetch_line(column.panel + at.high);
  if (FINE_BYTES > 0) prefetch_line(column.panel + at.fine);
  if (COARSE_DEPTH > 0) prefetch_line(column.panel + at.coarse);
}
#endif

// Where in its half of `high` each of an octet's four pairs starts. Past 15 it is in the second word.
INLINE uint4 high_places(int octet) { return ((uint4)(0, 4, 8, 12) + octet) * HIGH_BITS; }

// An octet's codes, one in each half, from bit `place` on. Other bits are left for the caller to mask.
INLINE uint4 low_bits_at(Pack pack, int octet, int place) {
  const int right = octet * LOW_BITS - place;
  return right >= 0 ? pack.low >> (uint)max(right, 0) : pack.low << (uint)max(-right, 0);
}

INLINE uint4 codes_of(Pack pack, int octet) {
  const uint4 low = low_bits_at(pack, octet, 0) & BOTH_HALVES((1 << LOW_BITS) - 1);
  const uint4 high = (HIGH_BITS == 2 ? pack.high.xxyy : pack.high.xxxx) >> high_places(octet) % 16;
  return low | (high << LOW_BITS & BOTH_HALVES(((1 << HIGH_BITS) - 1) << LOW_BITS));
}

// Codes that are a sign and a small float, as 16-bit floats whose exponent's lowest bits are theirs. `lowest` is the
// bit at which their fraction ends.
INLINE uint4 small_floats(Pack pack, int octet, int lowest) {
  return (low_bits_at(pack, octet, 16 - LOW_BITS) & BOTH_HALVES(0x8000)) |
         (low_bits_at(pack, octet, lowest) & BOTH_HALVES(((1 << (LOW_BITS - 1)) - 1) << lowest));
}

// ---- A format's own part: `scales_of`, and any of the macros below

// A CPU works out the scales of a whole panel at once.
#if LANES == 1
typedef uint8 Side;
typedef float8 Factor;
#define FIRST_OF(factor) (factor).s0
INLINE Factor half_in(Side bits) { return widen_octet(as_uint4(convert_ushort8(bits)), F16); }
INLINE Factor number_in(Side bits) { return convert_float8(as_int8(bits)); }
INLINE Factor float_in(Side bits) { return as_float8(bits); }
#else
typedef uint Side;
typedef float Factor;
#define FIRST_OF(factor) (factor)
INLINE Factor half_in(Side bits) { return value_of(bits, F16); }
INLINE Factor number_in(Side bits) { return as_int(bits); }
INLINE Factor float_in(Side bits) { return as_float(bits); }
#endif

// weight = level * scale + offset. With SCALE_COMES_LAST it is (level + offset) * scale, which takes one more step, and
// suits a scale that may be as large as any float.
typedef struct {
  Factor scale, offset;
} Scales;

INLINE Scales scales_of(Side fine, Side coarse, int octet);

#ifndef SCALE_COMES_LAST
#define SCALE_COMES_LAST 0
#endif

// The octets that share their scales.
#ifndef SCALED_OCTETS
#define SCALED_OCTETS (PACK / OCTET)
#endif

// A level is its code, unless the format has LEVEL_HALVES: f16 values that are the levels over LEVEL_UNIT. Those have
// no offset.
#ifdef LEVEL_HALVES
#define LEVELS_ARE_CODES 0
#else
#define LEVELS_ARE_CODES 1
#define LEVEL_HALVES codes_of
#define LEVEL_UNIT 0x1p24f
#endif

INLINE float8 small_levels(Pack pack, int octet) { return widen_octet(LEVEL_HALVES(pack, octet), F16); }

INLINE float8 decode_values(Pack pack, int octet) {
  const Scales scales = scales_of(pack.fine, pack.coarse, octet);
  const float scale = FIRST_OF(scales.scale);
  const float8 values =
      multiply_add(small_levels(pack, octet), (float8)(SCALE_COMES_LAST ? LEVEL_UNIT : LEVEL_UNIT * scale),
                   (float8)FIRST_OF(scales.offset));
  return SCALE_COMES_LAST ? values * scale : values;
}

// ---- As a file stores it

// One row of a stored matrix, and its scales and zeros if they lie apart.
typedef struct {
  ConstBytes values, scales, zeros;
  int depth;
} StoredRow;

INLINE uint nibble(uint byte, int which) { return byte >> 4 * which & 15; }
INLINE uint stored_half(ConstBytes at) { return at[0] | at[1] << 8; }

// In GGUF's blocks of 32, sixteen bytes hold the first sixteen codes in their low nibbles.
INLINE uint gguf_nibble(ConstBytes codes, int k) { return nibble(codes[k % 16], k % BLOCK_WEIGHTS / 16); }
